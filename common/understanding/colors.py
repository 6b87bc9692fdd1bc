"""Tell exact voxel means from colors that only sit where such means would. Sharpening those magnifies their errors."""

import numpy as np
import torch

from common.batch import Batch
from common.grid import Kind
from common.ops.roughness import roughness
from common.ops.voxel_mean import voxel_mean

_PROBES = 4096  # voxels
_ENOUGH = 200  # of them in a group, for its mean to tell anything
_STEP = 1 / 255
_BUSY = 6 * _STEP**2  # mean square differences: below it, rounding to 8 bits rules
_NOISY = (0.9 * _STEP) ** 2
_BLOCKY, _CURVED = 0.3, 0.35
_CROWDED = 5  # dense points a voxel: with fewer, one of them is too like their mean to tell
_ROUGH, _EVENLY = 0.24, 0.92
_FACES = (14, 16, 22), (12, 10, 4)  # the neighbor table's columns, up and down each axis


def kind_of_colors(batch: Batch) -> Kind:
    """Judge a guide that has one color for each voxel. In doubt, they are exact means."""
    grid, guide = batch.grid, batch.pooled
    if not 2 * _ENOUGH <= len(grid.coords) < 0.9 * len(batch.xyz):  # at ratio 1, colors are only to be copied
        return Kind.MEAN
    # The step is odd, so that it does not keep to one place in the bricks.
    rows = torch.arange(0, len(grid.coords), len(grid.coords) // _PROBES | 1, device=grid.coords.device)
    table, centroids = grid.neighbors(27), voxel_mean(grid.members.offset, grid.members, by_voxel=True)
    near, starts = table.index_select(0, rows), grid.members.starts
    measured = roughness(guide.color, centroids, rows, table).cpu().numpy()
    energy, least, left = measured[:, 0], measured[:, 1], measured[:, 2:]
    usable = (((near >= 0).sum(1) > 7) & (guide.count[rows] > 0)).cpu().numpy()
    if usable.sum() < _ENOUGH:
        return Kind.MEAN
    # Real colors nearby lie close to a plane in RGB, at least in the calmer parts. Noise fills all three directions.
    if np.quantile(least[usable], 0.25) > _NOISY:
        beside = roughness(guide.color, centroids, near[:, _FACES].amax((1, 2)).clamp(min=0).long(), table)
        calm = usable & (energy <= np.quantile(energy[usable], 0.25))
        if _likeness(left[calm], beside.cpu().numpy()[calm, 2:]) < _CURVED:
            return Kind.LOSSY
    busy, faces = usable & (energy > _BUSY), near[:, _FACES].long()
    steps = (guide.color[faces, 1] - guide.color[rows, 1, None, None]).abs().where(faces >= 0, torch.nan).cpu().numpy()
    if (
        _blockiness(steps[busy] / np.sqrt(energy[busy, None, None]), (grid.coords[rows] & 1).cpu().numpy()[busy])
        > _BLOCKY
    ):
        return Kind.LOSSY
    counts = (starts[rows + 1] - starts[rows]).cpu().numpy()
    misfit = np.square(left[busy]).mean(1) / (energy[busy] + _STEP**2)
    return Kind.SAMPLE if _picked(misfit, counts[busy]) else Kind.MEAN


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """Return the mean cosine between neighbors' misfits. Smooth curves of color bend both alike, and noise does not."""
    return float(np.mean((one * other).sum(1) / (np.linalg.norm([one, other], axis=2).prod(0) + 1e-20)))


def _blockiness(steps: np.ndarray, odd: np.ndarray) -> float:
    """Return how much the (P, 2, 3) steps up and down each axis differ between even and odd faces, as a logarithm.

    An octree codec makes each pair of voxels more alike than the pairs are.
    """
    within = np.stack([odd == 0, odd == 1], 1)
    groups = [np.isfinite(steps) & side for side in (within, ~within)]
    if min(group.sum((0, 1)).max() for group in groups) < _ENOUGH:
        return 0.0
    inner, outer = ((np.where(one, steps, 0).sum((0, 1)) + 1) / (one.sum((0, 1)) + 1) for one in groups)
    return float(np.median(np.abs(np.log(inner / outer))))


def _picked(misfit: np.ndarray, counts: np.ndarray) -> bool:
    """A mean of many points fits its neighbors better than a mean of a few does. One picked point does not."""
    if len(counts) < 4 * _ENOUGH or counts.mean() < _CROWDED:
        return False
    few, many = np.quantile(counts, [0.3, 0.6])
    full = misfit[counts >= many].mean()
    return bool(many >= 1.5 * few and full > max(_ROUGH, _EVENLY * misfit[counts <= few].mean()))
