"""The table of each voxel's occupied neighbors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import beside, owners

# Column (dx + 1) + 3 (dy + 1) + 9 (dz + 1), as in the published CU-Net kernels.
CUBE = tuple((dx, dy, dz) for dz in (-1, 0, 1) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
# By their number of offsets: the voxel alone, with its faces, with its edges too, and the whole cube.
STENCILS = {
    size: tuple(step for step in CUBE if sum(map(abs, step)) <= steps) for steps, size in enumerate((1, 7, 19, 27))
}


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int = 27) -> Tensor:
    """Return (V, stencil) int32: the row of the voxel at each of the stencil's offsets, or -1.

    coords is (V, 3) int64, in any order. Sample b owns rows samples[b]:samples[b + 1], which are distinct,
    and sees no other sample. Column stencil - 1 - k is the opposite of column k.
    """
    return implementation("neighbor_table", coords.device)(coords, samples, stencil)


def reference(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    """Find each neighbor's column by x and y, then its place in that. Gaps shrink first, so no key overflows."""
    values, order = coords.T.sort()
    closed = values.diff(prepend=values[:, :1]).clamp(max=2).cumsum(1) + 1
    (x, y, z), side = torch.empty_like(closed).scatter_(1, order, closed), 2 * len(coords) + 1
    dx, dy, dz = beside(coords, STENCILS[stencil]).T
    wanted = ((owners(samples, len(coords)) * side + x) * side + y)[:, None] + (dx * side + dy)
    columns = wanted[:, stencil // 2].sort().values
    column = torch.searchsorted(columns, wanted).clamp_(max=len(coords) - 1)
    wanted = torch.where(columns[column] == wanted, column * side + z[:, None] + dz, -1)
    keys, rows = wanted[:, stencil // 2].sort()
    found = torch.searchsorted(keys, wanted).clamp_(max=len(coords) - 1)
    return torch.where(keys[found] == wanted, rows[found], -1).int()


class Voxels(NamedTuple):
    """What `neighbor_table` takes, and all that has been derived from it."""

    coords: Tensor
    samples: Tensor
    plans: dict[Any, Any]

    def plan(self, build: Callable[..., Any], *arguments: Any) -> Any:
        """Return build(self, *arguments), which is worked out once."""
        key = build.__module__, build.__name__, *arguments
        if key not in self.plans:
            self.plans[key] = build(self, *arguments)
        return self.plans[key]

    def neighbors(self, stencil: int = 27) -> Tensor:
        """Return the neighbor table for a stencil of 7, 19 or 27 offsets."""
        if stencil not in self.plans and 27 in self.plans:
            self.plans[stencil] = self.plans[27].gather(1, in_cube(self.coords, stencil).expand(len(self.coords), -1))
        elif stencil not in self.plans:
            self.plans[stencil] = neighbor_table(self.coords, self.samples, stencil)
        return self.plans[stencil]


def in_cube(tensor: Tensor, stencil: int) -> Tensor:
    """Return a stencil's columns among the cube's, on a tensor's device."""
    return beside(tensor, [CUBE.index(step) for step in STENCILS[stencil]], torch.int64)
