"""What a LiDAR point's attributes mean, the same in training and in inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from common.io.fields import named

ATTRIBUTES = ("intensity", "return_number", "number_of_returns", "classification")
GROUND, VEGETATION, BUILDING, NOISE = 2, (3, 4, 5), 6, (7, 18)  # ASPRS classes
_BRIGHT = 0.95  # the share of a survey's intensities that are at most its scale
_DROPPED_BITS = 13  # of a float32's 23


def attributes_of(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return those of ATTRIBUTES that a cloud has, as finite numbers. A withheld point is classed as noise."""
    spelled = {name: given for name in (*ATTRIBUTES, "withheld") for given in named(list(fields), [name])}
    found = {name: np.asarray(fields[spelled[name]]) for name in ATTRIBUTES if name in spelled}
    found = {name: np.nan_to_num(values, posinf=0, neginf=0) for name, values in found.items() if values.ndim == 1}
    if "withheld" in spelled and (withheld := np.asarray(fields[spelled["withheld"]])).any():
        found["classification"] = np.where(withheld, NOISE[0], found.get("classification", 0))
    return found


def is_noise(classes: Any) -> Any:
    """Tell which points of an array or tensor of classes give no context."""
    return (classes == NOISE[0]) | (classes == NOISE[1])


def tally(attributes: Mapping[str, np.ndarray]) -> np.ndarray:
    """Count the intensities that are not noise, to a thousandth of their size. The tallies of parts add up."""
    values = attributes.get("intensity", np.zeros(0)).astype(np.float32)
    if len(values) and "classification" in attributes:
        values[is_noise(attributes["classification"])] = 0
    return np.bincount(values.view(np.int32).clip(min=0) >> _DROPPED_BITS, minlength=1 << 31 - _DROPPED_BITS)


def intensity_scale(counts: np.ndarray) -> float:
    """Return the intensity of bright ground, which models see as 1; or 0 if a tally's intensities tell nothing."""
    if np.count_nonzero(counts[1:]) < 2:
        return 0.0
    running = counts[1:].cumsum()
    return float(np.int32(running.searchsorted(_BRIGHT * running[-1]) + 1 << _DROPPED_BITS).view(np.float32))


def scaled(attributes: Mapping[str, np.ndarray], scale: float) -> dict[str, np.ndarray]:
    """Return attributes as a batch holds them: with intensity over its survey's scale, or 0 if there is none."""
    factor = np.float32(1 / scale if scale else 0)
    return {name: values * factor if name == "intensity" else values for name, values in attributes.items()}
