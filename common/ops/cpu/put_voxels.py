"""Scatter a tile's colors, with no list of the points that count."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.voxelize import Members


@Kernel
def _put(out: Array, colors: Array, points: Array, parent: Array, kept: Array) -> None:
    for i in prange(len(points)):
        if kept[np.uint64(parent[i])]:
            point = np.uint64(points[i])
            out[point, 0], out[point, 1], out[point, 2] = colors[i, 0], colors[i, 1], colors[i, 2]


def put_voxels(out: Tensor, colors: Tensor, points: Tensor, members: Members, kept: Tensor) -> None:
    _put(out, colors.contiguous(), points, members.parent, kept)
