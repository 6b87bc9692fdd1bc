"""A vector of 16 floats for Numba kernels. LLVM splits it into whatever registers the CPU has.

Positions are flat indices into C-contiguous float32 arrays, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from common.ops.cpu.jit import intrinsic

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(VECTOR, [0.0] * LANES)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def emit_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def emit_load(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), VECTOR.as_pointer()), align=4, typ=VECTOR)


def emit_store(builder: Any, data: Any, at: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(data, [at]), VECTOR.as_pointer()), align=4)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def emit_splat(builder: Any, value: Any) -> Any:
    return emit_shuffle(builder, builder.insert_element(ZERO, value, _INT(0)), ZERO, [0] * LANES)


def emit_fma(builder: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32"), operands)


def emit_clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    return _emit_extreme(builder, "<", _emit_extreme(builder, ">", value, low), high)


def emit_prefetch(builder: Any, data: Any, at: Any) -> None:
    byte = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [byte, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(builder.gep(data, [at]), byte), _INT(0), _INT(3), _INT(1)])


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, emit_data(context, builder, array, values[0]), values[1])

    return vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, emit_data(context, builder, array, values[0]), *values[1:])

    return types.void(array, types.int64, vector), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Copy one number to every lane."""
    return vector(types.float32), lambda context, builder, signature, values: emit_splat(builder, values[0])


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""
    return vector(vector, vector, vector), lambda context, builder, signature, values: emit_fma(builder, *values)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v16f32"), values)

    return vector(vector), emit


@intrinsic
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """Return `value` in the lanes where `test` is above zero, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], ZERO), values[1], ZERO)

    return vector(vector, vector), emit


def _emit_extreme(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return vector(vector, vector), lambda context, builder, signature, values: _emit_extreme(builder, "<", *values)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane; where either is NaN, the second."""
    return vector(vector, vector), lambda context, builder, signature, values: _emit_extreme(builder, ">", *values)


@intrinsic
def largest(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top = values[0]
        for step in (8, 4, 2, 1):
            top = _emit_extreme(builder, ">", top, emit_shuffle(builder, top, top, [i ^ step for i in range(LANES)]))
        return builder.extract_element(top, _INT(0))

    return types.float32(vector), emit


@intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """Return a mask with one bit for each lane where a <= b."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, vector), emit


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """Return the lowest lane in a mask that is not empty. `mask &= mask - 1` then drops it."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line at a position, which may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, emit_data(context, builder, array, values[0]), values[1])

    return types.void(array, types.int64), emit


@intrinsic
def gather_columns(_: Any, array: Any, rows: Any, at: Any, step: Any) -> Any:
    """Return the 8 columns of LANES rows, rows[at::step]. Loads and shuffles beat a gather instruction."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, indices = emit_data(context, builder, array, values[0]), emit_data(context, builder, rows, values[1])
        half, loaded = ir.VectorType(ir.FloatType(), 8), []
        for lane in range(LANES):
            row = builder.load(
                builder.gep(indices, [builder.add(values[2], builder.mul(values[3], values[3].type(lane)))])
            )
            pointer = builder.gep(
                builder.bitcast(data, half.as_pointer()), [builder.sext(row, ir.IntType(64))], source_etype=half
            )
            loaded.append(builder.load(pointer, align=4, typ=half))
        vectors = [emit_shuffle(builder, loaded[i], loaded[i + 1], list(range(LANES))) for i in range(0, LANES, 2)]
        for _ in range(3):  # dealing all the values into evens and odds, three times, transposes them
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [emit_shuffle(builder, *pair, list(range(odd, 2 * LANES, 2))) for odd in (0, 1) for pair in pairs]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(vector, 8)(array, rows, types.int64, types.int64), emit


@intrinsic
def totals(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the sums of three vectors' lanes. Folding them together takes half the shuffles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fold(first: Any, second: Any, run: int) -> Any:
            lanes = [lane for lane in range(2 * LANES) if lane // run % 2 == 0]
            halves = (emit_shuffle(builder, first, second, [lane + shift for lane in lanes]) for shift in (0, run))
            return builder.fadd(*halves)

        sums = fold(fold(values[0], values[1], 8), fold(values[2], values[2], 8), 4)
        for step in (2, 1):
            sums = builder.fadd(sums, emit_shuffle(builder, sums, sums, [lane ^ step for lane in range(LANES)]))
        results = [builder.extract_element(sums, _INT(lane)) for lane in (0, 4, 8)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float32, 3)(vector, vector, vector), emit


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return vector(vector, vector), lambda context, builder, _, values: getattr(builder, instruction)(*values)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


for _symbol, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_symbol, _instruction)
