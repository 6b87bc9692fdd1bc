"""The paper's implicit head and its gradients, a block of points at a time. The hidden layers stay in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable
from triton.language import constexpr, tensor

from common.ops.cuda.launch import LEAST, block, floats, launch, precision, programs
from common.ops.point_mlp import Layer, reference
from common.ops.voxelize import Members

_POINTS, _PROGRAMS = 64, 1024
_WIDEST = 64  # hidden channels whose weights and gradients fit a program: twice the paper's


@triton.jit
def _block(first: tensor, ROWS: constexpr, COLUMNS: constexpr) -> Any:
    return first + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit(do_not_specialize=["points"])
def _mlp(
    code: tensor,
    weights: tensor,
    parent: tensor,
    order: tensor,
    offset: tensor,
    base: tensor,
    colors: tensor,
    d_code: tensor,
    d_weights: tensor,
    points: tensor,
    HIDDEN: constexpr,
    INNER: constexpr,
    AXES: constexpr,
    POINTS: constexpr,
    PRECISION: constexpr,
) -> None:
    """Write the colors; or with no base, read their gradient there and write the others.

    `weights` holds the directions, the middle layer, the last and the middle bias, with each axis of 3 padded to AXES.
    """
    in_first, in_middle = _block(0, AXES, HIDDEN), _block(AXES * HIDDEN, HIDDEN, INNER)
    in_last = _block((AXES + INNER) * HIDDEN, INNER, AXES)
    in_bias = _block((AXES + INNER) * HIDDEN + INNER * AXES, 1, INNER)
    first, middle = tl.load(weights + in_first), tl.load(weights + in_middle)
    last, bias = tl.load(weights + in_last), tl.load(weights + in_bias)
    d_first, d_middle = tl.zeros_like(first), tl.zeros_like(middle)
    d_last, d_bias = tl.zeros_like(last), tl.zeros_like(bias)
    axis = tl.arange(0, AXES)[None, :]
    for start in range(tl.program_id(0) * POINTS, points, tl.num_programs(0) * POINTS):
        slot = (start + tl.arange(0, POINTS)).to(tl.int64)[:, None]
        point = tl.load(order + slot, slot < points, 0).to(tl.int64)
        voxel, real = tl.load(parent + point).to(tl.int64), (slot < points) & (axis < 3)
        place, in_code = tl.load(offset + 3 * slot + axis, real, 0.0), _block(voxel * HIDDEN, 1, HIDDEN)
        hidden = tl.dot(place, first, tl.load(code + in_code), input_precision=PRECISION)
        hidden = tl.where(hidden < 0, 0.0, hidden)
        inner = tl.dot(hidden, middle, input_precision=PRECISION) + bias
        inner = tl.where(inner < 0, 0.0, inner)
        if base is not None:
            found = tl.dot(inner, last, tl.load(base + 3 * voxel + axis, real, 0.0), input_precision=PRECISION)
            tl.store(colors + 3 * point + axis, found, real)
        else:
            upstream = tl.load(colors + 3 * point + axis, real, 0.0)
            d_inner = tl.where(inner > 0, tl.dot(upstream, tl.trans(last), input_precision=PRECISION), 0.0)
            d_hidden = tl.where(hidden > 0, tl.dot(d_inner, tl.trans(middle), input_precision=PRECISION), 0.0)
            d_last = tl.dot(tl.trans(inner), upstream, d_last, input_precision=PRECISION)
            d_middle = tl.dot(tl.trans(hidden), d_inner, d_middle, input_precision=PRECISION)
            d_first = tl.dot(tl.trans(place), d_hidden, d_first, input_precision=PRECISION)
            d_bias += tl.sum(d_inner, 0, keep_dims=True)
            tl.atomic_add(d_code + in_code, d_hidden, slot < points, sem="relaxed")
    if base is None:
        own = d_weights + tl.program_id(0) * ((AXES + INNER) * HIDDEN + INNER * AXES + INNER)
        tl.store(own + in_first, d_first)
        tl.store(own + in_middle, d_middle)
        tl.store(own + in_last, d_last)
        tl.store(own + in_bias, d_bias)


class _PointMLP(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, code: Tensor, weights: Tensor, base: Tensor, shift: Tensor, members: Members, inner: int
    ) -> Tensor:
        ctx.save_for_backward(code, weights)
        points = len(members.order)
        ctx.grid, ctx.members = (min(programs(points, _POINTS), _PROGRAMS),), (*members[:2], *floats(members.offset))
        ctx.sizes = {"HIDDEN": code.shape[1], "INNER": inner, "AXES": LEAST, "POINTS": _POINTS, "points": points}
        ctx.sizes |= {"PRECISION": precision(), "num_stages": 1}
        out = code.new_empty(points, 3)
        launch(_mlp, ctx.grid, code, weights, *ctx.members, base + shift, out, None, None, **ctx.sizes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        code, weights = ctx.saved_tensors
        d_code, shares = torch.zeros_like(code), weights.new_empty(*ctx.grid, len(weights))
        launch(_mlp, ctx.grid, code, weights, *ctx.members, None, *floats(upstream), d_code, shares, **ctx.sizes)
        return d_code, shares.sum(0), None, upstream.sum(0), None, None


def _padded(matrix: Tensor, rows: int, columns: int) -> Tensor:
    return torch.nn.functional.pad(matrix, (0, columns - matrix.shape[1], 0, rows - len(matrix)))


def point_mlp(code: Tensor, directions: Tensor, middle: Layer, last: Layer, members: Members, base: Tensor) -> Tensor:
    hidden, inner = map(block, middle[0].shape)
    if max(hidden, inner) > _WIDEST:
        return reference(code, directions, middle, last, members, base)
    layers = (
        (directions, LEAST, hidden),
        (middle[0], hidden, inner),
        (last[0], inner, LEAST),
        (middle[1][None], 1, inner),
    )
    weights = torch.cat([_padded(*layer).flatten() for layer in layers])
    return _PointMLP.apply(*floats(_padded(code, len(code), hidden), weights, base, last[1]), members, inner)
