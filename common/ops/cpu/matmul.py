"""Matrix products over lists of rows, blocked so that the sums stay in registers."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from common.ops.cpu.jit import Array, helper, intrinsic
from common.ops.cpu.simd import LANES, emit_data, emit_fma, emit_load, emit_splat, emit_store

_features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
WIDE = "+avx512f" in (codegen.get_host_cpu_features() if _features is None else _features)
# AVX-512's registers hold 24 vectors of sums beside the operands; AVX2's and NEON's hold 6.
ROWS = 12 if WIDE else 6
OUTER_ROWS = 8 if WIDE else 4
_INDEX = ir.IntType(64)


def _emit_block(
    builder: Any, sums: Any, targets: list[Any], vectors: int, steps: Any, operands: Callable[[Any], Any]
) -> None:
    """Emit: for each step, add scalar[row] * row of vectors to the row of `sums` that starts at targets[row]."""
    places = [[builder.add(target, _INDEX(v * LANES)) for v in range(vectors)] for target in targets]
    held = [[cgutils.alloca_once_value(builder, emit_load(builder, sums, at)) for at in row] for row in places]
    with cgutils.for_range(builder, steps) as loop:
        scalars, shared = operands(loop.index)
        columns = [emit_load(builder, shared, _INDEX(v * LANES)) for v in range(vectors)]
        for pointer, row in zip(scalars, held, strict=True):
            scalar = emit_splat(builder, builder.load(pointer))
            for column, slot in zip(columns, row, strict=True):
                builder.store(emit_fma(builder, scalar, column, builder.load(slot)), slot)
    for row_places, row in zip(places, held, strict=True):
        for at, slot in zip(row_places, row, strict=True):
            emit_store(builder, sums, at, builder.load(slot))


def _unpack(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        emit_data(context, builder, kind, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


@intrinsic(prefer_literal=True)
def _product_block(
    _: Any, sums: Any, targets: Any, x: Any, sources: Any, weight: Any, shape: Any, at: Any, vectors: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, targets, x, sources, weight, shape, at, _ = _unpack(context, builder, signature, values)
        depth, width = cgutils.unpack_tuple(builder, shape)
        first, column = cgutils.unpack_tuple(builder, at)

        def listed(indices: Any, stride: Any) -> list[Any]:
            slots = (builder.gep(indices, [builder.add(first, _INDEX(row))]) for row in range(ROWS))
            return [builder.mul(builder.sext(builder.load(slot), _INDEX), stride) for slot in slots]

        inputs = [builder.gep(x, [start]) for start in listed(sources, depth)]

        def operands(step: Any) -> Any:
            shared = builder.gep(weight, [builder.add(builder.mul(step, width), column)])
            return [builder.gep(row, [step]) for row in inputs], shared

        outputs = [builder.add(start, column) for start in listed(targets, width)]
        _emit_block(builder, sums, outputs, vectors.literal_value, depth, operands)

    return types.void(sums, targets, x, sources, weight, shape, at, vectors), emit


@intrinsic(prefer_literal=True)
def _outer_block(
    _: Any, sums: Any, x: Any, sources: Any, y: Any, targets: Any, shape: Any, at: Any, vectors: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, x, sources, y, targets, shape, at, _ = _unpack(context, builder, signature, values)
        depth, width = cgutils.unpack_tuple(builder, shape)
        first, column, count = cgutils.unpack_tuple(builder, at)

        def row(data: Any, indices: Any, step: Any, stride: Any, start: Any) -> Any:
            index = builder.sext(builder.load(builder.gep(indices, [step])), _INDEX)
            return builder.gep(data, [builder.add(builder.mul(index, stride), start)])

        def operands(step: Any) -> Any:
            scalars = row(x, sources, step, depth, first)
            return [builder.gep(scalars, [_INDEX(i)]) for i in range(OUTER_ROWS)], row(y, targets, step, width, column)

        outputs = [builder.add(builder.mul(builder.add(first, _INDEX(i)), width), column) for i in range(OUTER_ROWS)]
        _emit_block(builder, sums, outputs, vectors.literal_value, count, operands)

    return types.void(sums, x, sources, y, targets, shape, at, vectors), emit


@helper
def add_products(sums: Array, targets: Array, x: Array, sources: Array, count: int, weight: Array) -> None:
    """Do sums[targets[i]] += x[sources[i]] @ weight for i < count, rounded up to a multiple of ROWS.

    The width is a multiple of LANES.
    """
    width = weight.shape[1]
    paired = width - width % (2 * LANES) if WIDE else 0
    for column in range(0, paired, 2 * LANES):
        for first in range(0, count, ROWS):
            _product_block(sums, targets, x, sources, weight, weight.shape, (first, column), 2)
    for column in range(paired, width, LANES):
        for first in range(0, count, ROWS):
            _product_block(sums, targets, x, sources, weight, weight.shape, (first, column), 1)


@helper
def add_outer_products(sums: Array, x: Array, sources: Array, y: Array, targets: Array, count: int) -> None:
    """Do sums += x[sources[:count]].T @ y[targets[:count]]. Its shape is a multiple of (OUTER_ROWS, LANES)."""
    depth, width = sums.shape
    paired = width - width % (2 * LANES) if WIDE else 0
    for first in range(0, depth, OUTER_ROWS):
        for column in range(0, paired, 2 * LANES):
            _outer_block(sums, x, sources, y, targets, sums.shape, (first, column, count), 2)
        for column in range(paired, width, LANES):
            _outer_block(sums, x, sources, y, targets, sums.shape, (first, column, count), 1)
