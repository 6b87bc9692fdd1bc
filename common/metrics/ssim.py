"""The structural similarity of rendered views (Wang, Bovik, Sheikh and Simoncelli), on luma."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common.metrics.colors import YUV
from common.render import paint

_RADIUS = 5
_TAPS = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1) ** 2) / (2 * 1.5**2))
_BAND = 32  # rows or columns blurred by one matrix product; a band's temporaries stay in the cache
_BLUR = np.array([np.roll(np.pad(_TAPS / _TAPS.sum(), (0, _BAND - 1)), row) for row in range(_BAND)], np.float32)


def _blurred(band: np.ndarray) -> np.ndarray:
    """Return the Gaussian mean round each pixel of (C, H, W) pictures, less their margins."""
    windows = sliding_window_view(_BLUR @ band, _BLUR.shape[1], axis=2)[:, :, ::_BAND]
    return (windows.reshape(-1, _BLUR.shape[1]) @ _BLUR.T).reshape(len(band), _BAND, -1)


def _band_similarity(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    total, gap = one + other - 1, one - other  # near 0, where float32 loses little to the subtractions below
    mean_total, mean_gap, power_total, power_gap = _blurred(np.stack([total, gap, total * total, gap * gap]))
    spread_total, spread_gap = power_total - np.square(mean_total), power_gap - np.square(mean_gap)
    level, shift = np.square(mean_total + 1) + 2 * 0.01**2, np.square(mean_gap)
    spread_total += 2 * 0.03**2
    return (level - shift) * (spread_total - spread_gap) / ((level + shift) * (spread_total + spread_gap))


def similarity(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return SSIM at each pixel of two (H, W) pictures in [0, 1], with their edges mirrored."""
    (height, width), margins = one.shape, [(_RADIUS, _RADIUS + -side % _BAND) for side in one.shape]
    one, other = (np.pad(picture, margins, "symmetric") for picture in (one, other))
    bands = (slice(top, top + _BLUR.shape[1]) for top in range(0, height, _BAND))
    return np.concatenate([_band_similarity(one[band], other[band]) for band in bands])[:height, :width]


def rendered_ssim(
    predicted: np.ndarray, true: np.ndarray, shown: Sequence[np.ndarray], own: Sequence[np.ndarray] = ()
) -> dict[str, float]:
    """Return the mean over the pixels that show a point, given each view's `visible` points.

    `own` are the predicted cloud's views, if its points are not the true one's.
    """
    lumas, total, pixels = [colors.astype(np.float32, copy=False) @ YUV[0] for colors in (predicted, true)], 0.0, 0
    for views in zip(own or shown, shown, strict=True):
        covered = (views[0] >= 0) | (views[1] >= 0)
        if covered.any():
            held = (np.flatnonzero(covered.any(axis)) for axis in (1, 0))
            box = tuple(slice(max(lines[0] - _RADIUS, 0), lines[-1] + _RADIUS + 1) for lines in held)
            pairs = zip(views, lumas, strict=True)
            found = similarity(*(paint(view[box], luma[view[box], None])[..., 0] for view, luma in pairs))[covered[box]]
            total, pixels = total + float(found.sum(dtype=np.float64)), pixels + len(found)
    return {"ssim": total / pixels}
