"""Errors of RGB and YUV colors, point by point, and what they must be read beside."""

import math

import numpy as np

from common.cloud import stored_colors

YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]], np.float32)  # BT.709


def decibels(mse: float) -> float:
    return -10 * math.log10(mse) if mse else math.inf


def errors(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return `psnr` in dB and `mae`.

    PSNR is the CU-Net paper's: one mean squared error over all points and channels, with no rounding.
    """
    difference = np.abs(predicted - true)
    mae = float(difference.mean(dtype=np.float64))
    return {"psnr": decibels(float(np.square(difference, out=difference).mean(dtype=np.float64))), "mae": mae}


def yuv_psnr(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return `psnr_y`, `psnr_u` and `psnr_v` as MPEG's pc_error does: from 8-bit colors, in full range."""
    difference = YUV @ np.subtract(stored_colors(predicted), stored_colors(true), dtype=np.float32).T
    mse = np.square(difference, out=difference).mean(1, dtype=np.float64) / 255**2
    return {f"psnr_{channel}": decibels(float(value)) for channel, value in zip("yuv", mse, strict=True)}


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
