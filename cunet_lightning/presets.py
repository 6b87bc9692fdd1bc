"""Find weights by name or path."""

import os
from pathlib import Path

from common import weights
from common.errors import InputError
from common.io.formats import find_weights
from common.model import Model
from cunet_lightning.published import load_published

_FOLDER = Path(__file__).with_name("weights")
SHIPPED = {name: _FOLDER / f"{name}.safetensors" for name in ("default", "best", "rough")}


def load_weights(source: str | os.PathLike[str]) -> Model:
    """Load a shipped name, weights or a checkpoint from `fit`, or a .pth that CU-Net's authors published."""
    path = find_weights(source, SHIPPED)
    return load_published(path) if path.suffix == ".pth" else weights.load(path)


def load_upsampler(source: str | os.PathLike[str]) -> Model:
    model = load_weights(source)
    if not model.recipe["guide"]:
        raise InputError(f"{source}: these weights read no guide; use them with `colorize`")
    return model
