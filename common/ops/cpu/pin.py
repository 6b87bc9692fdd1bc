"""Blend each point with the samples in its voxel."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats
from common.ops.cpu.memory import empty
from common.ops.pin import MOST, RADIUS, TOUCHING
from common.ops.voxelize import Members


@Kernel
def _pin(colors: Array, dense: tuple, rgb: Array, samples: tuple, out: Array) -> None:
    (order, starts, offset), (picked, firsts, places) = dense, samples
    for voxel in prange(len(starts) - 1):
        first, last = np.int64(firsts[voxel]), np.int64(firsts[voxel + 1])
        stride = max(int(last - first) - 1, 0) // MOST + 1
        for slot in range(np.uint64(starts[voxel]), np.uint64(starts[voxel + 1])):
            point, total, at = np.uint64(order[slot]), np.float32(1), first
            red, green, blue = colors[point, 0], colors[point, 1], colors[point, 2]
            while at < last:
                near = np.uint64(at)
                x, y = places[near, 0] - offset[slot, 0], places[near, 1] - offset[slot, 1]
                z, sample = places[near, 2] - offset[slot, 2], np.uint64(picked[near])
                weight = np.float32(RADIUS**2) / (x * x + y * y + z * z + np.float32(TOUCHING))
                weight *= weight
                total, red = total + weight, red + weight * rgb[sample, 0]
                green, blue, at = green + weight * rgb[sample, 1], blue + weight * rgb[sample, 2], at + stride
            out[point, 0], out[point, 1], out[point, 2] = red / total, green / total, blue / total


def pin(colors: Tensor, members: Members, rgb: Tensor, samples: Members) -> Tensor:
    out = empty(*colors.shape)
    dense, sparse = (tuple(values.numpy() for values in one[1:]) for one in (members, samples))
    _pin(floats(colors), dense, floats(rgb), sparse, out)
    return out
