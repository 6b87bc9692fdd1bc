"""Every metric at once: for colors of the same points, or for two clouds whose points may differ."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from common.cloud import Cloud, stored_colors, unit_colors
from common.errors import InputError
from common.metrics.ciede import ciede2000
from common.metrics.colors import errors, realism, yuv_psnr
from common.metrics.ssim import rendered_ssim
from common.render import Rig, usual_bounds

BEST_PSNR = 100.0
_TIES = 8, 30  # neighbors that are looked at first, and at most
_APART = 0.1  # of the true cloud's longest side: clouds whose usual gap is wider are not the same thing


def pointwise(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    return errors(predicted, true) | yuv_psnr(predicted, true) | ciede2000(predicted, true)


def measure(
    predicted: np.ndarray, true: np.ndarray, shown: Sequence[np.ndarray], constant: np.ndarray | None
) -> dict[str, float]:
    """Score colors of the same points. `shown` is what each view of them shows, and `constant` the color to beat."""
    return pointwise(predicted, true) | rendered_ssim(predicted, true, shown) | realism(predicted, true, constant)


def capped(scores: dict[str, float]) -> dict[str, float]:
    """Return scores that can be averaged: a flawless cloud must not make the mean infinite."""
    return {name: min(value, BEST_PSNR) if name.startswith("psnr") else value for name, value in scores.items()}


def same_points(xyz: np.ndarray, true: np.ndarray) -> np.ndarray | slice | None:
    """Return the rows of xyz that are the true points, but for a trip through float32 or text; or None."""

    def same(one: np.ndarray, other: np.ndarray) -> bool:
        return (
            np.array_equal(one, other) or np.abs(one - other).max() <= 1e-5 * np.ptp(usual_bounds(true), axis=0).max()
        )

    if len(xyz) != len(true):
        return None
    if same(xyz, true):
        return slice(None)
    rows = np.empty(len(xyz), np.int64)
    rows[np.lexsort(true.T)] = np.lexsort(xyz.T)
    return rows if same(xyz[rows], true) else None


def _merged(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Return each position once, with the mean of its 8-bit colors."""
    assert cloud.rgb is not None
    order = np.lexsort(cloud.xyz.T)
    xyz = cloud.xyz[order]
    starts = np.flatnonzero(np.r_[True, (xyz[1:] != xyz[:-1]).any(1)])
    sums = np.add.reduceat(stored_colors(cloud.rgb[order]), starts, dtype=np.int64)
    return xyz[starts], (sums // np.diff(starts, append=len(xyz))[:, None]).astype(np.uint8)


def _nearest_colors(xyz: np.ndarray, rgb: np.ndarray, wanted: np.ndarray, limit: float) -> tuple[np.ndarray, float]:
    """Return the mean 8-bit color of each wanted position's nearest points, and the root mean square gap to them."""
    from scipy.spatial import KDTree

    tree = KDTree(xyz, balanced_tree=False)
    if np.isinf(tree.query(wanted[:: len(wanted) // 1000 + 1], distance_upper_bound=limit)[0]).mean() > 0.9:
        raise InputError("the clouds do not overlap; bring them into one frame and unit")
    gaps, nearest = tree.query(wanted, [1, 2], workers=-1)
    colors, rows = rgb[nearest[:, 0]], np.flatnonzero(gaps[:, 1] <= gaps[:, 0] * (1 + 1e-9))
    for count in _TIES:
        distances, nearest = tree.query(wanted[rows], count, workers=-1)
        tied = distances <= distances[:, :1] * (1 + 1e-9)
        sums = np.einsum("nk,nkc->nc", tied.astype(np.float32), rgb[nearest.clip(max=len(xyz) - 1)])
        colors[rows], rows = np.floor(sums / tied.sum(1, keepdims=True) + 0.5), rows[tied[:, -1]]
    return colors, float(np.sqrt(np.square(gaps[:, 0]).mean()))


def compare(predicted: Cloud, true: Cloud, upright: bool = False) -> dict[str, float]:
    """Score one colored cloud against another. An upright one is rendered only from above.

    If their points differ, each point is compared with the nearest of the other cloud, and each metric is the worse of
    the two directions, as in pc_error. `gap` is then the root mean square distance, in the worse direction too.
    """
    assert predicted.rgb is not None and true.rgb is not None
    rig, rows, colors = Rig.around(true.xyz, upright), same_points(predicted.xyz, true.xyz), predicted.rgb
    with ThreadPoolExecutor(2) as pool:
        views = [pool.submit(rig.shown, cloud.xyz) for cloud in ([true, predicted] if rows is None else [true])]
        if rows is None:
            scores = _both_ways(predicted, true, _APART * rig.window.side)
        else:
            scores = pointwise(colors := colors[rows], true.rgb)
        beside = realism(colors, true.rgb, np.median(true.rgb, axis=0))
        return scores | rendered_ssim(colors, true.rgb, *(view.result() for view in views)) | beside


def _both_ways(predicted: Cloud, true: Cloud, limit: float) -> dict[str, float]:
    clouds, ways = (_merged(predicted), _merged(true)), []
    for (xyz, rgb), other in (clouds, clouds[::-1]):
        colors, gap = _nearest_colors(*other, xyz, limit)
        ways.append(pointwise(unit_colors(colors), unit_colors(rgb)) | {"gap": gap})
    return {name: (min if name.startswith("psnr") else max)(way[name] for way in ways) for name in ways[0]}
