"""Sparse convolution and its gradients, as an implicit GEMM: a tile gathers its rows straight into the product.

Many voxels are sorted by which neighbors they have, so a tile can skip the offsets that none of its voxels has.
"""

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable
from triton.language import constexpr, tensor

from common.ops.conv import finish
from common.ops.cuda.launch import block, launch, precision, programs
from common.ops.neighbor_table import Voxels

ROWS = 64  # voxels in a tile
_WORTH_SORTING = 2_000_000  # entries of the neighbor table
_PROGRAMS = 1024  # about how many share the weights' gradient


class _Tiles(NamedTuple):
    """V voxels in T tiles, for K offsets. All are int32."""

    table: Tensor  # (V, K): each voxel's neighbors, or -1; the center's column has the voxels themselves
    offsets: Tensor | None = None  # (T, K): first those that the tile uses; None if it takes them all
    counts: Tensor | None = None  # (T,): how many it uses


def _tiles(voxels: Voxels, stencil: int) -> _Tiles:
    table = voxels.neighbors(stencil).contiguous()
    if table.numel() < _WORTH_SORTING:
        return _Tiles(table)
    masks = ((table >= 0).int() << torch.arange(stencil, dtype=torch.int32, device=table.device)).sum(1)
    table = table[masks.argsort(stable=True)]
    used = torch.nn.functional.pad(table >= 0, (0, 0, 0, -len(table) % ROWS)).view(-1, ROWS, stencil).any(1).int()
    return _Tiles(table, used.argsort(dim=1, descending=True, stable=True).int(), used.sum(1).int())


