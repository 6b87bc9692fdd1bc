"""The guided task: how a guide is made from a colored cloud."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.grid import Guide, Kind
from common.metrics.colors import YUV
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Members, Triple, voxelize
from common.spacing import is_voxelized

_YCBCR = torch.from_numpy(YUV)


def grid_origin(xyz: Tensor, size: float, origin: Triple = (0.0, 0.0, 0.0)) -> Triple:
    """Move a whole-sized grid half a step back on a voxelized cloud, whose point p stands for the cube p +- 0.5.

    No point changes voxel, and each voxel's center becomes the middle of its points.
    """
    if size % 1 or not is_voxelized(xyz):
        return origin
    x, y, z = (math.ceil(value - 1e-3) - 0.5 for value in origin)
    return x, y, z


def first_points(members: Members) -> Tensor:
    """Return the index of each voxel's first point."""
    return members.order[members.starts[:-1]]


def downsample(xyz: Tensor, rgb: Tensor, origin: Triple, size: float) -> Guide:
    """Return the paper's guide: the mean color at each voxel's center."""
    coords, (members,) = voxelize([xyz], origin, size)
    return Guide((coords.double() + 0.5) * size + xyz.new_tensor(origin), voxel_mean(rgb, members), Kind.MEAN)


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
    """

    mean: float = 1.0
    holed: float = 0.0
    lossy: float = 0.0
    picked: float = 0.0
    centroid: float = 0.0
    subset: float = 0.0

    def draw(self, xyz: Tensor, rgb: Tensor, origin: Triple, size: float, random: np.random.Generator) -> Guide:
        """Make a guide of a randomly chosen kind, with about one point to each voxel of the grid."""
        weights = np.array(list(vars(self).values()))
        kind = random.choice(list(vars(self)), p=weights / weights.sum())
        if kind in ("picked", "centroid", "subset"):
            return _off_grid(kind, xyz, rgb, size, random)
        guide = downsample(xyz, rgb, origin, size)
        if kind == "holed":
            kept = _some(len(guide.xyz), random.uniform(0.5, 1) * len(guide.xyz), random)
            return Guide(guide.xyz[kept], guide.rgb[kept], Kind.MEAN)
        return Guide(guide.xyz, _degrade(guide.rgb, random), Kind.LOSSY) if kind == "lossy" else guide


def _some(count: int, wanted: float, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.choice(count, min(count, math.ceil(wanted)), replace=False))


def _off_grid(kind: str, xyz: Tensor, rgb: Tensor, size: float, random: np.random.Generator) -> Guide:
    coords, (members,) = voxelize([xyz], tuple(random.uniform(0, size, 3)), size * random.uniform(0.85, 1.2))
    if kind == "centroid":
        return Guide(voxel_mean((xyz - xyz[0]).float(), members) + xyz[0], voxel_mean(rgb, members), Kind.SAMPLE)
    if kind == "subset":
        chosen = _some(len(xyz), len(coords), random)
    else:
        along = torch.from_numpy(random.random(len(coords)) * random.integers(2))  # the first point, or any
        chosen = members.order[members.starts[:-1] + (along * members.counts).long()]
    return Guide(xyz[chosen], rgb[chosen], Kind.SAMPLE)


def _degrade(rgb: Tensor, random: np.random.Generator) -> Tensor:
    """Add noise, or quantize a YCbCr transform of each run of 16 nearby voxels."""
    if random.random() < 0.5:
        noise = random.normal(0, random.uniform(1, 6) / 255, rgb.shape)
        return (rgb + torch.from_numpy(noise).float()).clamp(0, 1)
    step = random.uniform(3, 20) / 255
    cosines = torch.cos(torch.pi / 16 * torch.outer(torch.arange(16), torch.arange(16) + 0.5))
    transform = cosines / cosines.norm(dim=1, keepdim=True)
    runs = torch.cat([rgb, rgb[-1:].expand(-len(rgb) % 16, 3)]).view(-1, 16, 3) @ _YCBCR.T
    decoded = transform.T @ ((transform @ runs / step).round() * step)
    return (decoded @ _YCBCR.T.inverse()).view(-1, 3)[: len(rgb)].clamp(0, 1)
