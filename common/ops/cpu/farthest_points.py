"""Farthest-point sampling that visits only the buckets which a pick can bring nearer."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.buckets import buckets, check_sizes, spread, to_boxes, to_points
from common.ops.cpu.jit import Array, Kernel, subroutine
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, at_most, first_lane, largest, load, maximum, minimum, splat, store


@subroutine
def _sample(xyz: Array, first_row: int, out: Array) -> None:
    rows, points, boxes = buckets(xyz)
    distance, tops = np.full(points.shape[1], -1, np.float32), np.full(boxes.shape[1], -1, np.float32)
    distance[: len(rows)], tops[: points.shape[1] // LANES] = np.inf, np.inf
    pick = np.argmin(rows)
    for index in range(len(out)):
        out[index], distance[pick] = first_row + rows[pick], -1
        place, top = spread(xyz, rows[pick]), splat(-1)
        for group in range(0, len(tops), LANES):
            near = at_most(to_boxes(boxes, group, place), load(tops, group))
            while near:
                bucket = group + first_lane(near)
                nearer = minimum(load(distance, bucket * LANES), to_points(points, bucket * LANES, place))
                store(distance, bucket * LANES, nearer)
                tops[bucket] = largest(nearer)
                near &= near - 1
            top = maximum(top, load(tops, group))
        top, lowest = splat(max(largest(top), np.float32(0))), len(rows)
        for group in range(0, len(tops), LANES):
            tied = at_most(top, load(tops, group))
            while tied:
                start = (group + first_lane(tied)) * LANES
                lanes = at_most(top, load(distance, start))
                while lanes:
                    if rows[start + first_lane(lanes)] < lowest:
                        pick = start + first_lane(lanes)
                        lowest = rows[pick]
                    lanes &= lanes - 1
                tied &= tied - 1


@Kernel
def _samples(xyz: Array, samples: Array, picks: Array, out: Array) -> None:
    for index in prange(len(samples) - 1):
        b = np.int64(index)
        if picks[b] < picks[b + 1]:
            _sample(xyz[samples[b] : samples[b + 1]], samples[b], out[picks[b] : picks[b + 1]])


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    check_sizes(samples)
    out = empty(count, dtype=np.int64)
    _samples(xyz.contiguous(), samples, picks, out)
    return out
