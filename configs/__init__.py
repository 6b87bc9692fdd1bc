"""Training recipes, which `--config` finds by name."""
