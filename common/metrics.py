"""How close predicted colors are to the true ones."""

import math

import numpy as np


def errors(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return `psnr` in dB and `mae` for (N, 3) colors in [0, 1].

    PSNR is the CU-Net paper's: one mean squared error over all points and channels, with no rounding.
    """
    difference = np.abs(predicted - true)
    mae = float(difference.mean(dtype=np.float64))
    mse = float(np.square(difference, out=difference).mean(dtype=np.float64))
    return {"psnr": -10 * math.log10(mse) if mse else math.inf, "mae": mae}


def colorfulness(rgb: np.ndarray) -> float:
    """Return Hasler and Suesstrunk's measure, with the extreme 1% of each opponent channel clipped."""
    red, green, blue = rgb[:: max(1, len(rgb) // 1_000_000)].T
    axes = [axis.clip(*np.percentile(axis, [1, 99])) for axis in (red - green, (red + green) / 2 - blue)]
    return math.hypot(*map(np.std, axes)) + 0.3 * math.hypot(*map(np.mean, axes))


def realism(predicted: np.ndarray, true: np.ndarray, constant: np.ndarray | None) -> dict[str, float]:
    """Return what an MAE must be read beside, since gray does well on it.

    `colorfulness` is a share of the true colors', unless those are gray. `constant_mae` is one color's MAE.
    """
    found = {} if constant is None else {"constant_mae": float(np.abs(true - constant).mean(dtype=np.float64))}
    return found | ({"colorfulness": colorfulness(predicted) / whole} if (whole := colorfulness(true)) else {})
