"""Datamodules, and the preparation and augmentation behind them."""
