"""Sparse convolution and its gradients, a tile of output voxels at a time.

Kernels see x as (V * signals, C_in): a voxel's signals are consecutive rows.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from common.ops.conv import finish
from common.ops.cpu.jit import Array, Kernel, floats, helper, padded, share, threads
from common.ops.cpu.matmul import OUTER_ROWS, ROWS, WIDE, add_outer_products, add_products
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, load, prefetch, splat, store, where_positive
from common.ops.cpu.stencil import UNROLL, convolve_block
from common.ops.neighbor_table import Voxels

TILE = 192  # output voxels whose sums stay in the nearest caches while every offset adds to them
# With this many offsets, a tile's voxels are sorted by which neighbors they have, and a block skips the others.
# With more, there are too many patterns, so each offset first lists the pairs that exist.
_FACES = 7
_AHEAD = 48  # how many voxels early a linear layer fetches a row
_POINTWISE = torch.empty(0, 1, dtype=torch.int32)
_ABSENT = torch.empty(0, 0)


@helper
def _list_pairs(table: Array, k: int, first: int, voxels: int, signals: int, sources: Array, targets: Array) -> int:
    """List one offset's input rows, and output rows within the tile; pad with writes to a spare row."""
    if k == table.shape[1] // 2:
        count = voxels * signals
        for row in range(count):
            sources[np.uint64(row)], targets[np.uint64(row)] = first * signals + row, row
    else:
        count = 0
        for voxel in range(voxels):
            source = table[np.uint64(first + voxel), np.uint64(k)]
            sources[np.uint64(count)], targets[np.uint64(count)] = source * signals, voxel * signals
            count += source >= 0
        for signal in range(1, signals):
            for pair in range(count):
                at, old = np.uint64(signal * count + pair), np.uint64(pair)
                sources[at], targets[at] = sources[old] + signal, targets[old] + signal
        count *= signals
    for spare in range(ROWS):
        sources[np.uint64(count + spare)], targets[np.uint64(count + spare)] = first * signals, TILE * signals
    return count


@helper
def _sort_by_neighbors(table: Array, first: int, voxels: int, keys: Array, counts: Array, order: Array) -> None:
    for key in range(len(counts)):
        counts[key] = 0
    for at in range(voxels):
        row, key = table[np.uint64(first + at)], 0
        for k in (0, 1, 2, 4, 5, 6):  # a Gray code: patterns that sort together differ in one neighbor
            key = 2 * key + (key & 1 ^ (row[k] < 0))
        keys[np.uint64(at)] = key
        counts[np.uint64(key + 1)] += 1
    for key in range(1, len(counts)):
        counts[key] += counts[key - 1]
    for at in range(voxels):
        order[counts[keys[np.uint64(at)]]] = first + at
        counts[keys[np.uint64(at)]] += 1


@helper
def _fetch(x: Array, table: Array, gate: Array, skip: Array, out: Array, first: int, voxels: int) -> None:
    """Ask for a later block's rows, and those of its neighbors along x, which lie far off in memory."""
    read, written = x.shape[1] * x.shape[2], out.shape[1] * out.shape[2]
    for at in range(first * written, (first + voxels) * written, LANES):
        prefetch(out, at)
        if len(skip) and not len(table):  # a spatial layer skips from its own input, which is fetched anyway
            prefetch(skip, at)
    for at in range(first * gate.shape[1], (first + voxels) * gate.shape[1], LANES):
        prefetch(gate, at)
    center = table.shape[1] // 2
    for voxel in range(first, min(first + voxels, len(table))):
        before, after = table[np.uint64(voxel), center - 1] * read, table[np.uint64(voxel), center + 1] * read
        for at in range(0, read, LANES):
            prefetch(x, max(before, 0) + at)
            prefetch(x, max(after, 0) + at)


