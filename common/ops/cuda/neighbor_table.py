"""The neighbor table, through a hash table of rows with linear probing."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import block, launch, programs
from common.ops.cuda.packed import own_rows, spans
from common.ops.neighbor_table import in_cube

_INSERTS, _LOOKUPS = 128, 512  # in a block
_ROOM = 4  # the least slots for each voxel


@triton.jit
def _voxels(coords: tensor, samples: tensor, row: tensor, count: tensor) -> Any:
    """Return the rows' coordinates, and the rows at which their samples begin and end."""
    begin, end = spans(row, samples, samples, count)
    return tl.load(coords + 3 * row), tl.load(coords + 3 * row + 1), tl.load(coords + 3 * row + 2), begin, end


@triton.jit
def _hash(x: tensor, y: tensor, z: tensor, begin: tensor) -> Any:
    mixed = x * 0x2545F4914F6CDD1D + y * 0x5851F42D4C957F2D + z * 0x14057B7EF767814F + begin * 0x369DEA0F31A53F85
    return ((mixed ^ (mixed >> 32)) * 0x2545F4914F6CDD1D) >> 28


@triton.jit(do_not_specialize=["voxels", "count", "last"])
def _insert(
    coords: tensor, samples: tensor, slots: tensor, voxels: tensor, count: tensor, last: tensor, ROWS: constexpr
) -> None:
    row = own_rows(voxels, ROWS)
    x, y, z, begin, _ = _voxels(coords, samples, row, count)
    slot, free, busy = _hash(x, y, z, begin) & last, tl.full((ROWS,), -1, tl.int32), tl.full((), 1, tl.int32)
    while busy > 0:  # a row that has its slot finds itself there, and changes nothing
        held = tl.atomic_cas(slots + slot, free, row.to(tl.int32), sem="relaxed")
        taken = ((held >= 0) & (held != row)).to(tl.int32)
        slot, busy = (slot + taken) & last, tl.max(taken)


@triton.jit(do_not_specialize=["voxels", "count", "last"])
def _look_up(
    coords: tensor,
    samples: tensor,
    slots: tensor,
    voxels: tensor,
    count: tensor,
    last: tensor,
    columns: tensor,
    table: tensor,
    K: constexpr,
    ENTRIES: constexpr,
) -> None:
    entry = own_rows(voxels.to(tl.int64) * K, ENTRIES)
    x, y, z, begin, end = _voxels(coords, samples, entry // K, count)
    column = entry % K if columns is None else tl.load(columns + entry % K)
    x, y, z = x + column % 3 - 1, y + column // 3 % 3 - 1, z + column // 9 - 1
    slot, found, seeking = _hash(x, y, z, begin), tl.full((ENTRIES,), -1, tl.int32), entry >= 0
    while tl.max(seeking.to(tl.int32)) > 0:
        row = tl.load(slots + (slot & last), seeking, -1)
        own, at = (row >= begin) & (row < end), coords + 3 * row.to(tl.int64)
        same = own & (tl.load(at, own, 0) == x) & (tl.load(at + 1, own, 0) == y) & (tl.load(at + 2, own, 0) == z)
        slot, found, seeking = slot + 1, tl.where(same, row, found), (row >= 0) & ~same
    tl.store(table + entry, found)


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    voxels, size = len(coords), block(_ROOM * len(coords))
    slots = coords.new_full([size], -1, dtype=torch.int32)
    table, columns = slots.new_empty(voxels, stencil), None if stencil == 27 else in_cube(coords, stencil)
    shared = coords.contiguous(), samples.contiguous(), slots, voxels, len(samples) - 1, size - 1
    launch(_insert, (programs(voxels, _INSERTS),), *shared, _INSERTS)
    launch(_look_up, (programs(voxels * stencil, _LOOKUPS),), *shared, columns, table, stencil, _LOOKUPS)
    return table
