"""`pointcolor evaluate`."""

import math
from json import dumps
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.io.formats import read_colored
from common.metrics import errors, realism


def score(predicted: Path, true: Path) -> dict[str, float]:
    """Compare two files of the same points. If their order differs, points are matched by position."""
    ours, theirs = read_colored(predicted), read_colored(true)
    assert ours.rgb is not None and theirs.rgb is not None
    if len(ours) != len(theirs):
        raise InputError(f"{predicted} has {len(ours):,} points and {true} {len(theirs):,}; compare the same points")

    def same(one: np.ndarray, other: np.ndarray) -> bool:  # but for a trip through float32 or text
        return np.array_equal(one, other) or np.abs(one - other).max() <= 1e-5 * np.ptp(other, axis=0).max()

    colors = ours.rgb, theirs.rgb
    if not same(ours.xyz, theirs.xyz):
        first, second = np.lexsort(ours.xyz.T), np.lexsort(theirs.xyz.T)
        if not same(ours.xyz[first], theirs.xyz[second]):
            raise InputError(f"{predicted} and {true} have points at different positions; compare the same points")
        colors = ours.rgb[first], theirs.rgb[second]
    return errors(*colors) | realism(*colors, np.median(theirs.rgb, axis=0)) | {"points": len(ours)}


def run(predicted: Path, true: Path, json: bool = False) -> None:
    scores = score(predicted, true)
    if json:
        print(dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
    else:
        line = "PSNR {psnr:.2f} dB, MAE {mae:.5f} (one color: {constant_mae:.5f}), "
        line += "colorfulness {colorfulness:.2f}, " * ("colorfulness" in scores) + "over {points:,} points"
        print(line.format(**scores))