@Kernel
def _forward(
    x: Array,
    table: Array,
    weight: Array,
    bias: Array,
    bound: float,
    gate: Array,
    skip: Array,
    relu: bool,
    out: Array,
    scratch: Array,
) -> None:
    (total, signals, width), parts, center = out.shape, len(scratch), len(weight) // 2
    paired = width - width % (2 * LANES) if WIDE else 0
    for part in prange(parts):
        sums, zeros = scratch[part], np.zeros(signals * x.shape[2], np.float32)
        sources, targets = np.empty(len(sums) + ROWS, np.int32), np.empty(len(sums) + ROWS, np.int32)
        order, keys, counts = np.empty(TILE + ROWS, np.int32), np.empty(TILE, np.uint8), np.empty(65, np.uint32)
        arrays = (
            x,
            table,
            weight[center : center + 1] if len(sums) else weight,
            bias,
            gate,
            skip,
            out,
            zeros,
            sums,
            order,
        )
        begin, end = share(part, parts, total)
        for first in range(begin, end, TILE):
            voxels = min(TILE, end - first)
            if len(weight) == _FACES:
                _sort_by_neighbors(table, first, voxels, keys, counts, order)
            else:
                for at in range(voxels):
                    order[at] = first + at
            for at in range(voxels, voxels + ROWS):  # a short last block stores its last voxel again
                order[at] = order[voxels - 1]
            if len(sums):
                for at in range(0, sums.size, LANES):
                    store(sums, at, splat(0))
                for k in range(len(weight)):
                    if k != center:
                        count = _list_pairs(table, k, first, voxels, signals, sources, targets)
                        add_products(sums, targets, x, sources, count, weight[k])
            for at in range(0, voxels, ROWS // signals):
                later = first + at + (TILE if len(table) else _AHEAD)
                _fetch(x, table, gate, skip, out, later, ROWS // signals)
                for column in range(0, paired, 2 * LANES):
                    if signals == 1:
                        convolve_block(arrays, bound, relu, (at, column, later), 1, 2)
                    else:
                        convolve_block(arrays, bound, relu, (at, column, later), 3, 2)
                for column in range(paired, width, LANES):
                    if signals == 1:
                        convolve_block(arrays, bound, relu, (at, column, later), 1, 1)
                    else:
                        convolve_block(arrays, bound, relu, (at, column, later), 3, 1)


@Kernel
def _backward(
    x: Array, table: Array, out: Array, upstream: Array, relu: bool, masked: Array, d_weight: Array, d_bias: Array
) -> None:
    """Write the gradient before the ReLU to `masked`, and each thread's share of the parameters' gradients."""
    (total, signals, width), parts = out.shape, len(d_weight)
    for part in prange(parts):
        sources, targets = np.empty(TILE * signals + ROWS, np.int32), np.empty(TILE * signals + ROWS, np.int32)
        begin, end = share(part, parts, total)
        for first in range(begin, end, TILE):
            voxels = min(TILE, end - first)
            for column in range(0, width, LANES):
                summed = splat(0)
                for row in range(first * signals, (first + voxels) * signals):
                    at = row * width + column
                    value = load(upstream, at)
                    if relu:
                        value = where_positive(load(out, at), value)
                        store(masked, at, value)
                    summed = summed + value
                store(d_bias, part * width + column, load(d_bias, part * width + column) + summed)
            for k in range(table.shape[1]):
                count = _list_pairs(table, k, first, voxels, signals, sources, targets)
                add_outer_products(d_weight[part, k], x, sources, masked[first:], targets, count)


def _convolve(
    x: Tensor, table: Tensor, weight: Tensor, bias: Tensor, bound: float, gate: Tensor, skip: Tensor, relu: bool
) -> Tensor:
    voxels, signals, width = *x.shape[:2], len(bias)
    out = empty(voxels, signals, width)
    scratch = empty(threads(), TILE * signals + 1 if len(weight) > _FACES else 0, width)
    if x.shape[2] % UNROLL:
        x, weight = padded(x, UNROLL), floats(padded(weight.mT, UNROLL).mT)
    _forward(x, table, weight, bias, float(bound), gate, skip, relu, out, scratch)
    return out


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, weight: Tensor, bias: Tensor, skip: Tensor, relu: bool) -> Tensor:
        out = _convolve(x, table, weight, bias, math.inf, _ABSENT, skip, relu)
        ctx.save_for_backward(x, table, weight, out)
        ctx.relu = relu
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, table, weight, out = ctx.saved_tensors
        offsets, depth, width = weight.shape
        upstream, x = floats(upstream), padded(x, OUTER_ROWS)
        masked = empty(*out.shape) if ctx.relu else upstream
        d_weight, d_bias = torch.zeros(threads(), offsets, x.shape[2], width), torch.zeros(threads(), width)
        _backward(x, table, out, upstream, ctx.relu, masked, d_weight, d_bias)
        d_x = None
        if ctx.needs_input_grad[0]:
            # Offset K - 1 - k undoes offset k, so the same table serves the transposed convolution.
            mirrored = padded(weight.flip(0).transpose(1, 2), LANES)
            d_x = _convolve(masked, table, mirrored, torch.zeros(mirrored.shape[2]), math.inf, _ABSENT, _ABSENT, False)
            d_x = d_x[..., :depth]
        d_skip = masked.flatten(1) if ctx.needs_input_grad[4] else None
        return d_x, None, d_weight.sum(0)[:, :depth], d_bias.sum(0), d_skip, None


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
    training, width = torch.is_grad_enabled(), weight.shape[2]
    if training and (gate is not None or bound < math.inf):  # their gradients need the sums, which are never stored
        return finish(conv(x, voxels, weight, bias, math.inf, None, None, False), bound, gate, skip, relu)
    operands = (
        floats(x if x.ndim == 3 else x.unsqueeze(1)),
        voxels.neighbors(len(weight)).contiguous() if voxels else _POINTWISE,
        padded(weight, LANES),
        padded(torch.zeros(width) if bias is None else bias, LANES),
    )
    skip = _ABSENT if skip is None else padded(skip, LANES).flatten(1)
    if training:
        out = _Conv.apply(*operands, skip, relu)
    else:
        gate = _ABSENT if gate is None else padded(gate, 1 if gate.shape[1] == 1 else LANES)
        out = _convolve(*operands, bound, gate, skip, relu)
    out = out if out.shape[2] == width else out[..., :width]
    return out if x.ndim == 3 else out.squeeze(1)
