"""What every model shares: clouds, files, operations, data and training. It knows no model."""
