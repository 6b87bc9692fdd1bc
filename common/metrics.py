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
