"""The products are never stored, and only each channel's winning row takes part in any derivative.

With the winners fixed, the result is the derivative in g of T = sum of x[winner[m, c], i] * w[c, i] * g[m, c].
T is linear in each of x, w and g, so its three derivatives are also one another's.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, helper, padded, share, subroutine, threads
from common.ops.cpu.matmul import ROWS, add_products
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, maximum, splat, store, totals, where_positive

_TILE = 8 * ROWS
_PARTS = 4  # of the weights' sum: fixed, so that the thread count cannot change its rounding


@subroutine
def _win(x: Array, weight: Array, starts: Array, span: tuple, out: Array, winners: Array) -> None:
    width, group = weight.shape[1], span[0]
    sums, targets, sources = np.empty((_TILE, width), np.float32), np.arange(_TILE), np.empty(_TILE, np.int64)
    ranks = np.zeros(width, np.float32)  # within the group
    out[span[0] : span[1]] = -np.inf
    for first in range(starts[span[0]], starts[span[1]], _TILE):
        last = min(first + _TILE, starts[span[1]])
        for slot in range(_TILE):
            sources[slot] = min(first + slot, last - 1)
        sums[:] = 0
        add_products(sums, targets, x, sources, last - first, weight)
        while group < span[1] and starts[group] < last:
            for column in range(0, width, LANES):
                top, rank = load(out, group * width + column), load(ranks, column)
                for row in range(max(starts[group], first), min(starts[group + 1], last)):
                    value = load(sums, (row - first) * width + column)
                    rank = maximum(rank, where_positive(value - top, splat(row - starts[group])))
                    top = maximum(top, value)
                store(out, group * width + column, top)
                store(ranks, column, rank)
            if starts[group + 1] > last:
                break
            for column in range(width):
                winners[group, column], ranks[column] = starts[group] + np.int32(ranks[column]), 0
            group += 1


@Kernel
def _forward(x: Array, weight: Array, starts: Array, parts: int, out: Array, winners: Array) -> None:
    for part in prange(parts):
        _win(x, weight, starts, share(part, parts, len(out)), out, winners)


@helper
def _add_row(sums: Array, target: int, factor: float, rows: Array, source: int) -> None:
    depth = rows.shape[1]
    for at in range(0, depth, LANES):
        term = fma(splat(factor), load(rows, source * depth + at), load(sums, target * depth + at))
        store(sums, target * depth + at, term)


@Kernel
def _by_x(winners: Array, starts: Array, w: Array, g: Array, x: Array) -> None:
    for index in prange(len(g)):
        group = np.int64(index)
        for at in range(starts[group] * x.shape[1], starts[group + 1] * x.shape[1], LANES):
            store(x, at, splat(0))
        for channel in range(len(w)):
            _add_row(x, winners[group, channel], g[group, channel], w, channel)


@Kernel
def _by_w(winners: Array, x: Array, g: Array, w: Array) -> None:
    for part in prange(len(w)):
        first, last = share(part, len(w), len(g))
        sums = w[part]
        for group in range(first, last):
            for channel in range(g.shape[1]):
                _add_row(sums, channel, g[group, channel], x, winners[group, channel])


@Kernel
def _by_g(winners: Array, x: Array, w: Array, g: Array) -> None:
    depth = x.shape[1]
    for group in prange(len(g)):
        for channel in range(len(w)):
            sums = splat(0)
            for at in range(0, depth, LANES):
                sums = fma(load(x, winners[group, channel] * depth + at), load(w, channel * depth + at), sums)
            g[group, channel] = totals(sums, sums, sums)[0]


class _Derivative(torch.autograd.Function):
    """T's derivative in whichever of x, w and g is None. `known` is that, if it has been worked out."""

    @staticmethod
    def forward(ctx: Any, x: Any, w: Any, g: Any, winners: Tensor, starts: Tensor, known: list[Tensor]) -> Tensor:
        ctx.save_for_backward(x, w, g)
        ctx.groups = winners, starts
        if known:
            return known.pop()
        if x is None:
            _by_x(winners, starts, floats(w), floats(g), out := empty(int(starts[-1]), w.shape[1]))
            return out
        if w is None:
            _by_w(winners, floats(x), floats(g), out := empty(_PARTS, g.shape[1], x.shape[1]).zero_())
            return out.sum(0)
        _by_g(winners, floats(x), floats(w), out := empty(len(winners), len(w)))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        operands = [gradient if operand is None else operand for operand in ctx.saved_tensors]
        return tuple(
            _Derivative.apply(*operands[:index], None, *operands[index + 1 :], *ctx.groups, []) if needed else None
            for index, needed in enumerate(ctx.needs_input_grad)
        )


def max_linear(x: Tensor, weight: Tensor, starts: Tensor) -> Tensor:
    channels, starts = weight.shape[1], starts.long()
    x, w = padded(x, LANES), padded(padded(weight, LANES).T, LANES)
    out, winners = empty(len(starts) - 1, len(w)), empty(len(starts) - 1, len(w), dtype=np.int32)
    _forward(x, floats(w.T), starts, threads(), out, winners)
    return _Derivative.apply(x, w, None, winners, starts, [out])[:, :channels]
