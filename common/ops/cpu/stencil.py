"""The convolution's innermost block: a few voxels' sums stay in registers from the bias to the store."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from common.ops.cpu.matmul import ROWS, WIDE
from common.ops.cpu.simd import (
    LANES,
    ZERO,
    emit_clamp,
    emit_data,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_store,
)

UNROLL = 4  # input channels come in multiples of this
AHEAD = 48  # how many voxels early a row is fetched
_INDEX = ir.IntType(64)
_PAIR = ir.VectorType(ir.FloatType(), 2)


class _Array:
    """An array argument, as generated code sees it. An empty one stands for an operand that is not there."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.data = emit_data(context, builder, kind, value)
        self.shape = cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape)
        self.present = builder.icmp_signed(">", self.shape[0], _INDEX(0))


class _Block:
    """Emits the code for ROWS rows, which are `signals` to a voxel, by `vectors` vectors of output channels."""

    def __init__(self, builder: Any, place: list[Any], width: Any, signals: int, vectors: int) -> None:
        self.builder, self.signals = builder, signals
        first, last, self.column = place
        # Past the last voxel, rows repeat it: they store the same values in the same place.
        ahead = (builder.add(first, _INDEX(step)) for step in range(ROWS // signals))
        self.voxels = [builder.select(builder.icmp_signed("<", voxel, last), voxel, last) for voxel in ahead]
        self.cells = [(row // signals, row % signals, part) for row in range(ROWS) for part in range(vectors)]
        self.slots = {cell: cgutils.alloca_once(builder, ZERO.type) for cell in self.cells}
        # One vector wide, each load would feed one multiply, and loads would set the pace. So two input channels are
        # loaded at once, into even and odd lanes; these slots sum what belongs to each lane's neighbor.
        self.crossed = {cell: cgutils.alloca_once(builder, ZERO.type) for cell in self.cells if WIDE and vectors == 1}
        self.width, self.vectors = width, vectors

    def at(self, row: Any, part: int) -> Any:
        builder = self.builder
        return builder.add(builder.mul(row, self.width), builder.add(self.column, _INDEX(part * LANES)))

    def row(self, voxel: Any, signal: int) -> Any:
        return self.builder.add(self.builder.mul(voxel, _INDEX(self.signals)), _INDEX(signal))

    def update(self, change: Any) -> None:
        """Replace each sum by change(sum, voxel, signal, part)."""
        for (voxel, signal, part), slot in self.slots.items():
            self.builder.store(change(self.builder.load(slot), self.voxels[voxel], signal, part), slot)

    def accumulate(self, x: _Array, table: _Array, weight: _Array, zeros: _Array) -> None:
        """Add the products for every offset. An absent neighbor reads zeros, which costs less than a branch."""
        builder, (offsets, depth, _) = self.builder, weight.shape
        for slot in self.crossed.values():
            builder.store(ZERO, slot)
        stride = builder.mul(depth, _INDEX(self.signals))
        later = builder.gep(x.data, [builder.mul(builder.add(self.voxels[0], _INDEX(AHEAD)), stride)])
        sources = [cgutils.alloca_once(builder, x.data.type) for _ in self.voxels]
        with cgutils.for_range(builder, offsets) as offset:
            with builder.if_else(builder.icmp_signed(">", offsets, _INDEX(1))) as (spatial, pointwise):
                with spatial:
                    for voxel, source in zip(self.voxels, sources, strict=True):
                        entry = builder.gep(table.data, [builder.add(builder.mul(voxel, offsets), offset.index)])
                        other = builder.sext(builder.load(entry), _INDEX)
                        start = builder.gep(x.data, [builder.mul(other, stride)])
                        chosen = builder.select(builder.icmp_signed("<", other, _INDEX(0)), zeros.data, start)
                        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
                        builder.store(chosen, source)
                with pointwise:
                    for voxel, source in zip(self.voxels, sources, strict=True):
                        builder.store(builder.gep(x.data, [builder.mul(voxel, stride)]), source)
            starts = [builder.load(source) for source in sources]
            with cgutils.for_range_slice(builder, _INDEX(0), depth, _INDEX(UNROLL)) as (first, _):
                for line in range(0, ROWS * UNROLL, LANES):  # as many lines as this turn uses up
                    emit_prefetch(builder, later, builder.add(builder.mul(first, _INDEX(ROWS)), _INDEX(line)))
                for step in range(0, UNROLL, 2 if self.crossed else 1):
                    self._multiply(starts, weight, offset.index, builder.add(first, _INDEX(step)))
        for cell, slot in self.crossed.items():
            swapped = emit_shuffle(builder, builder.load(slot), ZERO, [lane ^ 1 for lane in range(LANES)])
            builder.store(builder.fadd(builder.load(self.slots[cell]), swapped), self.slots[cell])

    def _multiply(self, starts: list[Any], weight: _Array, offset: Any, channel: Any) -> None:
        """Add one input channel's products, or with `crossed` two channels'."""
        builder, depth = self.builder, weight.shape[1]
        row = builder.add(builder.mul(offset, depth), channel)
        weights = [emit_load(builder, weight.data, self.at(row, part)) for part in range(self.vectors)]
        if self.crossed:
            rows = weights[0], emit_load(builder, weight.data, self.at(builder.add(row, _INDEX(1)), 0))
            orders = ([(lane ^ swap) + lane % 2 * LANES for lane in range(LANES)] for swap in (0, 1))
            weights = [emit_shuffle(builder, *rows, order) for order in orders]
        for cell, slot in self.slots.items():
            voxel, signal, part = cell
            pointer = builder.gep(starts[voxel], [builder.add(builder.mul(depth, _INDEX(signal)), channel)])
            if self.crossed:
                pair = builder.load(builder.bitcast(pointer, _PAIR.as_pointer()), align=4, typ=_PAIR)
                inputs, targets = emit_shuffle(builder, pair, pair, [0, 1] * (LANES // 2)), [slot, self.crossed[cell]]
            else:
                inputs, targets = emit_splat(builder, builder.load(pointer)), [slot]
            for target, factor in zip(targets, weights[part:], strict=False):
                builder.store(emit_fma(builder, inputs, factor, builder.load(target)), target)


@intrinsic(prefer_literal=True)
def convolve_block(
    _: Any, arrays: Any, bound: Any, relu: Any, place: Any, start: Any, signals: Any, vectors: Any
) -> Any:
    """Do `conv` for one block, at `place`: its first voxel, the last that may be written, and its first column.

    `arrays` are x, table, weight, bias, gate, skip, out, zeros and partial. Unless partial is empty, its rows hold
    sums to begin from, for the voxels from `start` on.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        x, table, weight, bias, gate, skip, out, zeros, partial = (_Array(context, builder, *pair) for pair in pairs)
        place = cgutils.unpack_tuple(builder, values[3])
        block = _Block(builder, place, weight.shape[2], signals.literal_value, vectors.literal_value)

        def added(array: _Array, start: Any) -> Any:
            return lambda value, voxel, signal, part: builder.fadd(
                value, emit_load(builder, array.data, block.at(block.row(builder.sub(voxel, start), signal), part))
            )

        block.update(lambda value, voxel, signal, part: emit_load(builder, bias.data, block.at(_INDEX(0), part)))
        with builder.if_then(partial.present):
            block.update(added(partial, values[4]))
        block.accumulate(x, table, weight, zeros)
        with builder.if_then(builder.fcmp_ordered("<", values[1], values[1].type(float("inf")))):
            high = emit_splat(builder, values[1])
            block.update(lambda value, *_: emit_clamp(builder, value, builder.fneg(high), high))
        with (
            builder.if_then(gate.present),
            builder.if_else(builder.icmp_signed(">", gate.shape[1], _INDEX(1))) as cases,
        ):
            with cases[0]:
                block.update(
                    lambda value, voxel, _, part: builder.fmul(
                        value, emit_load(builder, gate.data, block.at(voxel, part))
                    )
                )
            with cases[1]:
                block.update(
                    lambda value, voxel, *_: builder.fmul(
                        value, emit_splat(builder, builder.load(builder.gep(gate.data, [voxel])))
                    )
                )
        with builder.if_then(skip.present):
            block.update(added(skip, _INDEX(0)))
        with builder.if_then(values[2]):
            block.update(lambda value, *_: builder.select(builder.fcmp_ordered(">", value, ZERO), value, ZERO))
        for (voxel, signal, part), slot in block.slots.items():
            emit_store(builder, out.data, block.at(block.row(block.voxels[voxel], signal), part), builder.load(slot))

    return types.void(arrays, types.float32, types.boolean, place, types.int64, signals, vectors), emit
