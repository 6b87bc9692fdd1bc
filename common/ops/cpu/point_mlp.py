"""The per-point MLP on tiles of points that stay in the first-level cache."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, padded, share, threads
from common.ops.cpu.matmul import ROWS, add_products
from common.ops.cpu.memory import empty
from common.ops.cpu.ridge_field import ridges
from common.ops.cpu.simd import LANES, fma, load, splat, store, totals, where_positive
from common.ops.point_mlp import Layer, reference
from common.ops.voxelize import Members

_TILE = 8 * ROWS


@Kernel
def _forward(
    code: Array,
    directions: Array,
    middle: Array,
    middle_bias: Array,
    last: Array,
    parent: Array,
    order: Array,
    offset: Array,
    base: Array,
    out: Array,
    parts: int,
) -> None:
    depth, width = middle.shape
    for part in prange(parts):
        hidden, sums = np.zeros((_TILE, depth), np.float32), np.zeros((_TILE, width), np.float32)
        rows = np.arange(_TILE).astype(np.int32)
        begin, end = share(part, parts, len(order))
        for first in range(begin, end, _TILE):
            count = min(_TILE, end - first)
            for row in range(count):
                slot = np.uint64(first + row)
                voxel = np.int64(parent[np.uint64(order[slot])])
                for unit in range(0, depth, LANES):
                    bias = load(code, voxel * depth + unit)
                    store(hidden, row * depth + unit, ridges(directions, unit, depth, bias, offset, slot))
                for unit in range(0, width, LANES):
                    store(sums, row * width + unit, load(middle_bias, unit))
            add_products(sums, rows, hidden, rows, count, middle)
            for row in range(count):
                reds = greens = blues = splat(0)
                for unit in range(0, width, LANES):
                    value = load(sums, row * width + unit)
                    value = where_positive(value, value)
                    reds = fma(value, load(last, unit), reds)
                    greens = fma(value, load(last, width + unit), greens)
                    blues = fma(value, load(last, 2 * width + unit), blues)
                point, color = np.uint64(order[np.uint64(first + row)]), totals(reds, greens, blues)
                for channel in range(3):
                    out[point, channel] = color[channel] + base[np.uint64(parent[point]), channel]


def point_mlp(code: Tensor, directions: Tensor, middle: Layer, last: Layer, members: Members, base: Tensor) -> Tensor:
    if torch.is_grad_enabled():  # the backward pass needs the hidden layers that the kernel never stores
        return reference(code, directions, middle, last, members, base)
    out = empty(len(members.order), 3)
    layers = code, directions, padded(middle[0].T, LANES).T, middle[1], last[0].T
    points = members.parent, members.order, members.offset
    _forward(*(padded(tensor, LANES) for tensor in layers), *points, floats(base + last[1]), out, threads())
    return out
