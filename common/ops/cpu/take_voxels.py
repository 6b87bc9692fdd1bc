"""Copy the chosen voxels' runs of points."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.cpu.memory import empty
from common.ops.voxelize import Members


@Kernel
def _count(old_starts: Array, voxels: Array, starts: Array) -> None:
    starts[0] = 0
    for i in range(len(voxels)):
        starts[i + 1] = starts[i] + old_starts[voxels[i] + 1] - old_starts[voxels[i]]


@Kernel
def _copy(
    old_order: Array,
    old_starts: Array,
    old_offset: Array,
    voxels: Array,
    points: Array,
    parent: Array,
    order: Array,
    starts: Array,
    offset: Array,
) -> None:
    for i in prange(len(voxels)):
        shift = old_starts[voxels[i]] - starts[i]
        for slot in range(starts[i], starts[i + 1]):
            new, old = np.uint64(slot), np.uint64(slot + shift)
            points[new], parent[new], order[new] = old_order[old], i, slot
            for axis in range(3):
                offset[new, axis] = old_offset[old, axis]


def take_voxels(members: Members, voxels: Tensor) -> tuple[Tensor, Members]:
    voxels, starts = voxels.contiguous(), empty(len(voxels) + 1, dtype=np.int32)
    _count(members.starts, voxels, starts)
    points, parent, order = (empty(int(starts[-1]), dtype=np.int32) for _ in range(3))
    taken = Members(parent, order, starts, empty(len(points), 3))
    _copy(members.order, members.starts, members.offset, voxels, points, *taken)
    return points, taken
