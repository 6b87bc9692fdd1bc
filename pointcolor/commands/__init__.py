"""The commands that work on files, one a module. Each `run` takes its command's options."""
