"""Find a colorizer's weights by name or path."""

import os

from common import weights
from common.errors import InputError
from common.io.formats import find_weights
from common.model import Model
from point2color_lightning.shipped import SHIPPED


def load_weights(source: str | os.PathLike[str]) -> Model:
    """Load a shipped name, or weights or a checkpoint from `fit`."""
    return weights.load(find_weights(source, SHIPPED))


def load_colorizer(source: str | os.PathLike[str]) -> Model:
    model = load_weights(source)
    if model.recipe["guide"]:
        raise InputError(f"{source}: these weights need a guide; use them with `upsample`")
    return model
