"""Where the shipped weights are. Finding them imports nothing heavy."""

from pathlib import Path

SHIPPED = {"default": Path(__file__).with_name("weights") / "default.safetensors"}
