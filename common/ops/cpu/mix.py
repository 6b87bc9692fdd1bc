"""A sparse map as compressed rows. Its backward is its transpose, so it differentiates to any order."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, splat, store
from common.ops.mix import SparseMap


@Kernel
def _compress(rows: Array, columns: Array, weights: Array, starts: Array, sources: Array, factors: Array) -> None:
    """Sort the entries by row, by counting. `starts` has two slots more than there are rows."""
    starts[:] = 0
    for row in rows:
        starts[np.uint32(row) + 2] += 1
    for row in range(2, len(starts)):
        starts[row] += starts[row - 1]
    for entry in range(len(rows)):
        slot = np.uint32(starts[np.uint32(rows[entry]) + 1])
        starts[np.uint32(rows[entry]) + 1] += 1
        sources[slot], factors[slot] = columns[entry], weights[entry]


@Kernel
def _multiply(starts: Array, sources: Array, factors: Array, values: Array, out: Array) -> None:
    width = values.shape[1]
    for index in prange(len(out)):
        row = np.int64(index)
        begin, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for column in range(0, width - LANES + 1, LANES):
            sums = splat(0)
            for slot in range(begin, end):
                sums = fma(splat(factors[slot]), load(values, sources[slot] * width + column), sums)
            store(out, row * width + column, sums)
        for column in range(width - width % LANES, width):
            total = np.float32(0)
            for slot in range(begin, end):
                total += factors[slot] * values[np.uint32(sources[slot]), column]
            out[row, column] = total


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, matrix: SparseMap, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed, count = matrix, transposed, matrix.shape[transposed]
        if (key := ("compressed", transposed)) not in matrix.plans:
            ends, entries = (
                (matrix.columns, matrix.rows) if transposed else (matrix.rows, matrix.columns),
                len(matrix.rows),
            )
            matrix.plans[key] = empty(count + 2, dtype=np.int32), empty(entries, dtype=np.int32), empty(entries)
            _compress(*(end.int().contiguous() for end in ends), floats(matrix.weights), *matrix.plans[key])
        out = empty(count, values.shape[1])
        _multiply(*matrix.plans[key], floats(values), out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Mix.apply(gradient, ctx.matrix, not ctx.transposed), None, None


def mix(values: Tensor, matrix: SparseMap) -> Tensor:
    return _Mix.apply(values, matrix, False)
