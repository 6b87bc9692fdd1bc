"""Nearest neighbors that open the nearest buckets first, and then only those that could still hold one."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.buckets import buckets, check_sizes, spread, to_boxes, to_points
from common.ops.cpu.jit import Array, Kernel, helper, share, subroutine, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, at_most, first_lane, largest, load, minimum, splat, store

_FAR: Any = np.finfo(np.float32).max  # nearer than the padding
_ROW_BITS = 32
_NOTHING = int(np.float32(np.inf).view(np.int32)) << _ROW_BITS


@helper
def _open(points: Array, rows: Array, bucket: int, place: Any, scratch: tuple, best: Array, worst: float) -> float:
    """Merge a bucket into `best`, whose entries are a distance's bits above a row. Return the new worst distance."""
    squared, (lanes, bits) = to_points(points, bucket * LANES, place), scratch
    store(lanes, 0, squared)
    near = at_most(squared, splat(worst))
    while near:
        lane = first_lane(near)
        entry = np.int64(bits[lane]) << _ROW_BITS | rows[bucket * LANES + lane]
        for rank in range(len(best) - 1, 0, -1):  # an insertion with no branch to mispredict
            best[rank] = min(best[rank], max(best[rank - 1], entry))
        best[0] = min(best[0], entry)
        near &= near - 1
    bits[0] = best[len(best) - 1] >> _ROW_BITS
    return min(lanes[0], _FAR)


@subroutine
def _search(xyz: Array, first_row: int, wanted: Array, table: Array, squared: Array) -> None:
    rows, points, boxes = buckets(xyz)
    count, k = points.shape[1] // LANES, table.shape[1]
    gaps, lanes, best = np.empty(boxes.shape[1], np.float32), np.empty(LANES, np.float32), np.empty(k, np.int64)
    bits, scratch = squared.view(np.int32), (lanes, lanes.view(np.int32))
    for query in range(len(wanted)):
        place, least, worst, own = spread(wanted, query), splat(np.inf), _FAR, 0
        best[:] = _NOTHING
        for group in range(0, len(gaps), LANES):
            store(gaps, group, to_boxes(boxes, group, place))
            least = minimum(least, load(gaps, group))
        least = splat(-largest(splat(0) - least))
        for group in range(0, len(gaps), LANES):
            hits = at_most(load(gaps, group), least)
            if hits:
                own = group + first_lane(hits)
                break
        beside = k // (LANES // 2)  # enough that the list fills
        for bucket in range(max(own - beside, 0), min(own + beside + 1, count)):
            worst, gaps[bucket] = _open(points, rows, bucket, place, scratch, best, worst), np.inf
        for group in range(0, len(gaps), LANES):
            near = at_most(load(gaps, group), splat(worst))
            while near:
                if gaps[group + first_lane(near)] <= worst:
                    worst = _open(points, rows, group + first_lane(near), place, scratch, best, worst)
                near &= near - 1
        for rank in range(k):
            table[query, rank] = first_row + (best[rank] & 0xFFFFFFFF) if best[rank] < _NOTHING else -1
            bits[query, rank] = best[rank] >> _ROW_BITS


@Kernel
def _nearest(xyz: Array, samples: Array, wanted: Array, bounds: Array, parts: int, table: Array, out: Array) -> None:
    for part in prange(parts):
        span = share(part, parts, len(wanted))
        for b in range(len(samples) - 1):
            first, last = max(bounds[b], span[0]), min(bounds[b + 1], span[1])
            if first < last:
                known = xyz[samples[b] : samples[b + 1]]
                _search(known, samples[b], wanted[first:last], table[first:last], out[first:last])


def nearest_points(
    xyz: Tensor, samples: Tensor, wanted: Tensor, wanted_samples: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    check_sizes(samples)
    table, squared = empty(len(wanted), k, dtype=np.int32), empty(len(wanted), k)
    _nearest(xyz.contiguous(), samples, wanted.contiguous(), wanted_samples, threads(), table, squared)
    return table, squared
