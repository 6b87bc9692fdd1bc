"""Each voxel's count, centroid and covariance in one pass over its points."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.cpu.memory import empty
from common.ops.voxel_moments import MOMENTS
from common.ops.voxelize import Members


@Kernel
def _moments(offset: Array, starts: Array, out: Array) -> None:
    for voxel in prange(len(out)):
        begin, end = np.uint64(starts[voxel]), np.uint64(starts[voxel + 1])
        sx = sy = sz = xx = yy = zz = xy = yz = zx = 0.0
        for slot in range(begin, end):
            x, y, z = np.float64(offset[slot, 0]), np.float64(offset[slot, 1]), np.float64(offset[slot, 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, yz, zx = xy + x * y, yz + y * z, zx + z * x
        each = 1 / (end - begin) if end > begin else 0.0
        sx, sy, sz = sx * each, sy * each, sz * each
        out[voxel, 0], out[voxel, 1], out[voxel, 2], out[voxel, 3] = np.sqrt(each), sx, sy, sz
        out[voxel, 4], out[voxel, 5], out[voxel, 6] = xx * each - sx * sx, yy * each - sy * sy, zz * each - sz * sz
        out[voxel, 7], out[voxel, 8], out[voxel, 9] = xy * each - sx * sy, yz * each - sy * sz, zx * each - sz * sx


def voxel_moments(members: Members) -> Tensor:
    out = empty(len(members.starts) - 1, MOMENTS)
    _moments(members.offset, members.starts, out)
    return out
