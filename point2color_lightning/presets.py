"""Find a colorizer's weights."""

import os
from pathlib import Path

from common import weights
from common.errors import InputError
from common.model import Model


def load_colorizer(source: str | os.PathLike[str]) -> Model:
    """Load weights or a checkpoint from `fit`."""
    model = weights.load(Path(source))
    if model.recipe["guide"]:
        raise InputError(f"{source}: these weights need a guide; use them with `upsample`")
    return model
