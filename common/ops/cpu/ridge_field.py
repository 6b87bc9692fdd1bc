"""The ridge field and its gradients, a voxel at a time. No hidden layer is ever stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from common.ops.cpu.jit import Array, Kernel, floats, helper, padded
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, prefetch, splat, store, totals, where_positive
from common.ops.voxelize import Members

_AHEAD = 12  # voxels


@helper
def ridges(planes: Array, at: int, width: int, bias: Any, offset: Array, slot: np.uint64) -> Any:
    """Return relu(bias + offset[slot] @ three rows of `width`), for the LANES columns that start at `at`."""
    value = fma(splat(offset[slot, 0]), load(planes, at), bias)
    value = fma(splat(offset[slot, 1]), load(planes, at + width), value)
    value = fma(splat(offset[slot, 2]), load(planes, at + 2 * width), value)
    return where_positive(value, value)


@Kernel
def _forward(
    planes: Array, basis: Array, order: Array, starts: Array, offset: Array, centered: Array, base: Array, out: Array
) -> None:
    width = planes.shape[2]
    for v in prange(len(planes)):
        voxel = np.int64(v)
        begin, end = np.uint64(starts[v]), np.uint64(starts[v + 1])
        for ahead in range(4 * (voxel + _AHEAD) * width, 4 * (voxel + _AHEAD + 1) * width, LANES):
            prefetch(planes, ahead)
        for ahead in range(3 * (voxel + _AHEAD) * width, 3 * (voxel + _AHEAD + 1) * width, LANES):
            prefetch(basis, ahead)
        sum_r = sum_g = sum_b = 0.0
        for slot in range(begin, end):
            prefetch(out, 3 * np.int64(order[min(slot + np.uint64(4 * _AHEAD), np.uint64(len(order) - 1))]))
            reds = greens = blues = splat(0)
            for unit in range(0, width, LANES):
                plane, at = 4 * voxel * width + unit, 3 * voxel * width + unit
                hidden = ridges(planes, plane, width, load(planes, plane + 3 * width), offset, slot)
                reds = fma(hidden, load(basis, at), reds)
                greens = fma(hidden, load(basis, at + width), greens)
                blues = fma(hidden, load(basis, at + 2 * width), blues)
            r, g, b = totals(reds, greens, blues)
            point = np.uint64(order[slot])
            out[point, 0], out[point, 1], out[point, 2] = r, g, b
            sum_r, sum_g, sum_b = sum_r + r, sum_g + g, sum_b + b
        each = centered[v] / max(end - begin, 1)
        r = np.float32(base[v, 0] - sum_r * each)
        g = np.float32(base[v, 1] - sum_g * each)
        b = np.float32(base[v, 2] - sum_b * each)
        for slot in range(begin, end):
            point = np.uint64(order[slot])
            out[point, 0] += r
            out[point, 1] += g
            out[point, 2] += b


@Kernel
def _backward(
    planes: Array,
    basis: Array,
    order: Array,
    starts: Array,
    offset: Array,
    centered: Array,
    upstream: Array,
    d_planes: Array,
    d_basis: Array,
) -> None:
    width = planes.shape[2]
    for v in prange(len(planes)):
        voxel = np.int64(v)
        begin, end = np.uint64(starts[v]), np.uint64(starts[v + 1])
        mean_r = mean_g = mean_b = np.float32(0)
        each = np.float32(centered[v] / max(end - begin, 1))
        for slot in range(begin, end):
            point = np.uint64(order[slot])
            mean_r += upstream[point, 0] * each
            mean_g += upstream[point, 1] * each
            mean_b += upstream[point, 2] * each
        for unit in range(0, width, LANES):
            plane, at = 4 * voxel * width + unit, 3 * voxel * width + unit
            reds, greens, blues = load(basis, at), load(basis, at + width), load(basis, at + 2 * width)
            d_reds = d_greens = d_blues = d_bias = d_x = d_y = d_z = splat(0)
            for slot in range(begin, end):
                point = np.uint64(order[slot])
                r, g = splat(upstream[point, 0] - mean_r), splat(upstream[point, 1] - mean_g)
                b = splat(upstream[point, 2] - mean_b)
                hidden = ridges(planes, plane, width, load(planes, plane + 3 * width), offset, slot)
                d_reds, d_greens, d_blues = fma(r, hidden, d_reds), fma(g, hidden, d_greens), fma(b, hidden, d_blues)
                d_hidden = where_positive(hidden, fma(r, reds, fma(g, greens, b * blues)))
                d_x = fma(splat(offset[slot, 0]), d_hidden, d_x)
                d_y = fma(splat(offset[slot, 1]), d_hidden, d_y)
                d_z = fma(splat(offset[slot, 2]), d_hidden, d_z)
                d_bias = d_bias + d_hidden
            for row, value in enumerate((d_reds, d_greens, d_blues)):
                store(d_basis, at + row * width, value)
            for row, value in enumerate((d_x, d_y, d_z, d_bias)):
                store(d_planes, plane + row * width, value)


class _RidgeField(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, basis: Tensor, members: Members, base: Tensor, centered: Tensor) -> Tensor:
        shared = planes, basis, members.order, members.starts, members.offset, centered
        out = empty(len(members.order), 3)
        _forward(*shared, base, out)
        ctx.save_for_backward(*shared)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        planes, basis, *_ = saved = ctx.saved_tensors
        d_planes, d_basis = empty(*planes.shape), empty(*basis.shape)
        _backward(*saved, floats(upstream), d_planes, d_basis)
        return d_planes, d_basis, None, None, None


def ridge_field(planes: Tensor, basis: Tensor, members: Members, base: Tensor, centered: Tensor) -> Tensor:
    return _RidgeField.apply(padded(planes, LANES), padded(basis, LANES), members, floats(base), centered.contiguous())
