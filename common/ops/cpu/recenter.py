"""Recentering in one pass, with no float64 temporary."""

from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.cpu.memory import empty
from common.ops.voxelize import Triple


@Kernel
def _subtract(xyz: Array, x: float, y: float, z: float, out: Array) -> None:
    for i in prange(len(out) // 3):
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = xyz[3 * i] - x, xyz[3 * i + 1] - y, xyz[3 * i + 2] - z


def recenter(xyz: Tensor, center: Triple) -> Tensor:
    out = empty(len(xyz), 3)
    _subtract(xyz.contiguous().view(-1), *map(float, center), out.view(-1))
    return out
