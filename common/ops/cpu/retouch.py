"""The retouch in one pass over the points."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.bilinear import corners, read
from common.ops.cpu.jit import Array, Kernel, floats, share, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, store
from common.ops.retouch import RISE, STEEPNESS


@Kernel
def _retouch(colors: Array, terms: Array, place: Array, guides: Array, out: Array, parts: int) -> None:
    for part in prange(parts):
        found = np.empty(LANES, np.float32)
        begin, end = share(part, parts, len(out))
        for point in range(np.uint64(begin), np.uint64(end)):
            starts, weights = corners(terms, place[point, 0], place[point, 1])
            store(found, 0, read(terms, starts, weights, 0))
            gain, rise = np.float32(1), place[point, 2] - found[10]
            if found[9] != 0:
                gain += found[9] * np.copysign(np.log1p(np.float32(min(abs(rise), RISE) * STEEPNESS)), rise)
            for channel in range(3):
                change = found[channel] + found[3 + channel] * guides[0, point] + found[6 + channel] * guides[1, point]
                out[point, channel] = (colors[point, channel] + change) * gain


def retouch(colors: Tensor, terms: Tensor, place: Tensor, guides: Tensor) -> Tensor:
    out = empty(len(colors), 3)
    _retouch(*map(floats, (colors, terms, place, guides)), out, threads())
    return out
