"""Blend the known neighbors of each unknown voxel."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats
from common.ops.cpu.memory import empty
from common.ops.neighbor_table import CUBE
from common.ops.spread import SOFTENING

_STEPS = np.array(CUBE, np.float32)


@Kernel
def _spread(color: Array, known: Array, place: Array, table: Array, steps: Array, out: Array, reached: Array) -> None:
    for voxel in prange(len(table)):
        if known[voxel]:
            out[voxel, 0], out[voxel, 1], out[voxel, 2] = color[voxel, 0], color[voxel, 1], color[voxel, 2]
            reached[voxel] = True
            continue
        total = red = green = blue = np.float32(0)
        for k in range(27):
            other = np.uint64(max(table[voxel, k], 0))
            x = place[other, 0] - place[voxel, 0] + steps[k, 0]
            y = place[other, 1] - place[voxel, 1] + steps[k, 1]
            z = place[other, 2] - place[voxel, 2] + steps[k, 2]
            squared = x * x + y * y + z * z + np.float32(SOFTENING)
            weight = np.float32((table[voxel, k] >= 0) & known[other]) / (squared * squared)
            total, red = total + weight, red + weight * color[other, 0]
            green, blue = green + weight * color[other, 1], blue + weight * color[other, 2]
        reached[voxel], total = total > 0, max(total, np.float32(1e-9))
        out[voxel, 0], out[voxel, 1], out[voxel, 2] = red / total, green / total, blue / total


def spread(color: Tensor, known: Tensor, place: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    out, reached = empty(len(table), 3), empty(len(table), dtype=np.bool_)
    _spread(floats(color), known.contiguous(), floats(place), table, _STEPS, out, reached)
    return out, reached
