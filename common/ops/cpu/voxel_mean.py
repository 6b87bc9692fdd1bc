"""Means by voxel, summed in float64 so that a crowded voxel stays exact."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats
from common.ops.cpu.memory import empty
from common.ops.voxelize import Members


@Kernel
def _means(values: Array, order: Array, starts: Array, by_voxel: bool, out: Array) -> None:
    for voxel in prange(len(out)):
        begin, end = np.uint64(starts[voxel]), np.uint64(starts[voxel + 1])
        if out.shape[1] == 3:  # nearly always, and one pass is twice as fast
            x = y = z = 0.0
            for slot in range(begin, end):
                row = slot if by_voxel else np.uint64(order[slot])
                x, y, z = x + values[row, 0], y + values[row, 1], z + values[row, 2]
            each = 1 / max(int(end - begin), 1)
            out[voxel, 0], out[voxel, 1], out[voxel, 2] = x * each, y * each, z * each
            continue
        for channel in range(out.shape[1]):
            total = 0.0
            for slot in range(begin, end):
                total += values[slot if by_voxel else np.uint64(order[slot]), channel]
            out[voxel, channel] = total / max(int(end - begin), 1)


def voxel_mean(values: Tensor, members: Members, by_voxel: bool) -> Tensor:
    out = empty(len(members.starts) - 1, values.shape[1])
    _means(floats(values), members.order, members.starts, by_voxel, out)
    return out
