"""The guides that training shows: the paper's, and imitations of what scanners, libraries and codecs give."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.data.views import log_uniform
from common.grid import SAMPLE_VOXEL, Guide, Kind
from common.metrics.colors import YUV
from common.ops.farthest_points import farthest_points
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Triple, voxelize
from common.tasks import downsample

_YCBCR = torch.from_numpy(YUV)
_OFF_GRID = "picked", "centroid", "subset", "even"
_OCTREE_LEVELS = 4


@dataclass
class GuideMix:
    """How often training shows each kind of guide, as relative weights.

    Args:
        mean: Exact voxel means, the paper's task.
        holed: Exact means with some voxels left empty.
        lossy: Means with noise, or quantized as a codec would.
        picked: One point from each voxel of another grid.
        centroid: Means at the centroids of another grid's voxels.
        subset: A random subset of the points.
        even: A subset whose points keep their distance, as Poisson-disk sampling gives.
        snapped: Points rounded to the voxels' centers, as a codec at low precision leaves them.
        doubtful: Exact means, shown as if they might be lossy.
    """

    mean: float = 1.0
    holed: float = 0.0
    lossy: float = 0.0
    picked: float = 0.0
    centroid: float = 0.0
    subset: float = 0.0
    even: float = 0.0
    snapped: float = 0.0
    doubtful: float = 0.0

    def draw(self, xyz: Tensor, rgb: Tensor, origin: Triple, size: float, random: np.random.Generator) -> Guide:
        """Make a guide of a randomly chosen kind, as coarse as one for which `upsample` would choose this grid."""
        weights = np.array(list(vars(self).values()))
        kind = str(random.choice(list(vars(self)), p=weights / weights.sum()))
        if kind in _OFF_GRID:
            spacing = size / SAMPLE_VOXEL * random.uniform(0.85, 1.15)
            return _rescanned(_off_grid(kind, xyz, rgb, _any_origin(size, random), spacing, random), size, random)
        if kind == "snapped":
            return _snapped(xyz, rgb, origin, size, random)
        guide = downsample(xyz, rgb, origin, size)
        if kind == "holed":
            kept = _some(len(guide.xyz), random.uniform(0.5, 1) * len(guide.xyz), random)
            return Guide(guide.xyz[kept], guide.rgb[kept], Kind.MEAN)
        if kind == "lossy":
            guide = guide._replace(rgb=_degrade(guide, origin, size, random))
        return guide if kind == "mean" else guide._replace(kind=Kind.LOSSY)


def _some(count: int, wanted: float, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.choice(count, min(count, math.ceil(wanted)), replace=False))


def _any_origin(size: float, random: np.random.Generator) -> Triple:
    x, y, z = random.uniform(0, 2 * size, 3)
    return x, y, z


def _off_grid(kind: str, xyz: Tensor, rgb: Tensor, origin: Triple, size: float, random: np.random.Generator) -> Guide:
    coords, (members,) = voxelize([xyz], origin, size)
    if kind == "centroid":
        return Guide(voxel_mean((xyz - xyz[0]).float(), members) + xyz[0], voxel_mean(rgb, members), Kind.SAMPLE)
    if kind == "subset":
        chosen = _some(len(xyz), len(coords), random)
    elif kind == "even":
        pool = _some(len(xyz), 4 * len(coords), random)
        chosen = pool[farthest_points(xyz[pool] - xyz[0], torch.tensor([0, len(pool)]), torch.tensor([0, len(coords)]))]
    else:
        along = torch.from_numpy(random.random(len(coords)) * random.integers(2))  # the first point, or any
        chosen = members.order[members.starts[:-1] + (along * members.counts).long()]
    return Guide(xyz[chosen], rgb[chosen], Kind.SAMPLE)


def _rescanned(guide: Guide, size: float, random: np.random.Generator) -> Guide:
    """Now and then, add another scanner's errors of place and of color."""
    if random.random() < 0.15:
        errors = random.normal(0, size * random.uniform(0.02, 0.25), guide.xyz.shape)
        guide = guide._replace(xyz=guide.xyz + torch.from_numpy(errors))
    return guide._replace(rgb=_noisy(guide.rgb, random)) if random.random() < 0.15 else guide


def _snapped(xyz: Tensor, rgb: Tensor, origin: Triple, size: float, random: np.random.Generator) -> Guide:
    """Round one point of each voxel, or a coarse cloud that was made on another grid."""
    if random.random() < 0.5:
        loose, kind = _off_grid("picked", xyz, rgb, origin, size, random), Kind.SAMPLE
    else:
        made, other = str(random.choice(["centroid", "centroid", "subset"])), _any_origin(size, random)
        loose, kind = _off_grid(made, xyz, rgb, other, size * random.uniform(0.6, 1.4), random), Kind.LOSSY
    return downsample(loose.xyz, loose.rgb, origin, size)._replace(kind=kind)


def _noisy(rgb: Tensor, random: np.random.Generator) -> Tensor:
    noise = random.normal(0, log_uniform(random, 1.2, 10) / 255, (len(rgb), random.choice([1, 3], p=[0.15, 0.85])))
    return (rgb + torch.from_numpy(noise).float()).clamp(0, 1)


def _degrade(guide: Guide, origin: Triple, size: float, random: np.random.Generator) -> Tensor:
    """Add noise, or quantize a transform of YCbCr: cosines along runs of nearby voxels, or an octree's details."""
    kind = random.choice(["noise", "runs", "octree"], p=[0.5, 0.15, 0.35])
    if kind == "noise":
        return _noisy(guide.rgb, random)
    chroma = log_uniform(random, 1, 2)
    steps = log_uniform(random, 3, 40) / 255 * torch.tensor([1, chroma, chroma])
    scaled = guide.rgb @ _YCBCR.T / steps
    decoded = _by_runs(scaled) if kind == "runs" else _by_octree(scaled, guide.xyz, origin, size, _OCTREE_LEVELS)
    return (decoded * steps @ _YCBCR.T.inverse()).clamp(0, 1)


def _by_runs(values: Tensor) -> Tensor:
    cosines = torch.cos(torch.pi / 16 * torch.outer(torch.arange(16), torch.arange(16) + 0.5))
    transform = cosines / cosines.norm(dim=1, keepdim=True)
    runs = torch.cat([values, values[-1:].expand(-len(values) % 16, 3)]).view(-1, 16, 3)
    return (transform.T @ (transform @ runs).round()).view(-1, 3)[: len(values)]


def _by_octree(values: Tensor, xyz: Tensor, origin: Triple, size: float, levels: int) -> Tensor:
    """Round each voxel's difference from its parent, twice as finely at each level up, as RAHT does on a surface."""
    if not levels:
        return values
    coords, (members,) = voxelize([xyz], origin, 2 * size)
    means, centers = voxel_mean(values, members), (coords.double() + 0.5) * 2 * size + xyz.new_tensor(origin)
    details = (values - means[members.parent]).round()
    above = _by_octree(2 * means, centers, origin, 2 * size, levels - 1) / 2 - voxel_mean(details, members)
    return above[members.parent] + details
