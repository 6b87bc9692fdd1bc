"""The shipped weights, with their model cards."""
