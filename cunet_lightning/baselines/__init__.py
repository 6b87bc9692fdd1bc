"""Upsamplers that learn nothing. Each loads on first use, and colors a batch of one sample."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from common.model import Model

BASELINES = {
    "nearest": ("nearest", "Nearest"),
    "knn": ("neighbors", "KNN"),
    "waan": ("neighbors", "WAAN"),
    "fgtv": ("fgtv", "FGTV"),
    "fsmmr": ("fsmmr", "FSMMR"),
    "linear": ("linear", "Linear"),
}


def baseline(name: str) -> Model:
    module, kind = BASELINES[name]
    return getattr(import_module(f"{__name__}.{module}"), kind)()
