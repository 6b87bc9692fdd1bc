"""Ball query as a scan in index order, a vector of points at a time, that stops when the ball is full."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.buckets import columns, spread, to_points
from common.ops.cpu.jit import Array, Kernel, helper, share, subroutine, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, at_most, first_lane, splat


@helper
def _fill(points: Array, first_row: int, centers: Array, center: int, limit: float, table: Array) -> None:
    place, found, k = spread(centers, center), 0, table.shape[1]
    for start in range(0, points.shape[1], LANES):
        inside = at_most(to_points(points, start, place), splat(limit))
        while inside:
            table[center, found] = first_row + start + first_lane(inside)
            found += 1
            if found == k:
                return
            inside &= inside - 1
    for slot in range(found, k):
        table[center, slot] = -1


@subroutine
def _part(xyz: Array, samples: Array, centers: Array, bounds: Array, span: tuple, limit: float, table: Array) -> None:
    for b in range(len(samples) - 1):
        first, last = max(bounds[b], span[0]), min(bounds[b + 1], span[1])
        if first < last:
            points = columns(xyz, np.arange(samples[b], samples[b + 1]))
            for center in range(first, last):
                _fill(points, samples[b], centers, center, limit, table)


@Kernel
def _query(xyz: Array, samples: Array, centers: Array, bounds: Array, limit: float, parts: int, table: Array) -> None:
    for part in prange(parts):
        _part(xyz, samples, centers, bounds, share(part, parts, len(centers)), limit, table)


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    table, limit = empty(len(centers), k, dtype=np.int32), np.nextafter(np.float32(radius**2), np.float32(-1))
    _query(xyz.contiguous(), samples, centers.contiguous(), center_samples, limit, threads(), table)
    return table
