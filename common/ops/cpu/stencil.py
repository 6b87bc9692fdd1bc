"""The convolution's innermost block: a few voxels' sums stay in registers from the bias to the store."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from common.ops.cpu.jit import intrinsic
from common.ops.cpu.matmul import ROWS, WIDE
from common.ops.cpu.simd import (
    LANES,
    ZERO,
    emit_clamp,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_store,
)

UNROLL = 4  # input channels come in multiples of this
_INDEX = ir.IntType(64)
_PAIR = ir.VectorType(ir.FloatType(), 2)


class _Array:
    """An array argument, as generated code sees it. An empty one stands for an operand that is not there."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.data, self.shape = array.data, cgutils.unpack_tuple(builder, array.shape)
        self.present = builder.icmp_signed(">", self.shape[0], _INDEX(0))


class _Operands(NamedTuple):
    x: _Array
    table: _Array
    weight: _Array
    bias: _Array
    gate: _Array
    skip: _Array
    out: _Array
    zeros: _Array  # one voxel's worth, read in place of an absent neighbor
    partial: _Array  # sums to begin from, for the voxels from order[0] on
    order: _Array  # the tile's voxels, as blocks take them


class _Block:
    """Emits the code for ROWS rows, which are `signals` to a voxel, by `vectors` vectors of output channels."""

    def __init__(self, builder: Any, operands: _Operands, place: list[Any], signals: int, vectors: int) -> None:
        self.builder, self.operands, self.signals, self.vectors = builder, operands, signals, vectors
        position, self.column, self.later = place
        self.voxels = [self._index(operands.order, builder.add(position, _INDEX(i))) for i in range(ROWS // signals)]
        cells = [(row // signals, row % signals, part) for row in range(ROWS) for part in range(vectors)]
        self.slots = {cell: cgutils.alloca_once(builder, ZERO.type) for cell in cells}
        # One vector wide, each load would feed one multiply, and loads would set the pace. So two input channels are
        # loaded at once, into even and odd lanes; these slots sum what belongs to each lane's neighbor.
        self.crossed = {cell: cgutils.alloca_once_value(builder, ZERO) for cell in cells if WIDE and vectors == 1}

    def _index(self, array: _Array, at: Any) -> Any:
        return self.builder.sext(self.builder.load(self.builder.gep(array.data, [at])), _INDEX)

    def _at(self, row: Any, part: int, signal: int | None = None) -> Any:
        """Return where a vector lies in an array as wide as the output, which may have a row for each signal."""
        builder = self.builder
        row = row if signal is None else builder.add(builder.mul(row, _INDEX(self.signals)), _INDEX(signal))
        start = builder.mul(row, self.operands.weight.shape[2])
        return builder.add(start, builder.add(self.column, _INDEX(part * LANES)))

    def _load(self, array: _Array, *where: Any) -> Any:
        return emit_load(self.builder, array.data, self._at(*where))

    def _update(self, change: Callable[..., Any]) -> None:
        """Replace each sum by change(sum, which of the block's voxels, part, signal)."""
        for (which, signal, part), slot in self.slots.items():
            self.builder.store(change(self.builder.load(slot), which, part, signal), slot)

    def _add(self, array: _Array, rows: list[Any]) -> None:
        with self.builder.if_then(array.present):
            self._update(lambda value, which, *rest: self.builder.fadd(value, self._load(array, rows[which], *rest)))

    def begin(self) -> None:
        self._update(lambda value, which, part, signal: self._load(self.operands.bias, _INDEX(0), part))
        first = self._index(self.operands.order, _INDEX(0))
        self._add(self.operands.partial, [self.builder.sub(voxel, first) for voxel in self.voxels])

    def accumulate(self) -> None:
        """Add the products for every offset at which any of the block's voxels has a neighbor."""
        builder, x, weight = self.builder, self.operands.x, self.operands.weight
        offsets, depth, _ = weight.shape
        stride = builder.mul(depth, _INDEX(self.signals))
        later = builder.gep(x.data, [builder.mul(self.later, stride)])
        with cgutils.for_range(builder, offsets) as offset:
            sources = [cgutils.alloca_once_value(builder, voxel) for voxel in self.voxels]
            with builder.if_then(builder.icmp_signed(">", offsets, _INDEX(1))):
                for voxel, source in zip(self.voxels, sources, strict=True):
                    entry = builder.add(builder.mul(voxel, offsets), offset.index)
                    builder.store(self._index(self.operands.table, entry), source)
            rows = [builder.load(source) for source in sources]
            with builder.if_then(builder.icmp_signed(">=", reduce(builder.and_, rows), _INDEX(0))):
                starts = [self._start(row, stride) for row in rows]
                with cgutils.for_range_slice(builder, _INDEX(0), depth, _INDEX(UNROLL)) as (first, _):
                    for line in range(0, ROWS * UNROLL, LANES):  # as many lines as this turn uses up
                        emit_prefetch(builder, later, builder.add(builder.mul(first, _INDEX(ROWS)), _INDEX(line)))
                    for step in range(0, UNROLL, 2 if self.crossed else 1):
                        self._multiply(starts, offset.index, builder.add(first, _INDEX(step)))
        for cell, slot in self.crossed.items():
            swapped = emit_shuffle(builder, builder.load(slot), ZERO, [lane ^ 1 for lane in range(LANES)])
            builder.store(builder.fadd(builder.load(self.slots[cell]), swapped), self.slots[cell])

    def _start(self, row: Any, stride: Any) -> Any:
        builder, absent = self.builder, self.builder.icmp_signed("<", row, _INDEX(0))
        start = builder.select(
            absent, self.operands.zeros.data, builder.gep(self.operands.x.data, [builder.mul(row, stride)])
        )
        start.set_metadata("unpredictable", builder.module.add_metadata([]))
        return start

    def _multiply(self, starts: list[Any], offset: Any, channel: Any) -> None:
        """Add one input channel's products, or with `crossed` two channels'."""
        builder, weight = self.builder, self.operands.weight
        depth = weight.shape[1]
        row = builder.add(builder.mul(offset, depth), channel)
        factors = [self._load(weight, row, part) for part in range(self.vectors)]
        if self.crossed:
            rows = factors[0], self._load(weight, builder.add(row, _INDEX(1)), 0)
            orders = ([(lane ^ swap) + lane % 2 * LANES for lane in range(LANES)] for swap in (0, 1))
            factors = [emit_shuffle(builder, *rows, order) for order in orders]
        for cell, slot in self.slots.items():
            which, signal, part = cell
            pointer = builder.gep(starts[which], [builder.add(builder.mul(depth, _INDEX(signal)), channel)])
            if self.crossed:
                pair = builder.load(builder.bitcast(pointer, _PAIR.as_pointer()), align=4, typ=_PAIR)
                inputs, targets = emit_shuffle(builder, pair, pair, [0, 1] * (LANES // 2)), [slot, self.crossed[cell]]
            else:
                inputs, targets = emit_splat(builder, builder.load(pointer)), [slot]
            for target, factor in zip(targets, factors[part:], strict=False):
                builder.store(emit_fma(builder, inputs, factor, builder.load(target)), target)

    def finish(self, bound: Any, relu: Any) -> None:
        builder, gate, voxels = self.builder, self.operands.gate, self.voxels
        with builder.if_then(builder.fcmp_ordered("<", bound, bound.type(float("inf")))):
            high = emit_splat(builder, bound)
            self._update(lambda value, *_: emit_clamp(builder, value, builder.fneg(high), high))
        wide = builder.icmp_signed(">", gate.shape[1], _INDEX(1))
        with builder.if_then(gate.present), builder.if_else(wide) as (by_channel, by_voxel):
            with by_channel:
                self._update(lambda value, which, part, _: builder.fmul(value, self._load(gate, voxels[which], part)))
            with by_voxel:
                factors = [emit_splat(builder, builder.load(builder.gep(gate.data, [voxel]))) for voxel in voxels]
                self._update(lambda value, which, *_: builder.fmul(value, factors[which]))
        self._add(self.operands.skip, voxels)
        with builder.if_then(relu):
            self._update(lambda value, *_: builder.select(builder.fcmp_ordered(">", value, ZERO), value, ZERO))
        for (which, signal, part), slot in self.slots.items():
            emit_store(builder, self.operands.out.data, self._at(voxels[which], part, signal), builder.load(slot))


@intrinsic(prefer_literal=True)
def convolve_block(_: Any, arrays: Any, bound: Any, relu: Any, place: Any, signals: Any, vectors: Any) -> Any:
    """Do `conv` for one block. `arrays` are the `_Operands`.

    `place` is the block's first position in `order`, its first column, and the voxel whose rows to fetch meanwhile.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        operands = _Operands(*(_Array(context, builder, *pair) for pair in pairs))
        where = cgutils.unpack_tuple(builder, values[3])
        block = _Block(builder, operands, where, signals.literal_value, vectors.literal_value)
        block.begin()
        block.accumulate()
        block.finish(values[1], values[2])

    return types.void(arrays, types.float32, types.boolean, place, signals, vectors), emit
