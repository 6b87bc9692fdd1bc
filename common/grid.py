"""The voxel grid under a batch, and the guide pooled onto it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from common.ops.neighbor_table import Voxels
from common.ops.spread import spread
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Members

SAMPLE_VOXEL = 0.7  # in guide spacings: larger voxels merge samples, and smaller ones are mostly empty
_SPREADS = 3
_FILL_NEIGHBORS = 6


class Kind(IntEnum):
    """What a guide's colors are."""

    NONE = 0  # only of a voxel: no guide point fell in it
    MEAN = 1  # each is the mean of the dense colors in its voxel
    LOSSY = 2  # such means, with noise or coding error
    SAMPLE = 3  # each is the color at its own position


class Guide(NamedTuple):
    """Colored points that guide an upsampler."""

    xyz: Tensor  # (M, 3) float64
    rgb: Tensor  # (M, 3) float32 in [0, 1]
    kind: Kind


class Grid(NamedTuple):
    """The V voxels that the dense or guide points of B samples occupy."""

    origin: Tensor  # (B, 3) float64: the low corner of voxel (0, 0, 0)
    size: Tensor  # (B,) float64
    coords: Tensor  # (V, 3) int64
    samples: Tensor  # (B + 1,) int64: sample b owns voxels samples[b]:samples[b + 1]
    members: Members  # the dense points
    plans: dict[Any, Any]  # what back ends derive from the coordinates, built on first use

    @property
    def voxels(self) -> Voxels:
        return Voxels(self.coords, self.samples, self.plans)

    def neighbors(self, stencil: int = 27) -> Tensor:
        return self.voxels.neighbors(stencil)


class PooledGuide(NamedTuple):
    """A guide, by voxel."""

    color: Tensor  # (V, 3) float32; where the count is 0, interpolated from the nearest voxels that have one
    offset: Tensor  # (V, 3) float32: the guide points' centroid, in voxels from the voxel's center
    count: Tensor  # type: ignore[assignment]  # (V,) int32
    kind: Tensor  # (V,) uint8: a Kind

    @classmethod
    def absent(cls, voxels: int, device: torch.device) -> PooledGuide:
        """Return the pooling of no guide at all: mid-gray, with a count of 0 everywhere."""
        zeros = torch.zeros(voxels, 3, device=device)
        return cls(zeros + 0.5, zeros, zeros[:, 0].int(), zeros[:, 0].byte())


def pool(guide: Guide, members: Members, grid: Grid) -> PooledGuide:
    """Average a guide's points in each voxel of one sample."""
    color, offset = voxel_mean(guide.rgb, members), voxel_mean(members.offset, members, by_voxel=True)
    count = members.counts
    held = count.bool()
    if int(count.count_nonzero()) < len(count):
        place = offset.where(held[:, None], voxel_mean(grid.members.offset, grid.members, by_voxel=True))
        known = held
        for _ in range(_SPREADS):
            color, known = spread(color, known, place, grid.neighbors(27))
        if not known.all():
            places = (grid.coords - grid.coords[0]).double() + place
            color[~known] = _interpolate(places[held], color[held], places[~known])
    return PooledGuide(color, offset, count, held.byte() * int(guide.kind))


def _interpolate(known: Tensor, colors: Tensor, wanted: Tensor) -> Tensor:
    """Blend the nearest colors, with weights that fall to zero at the farthest so that ties do not matter.

    It is for the voxels that no chain of `_SPREADS` neighbors joins to the guide, and runs on the CPU.
    """
    from scipy.spatial import KDTree  # slow to import, and the paper's task never needs it

    tree = KDTree(known.cpu().numpy(), balanced_tree=False)
    ranks = list(range(1, min(_FILL_NEIGHBORS, len(known)) + 1))
    distance, index = tree.query(wanted.cpu().numpy(), ranks, workers=torch.get_num_threads())
    weight = np.square(distance[:, -1:] / distance - 1) + 1e-12
    weights = torch.from_numpy(weight / weight.sum(1, keepdims=True)).to(colors)
    return (weights[..., None] * colors[torch.from_numpy(index)]).sum(1)