@triton.jit
def _rows(table: tensor, k: tensor, tile: tensor, voxels: tensor, K: constexpr, ROWS: constexpr) -> Any:
    """Return the voxels at a tile's offset k. A linear layer has no table."""
    slots = (tile * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    rows = tl.where(slots < voxels, slots, -1) if table is None else tl.load(table + slots * K + k, slots < voxels, -1)
    return rows.to(tl.int64)


@triton.jit
def _gather(values: tensor, rows: tensor, signal: tensor, signals: tensor, columns: tensor, width: tensor) -> Any:
    at = (rows * signals + signal)[:, None] * width + columns[None, :]
    return tl.load(values + at, (rows >= 0)[:, None] & (columns < width)[None, :], 0.0)


@triton.jit(do_not_specialize=["voxels"])
def _forward(
    x: tensor,
    table: tensor,
    offsets: tensor,
    counts: tensor,
    weight: tensor,
    bias: tensor,
    gate: tensor,
    skip: tensor,
    out: tensor,
    voxels: tensor,
    bound: tensor,
    K: constexpr,
    SIGNALS: constexpr,
    INPUTS: constexpr,
    OUTPUTS: constexpr,
    GATES: constexpr,
    RELU: constexpr,
    PRECISION: constexpr,
    ROWS: constexpr,
    DEPTH: constexpr,
    WIDTH: constexpr,
) -> None:
    tile, signal = tl.program_id(0), tl.program_id(2)
    columns = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    sums = tl.zeros((ROWS, WIDTH), tl.float32)
    parts: constexpr = (INPUTS + DEPTH - 1) // DEPTH
    steps = parts * K if counts is None else parts * tl.load(counts + tile)
    for step in range(steps):
        k = step // parts if offsets is None else tl.load(offsets + tile * K + step // parts)
        depths = step % parts * DEPTH + tl.arange(0, DEPTH)
        values = _gather(x, _rows(table, k, tile, voxels, K, ROWS), signal, SIGNALS, depths, INPUTS)
        weights = _gather(weight, tl.where(depths < INPUTS, k * INPUTS + depths, -1), 0, 1, columns, OUTPUTS)
        sums = tl.dot(values, weights, sums, input_precision=PRECISION)
    own = _rows(table, K // 2, tile, voxels, K, ROWS)
    if bias is not None:
        sums += tl.load(bias + columns, columns < OUTPUTS, 0.0)[None, :]
    if bound is not None:
        sums = tl.clamp(sums, -bound, bound, propagate_nan=tl.PropagateNan.ALL)
    if gate is not None:
        sums *= _gather(gate, own, 0, 1, columns % GATES, GATES)
    if skip is not None:
        sums += _gather(skip, own, signal, SIGNALS, columns, OUTPUTS)
    if RELU:
        sums = tl.where(sums < 0, 0.0, sums)
    at = (own * SIGNALS + signal)[:, None] * OUTPUTS + columns[None, :]
    tl.store(out + at, sums, (own >= 0)[:, None] & (columns < OUTPUTS)[None, :])


@triton.jit(do_not_specialize=["voxels"])
def _weight_gradient(
    x: tensor,
    table: tensor,
    upstream: tensor,
    shares: tensor,
    voxels: tensor,
    K: constexpr,
    SIGNALS: constexpr,
    INPUTS: constexpr,
    OUTPUTS: constexpr,
    PRECISION: constexpr,
    ROWS: constexpr,
    DEPTH: constexpr,
    WIDTH: constexpr,
) -> None:
    """Sum one share of the tiles for one offset. With no atomics, every run gives the same bits."""
    share, k = tl.program_id(0), tl.program_id(1)
    parts: constexpr = (INPUTS + DEPTH - 1) // DEPTH
    depths = tl.program_id(2) % parts * DEPTH + tl.arange(0, DEPTH)
    columns = tl.program_id(2) // parts * WIDTH + tl.arange(0, WIDTH)
    sums = tl.zeros((DEPTH, WIDTH), tl.float32)
    for tile in range(share, tl.cdiv(voxels, ROWS), tl.num_programs(0)):
        sources = _rows(table, k, tile, voxels, K, ROWS)
        if tl.max(sources) >= 0:
            own = _rows(table, K // 2, tile, voxels, K, ROWS)
            for signal in range(SIGNALS):
                values = _gather(x, sources, signal, SIGNALS, depths, INPUTS)
                slopes = _gather(upstream, own, signal, SIGNALS, columns, OUTPUTS)
                sums = tl.dot(tl.trans(values), slopes, sums, input_precision=PRECISION)
    at = ((share * K + k) * INPUTS + depths)[:, None] * OUTPUTS + columns[None, :]
    tl.store(shares + at, sums, (depths < INPUTS)[:, None] & (columns < OUTPUTS)[None, :])


def _sizes(x: Tensor, weight: Tensor) -> dict[str, Any]:
    sizes: dict[str, Any] = dict(zip(("K", "INPUTS", "OUTPUTS"), weight.shape, strict=True))
    sizes |= {"DEPTH": block(weight.shape[1], 128 // x.itemsize), "WIDTH": block(weight.shape[2], 64), "ROWS": ROWS}
    sizes |= {"SIGNALS": x.shape[1] if x.ndim == 3 else 1, "PRECISION": precision()}
    return sizes | {"voxels": len(x)}


def _convolve(
    x: Tensor,
    tiles: _Tiles | None,
    weight: Tensor,
    bias: Tensor | None = None,
    bound: float = math.inf,
    gate: Tensor | None = None,
    skip: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    sizes, out = _sizes(x, weight), x.new_empty(*x.shape[:-1], weight.shape[2])
    grid = programs(len(x), ROWS), programs(weight.shape[2], sizes["WIDTH"]), sizes["SIGNALS"]
    operands = (one if one is None else one.contiguous() for one in (weight, bias, gate, skip))
    sizes |= {"bound": float(bound) if bound < math.inf else None, "GATES": 1 if gate is None else gate.shape[1]}
    launch(_forward, grid, x, *(tiles or [None] * 3), *operands, out, RELU=relu, **sizes)
    return out


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, tiles: _Tiles | None, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.tiles = tiles
        return _convolve(x, tiles, weight.to(x.dtype))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), tiles, upstream = ctx.saved_tensors, ctx.tiles, upstream.contiguous()
        sizes = _sizes(x, weight)
        parts = programs(weight.shape[1], sizes["DEPTH"]) * programs(weight.shape[2], sizes["WIDTH"])
        grid = min(programs(len(x), ROWS), programs(_PROGRAMS, len(weight) * parts)), len(weight), parts
        shares = x.new_empty(grid[0], *weight.shape, dtype=torch.float32)
        launch(_weight_gradient, grid, x, tiles and tiles.table, upstream, shares, **sizes)
        # Offset K - 1 - k undoes offset k, so the same tiles serve the transposed convolution.
        d_x = _convolve(upstream, tiles, weight.flip(0).mT.to(x.dtype)) if ctx.needs_input_grad[0] else None
        return d_x, None, shares.sum(0)


def conv(
    x: Tensor,
    voxels: Voxels | None,
    weight: Tensor,
    bias: Tensor | None,
    bound: float,
    gate: Tensor | None,
    skip: Tensor | None,
    relu: bool,
) -> Tensor:
    # The interpreter is wrong in bfloat16, so only a GPU follows autocast.
    dtype = torch.get_autocast_dtype("cuda") if x.is_cuda and torch.is_autocast_enabled("cuda") else weight.dtype
    x, tiles = x.to(dtype).contiguous(), voxels.plan(_tiles, len(weight)) if voxels else None
    if not torch.is_grad_enabled():
        return _convolve(x, tiles, weight.to(dtype), bias, bound, gate, skip, relu)
    sums = _Sums.apply(x, tiles, weight)
    return finish(sums if bias is None else sums + bias, bound, gate, skip, relu)
