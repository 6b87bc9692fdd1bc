"""One way to lay a guide over a dense cloud, and how well the two then fit."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from common.ops.packed import beside
from common.ops.voxelize import Triple, voxelize

OFF_GRID = "off the grid"  # the placement of a guide for which we choose a grid
_JOINED = 3.5  # the fewest voxels to a 4x4x4 brick that make a line or a surface


class Layout(NamedTuple):
    """A grid, and where the guide's points lie on it: at scale * xyz + shift in the dense cloud's frame."""

    origin: Triple
    size: float
    placement: str
    scale: float = 1.0
    shift: Triple = (0.0, 0.0, 0.0)


class Trial:
    """A layout, tried on a guide and a dense cloud."""

    def __init__(self, layout: Layout, low: Tensor, dense: Tensor) -> None:
        moved = layout.scale != 1 or any(layout.shift)
        self.layout, self.low = layout, low * layout.scale + beside(low, layout.shift) if moved else low
        self.coords, (self.members, self.samples) = voxelize([dense, self.low], layout.origin, layout.size)
        self.counts = self.members.counts, self.samples.counts

    @cached_property
    def both(self) -> int:
        """How many voxels hold both clouds."""
        return int(torch.minimum(*self.counts).count_nonzero())

    @cached_property
    def agreement(self) -> float:
        """The share of the voxels that hold both clouds, where they meet: either may cover only a part of the other."""
        if self.both == len(self.coords):
            return 1.0
        held, bricks = torch.stack(self.counts, 1).bool(), self.coords >> 2
        brick = bricks.diff(dim=0, prepend=bricks[:1]).any(1).cumsum(0)  # `voxelize` sorts by brick
        by_brick = torch.zeros_like(held, dtype=torch.int32).index_add_(0, brick, held.int())
        # A crop cuts through bricks, so they count only within the box round the voxels that hold both.
        met = self.coords.where(held.all(1, keepdim=True), self.coords[held.all(1).byte().argmax()[None]])
        boxed = ((self.coords >= met.amin(0)) & (self.coords <= met.amax(0))).all(1)
        totals = [(by_brick.all(1)[brick] & boxed).sum(), by_brick[:, 1].count_nonzero(), *held.sum(0)]
        shared, guided_bricks, dense, guided = torch.stack(totals).tolist()
        if guided < _JOINED * guided_bricks:  # no grid of its own, but only the steps that its file stores
            return 0.0
        return self.both / max(shared, min(dense, guided))
