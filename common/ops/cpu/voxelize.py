"""Voxelization by hashing bricks, then a counting sort. Each thread takes one run of the points."""

from collections.abc import Sequence

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.bricks import bit_of, insert, popcount, with_room
from common.ops.cpu.jit import Array, Kernel, helper, share, subroutine, threads
from common.ops.cpu.memory import empty
from common.ops.voxelize import MAX_COORDINATE, Members, OffGridError, Triple

_BLOCK = 512  # points whose voxels are worked out at once, in a loop that vectorizes
_MAX_RUNS = 8  # each run counts its own points in every voxel


@helper
def _scale(xyz: Array, first: int, count: int, origins: Array, size: float, scaled: Array) -> None:
    """Write a block's flattened coordinates in voxels; `origins` repeats the origin for every point."""
    for i in range(3 * count):
        at = np.uint64(i)
        scaled[at] = (xyz[np.uint64(3 * first + i)] - origins[at]) / size


@subroutine
def _hash_run(xyz: Array, origins: Array, size: float, brick_of: Array, bit: Array, found: Array) -> int:
    """Give each point a brick and a bit, and list the bricks in `found`. Return their count, or -1 if off the grid."""
    slots, bricks = with_room(found, 0, 4 * _BLOCK)
    scaled, cells = np.empty(3 * _BLOCK), np.empty(3 * _BLOCK, np.int64)
    count, valid = 0, True
    for first in range(0, len(bit), _BLOCK):
        points = min(_BLOCK, len(bit) - first)
        if count + points > len(bricks):
            slots, bricks = with_room(bricks, count, 2 * len(bricks))
        _scale(xyz, first, points, origins, size, scaled)
        for i in range(3 * points):
            value = scaled[np.uint64(i)]
            valid &= abs(value) < MAX_COORDINATE
            cells[np.uint64(i)] = np.int64(np.floor(value))
        if not valid:
            return -1
        for i in range(points):
            x, y, z = cells[np.uint64(3 * i)], cells[np.uint64(3 * i + 1)], cells[np.uint64(3 * i + 2)]
            brick, count = insert(slots, bricks, count, x >> 2, y >> 2, z >> 2)
            place = bit_of(x, y, z)
            bricks[np.uint64(brick), 3] |= 1 << place
            brick_of[np.uint64(first + i)], bit[np.uint64(first + i)] = brick, place
    for brick in range(count):
        for field in range(4):
            found[brick, field] = bricks[brick, field]
    return count


@Kernel
def _find_bricks(
    xyz: Array, origins: Array, size: float, brick_of: Array, bit: Array, found: Array, found_counts: Array
) -> None:
    for run in prange(len(found_counts)):
        begin, end = share(run, len(found_counts), len(bit))
        found_counts[run] = _hash_run(xyz[3 * begin :], origins, size, brick_of[begin:], bit[begin:end], found[begin:])


@Kernel
def _merge(bricks: Array, order: Array, firsts: Array) -> int:
    """Unite the masks of equal bricks in place, note each one's first voxel, and return the number of voxels."""
    total = start = 0
    while start < len(order):
        one, stop, mask = order[start], start, 0
        while stop < len(order):
            other = order[stop]
            if bricks[one, 0] != bricks[other, 0] or bricks[one, 1] != bricks[other, 1]:
                break
            if bricks[one, 2] != bricks[other, 2]:
                break
            mask |= bricks[other, 3]
            stop += 1
        for i in range(start, stop):
            bricks[order[i], 3], firsts[order[i]] = mask, total
        total += popcount(mask)
        start = stop
    return total


@Kernel
def _list_voxels(bricks: Array, firsts: Array, coords: Array) -> None:
    for brick in prange(len(bricks)):
        bits, voxel = bricks[brick, 3], firsts[brick]
        for i in range(popcount(bits)):  # a brick that two runs met is written twice, with the same values
            place = popcount((bits & -bits) - 1)
            bits &= bits - 1
            coords[voxel + i, 0] = bricks[brick, 0] * 4 + (place >> 4)
            coords[voxel + i, 1] = bricks[brick, 1] * 4 + (place >> 2 & 3)
            coords[voxel + i, 2] = bricks[brick, 2] * 4 + (place & 3)


@Kernel
def _sort_points(
    xyz: Array,
    origins: Array,
    size: float,
    bit: Array,
    bricks: Array,
    firsts: Array,
    bases: Array,
    cursors: Array,
    parent: Array,
    order: Array,
    starts: Array,
    offset: Array,
) -> None:
    """Turn each point's brick, which `parent` holds on entry, into its voxel; then sort the points by it."""
    runs, voxels = cursors.shape
    for run in prange(runs):
        for voxel in range(voxels):
            cursors[run, voxel] = 0
        begin, end = share(run, runs, len(bit))
        for i in range(begin, end):
            brick = np.uint64(bases[run] + parent[np.uint64(i)])
            owner = firsts[brick] + popcount(bricks[brick, 3] & (1 << np.int64(bit[np.uint64(i)])) - 1)
            parent[np.uint64(i)] = owner
            cursors[run, np.uint64(owner)] += 1
    total = 0
    for voxel in range(voxels):
        starts[voxel] = total
        for other in range(runs):
            cursors[other, voxel], total = total, total + cursors[other, voxel]
    starts[voxels] = total
    for run in prange(runs):
        scaled, within = np.empty(3 * _BLOCK), np.empty(3 * _BLOCK, np.float32)
        begin, end = share(run, runs, len(bit))
        for first in range(begin, end, _BLOCK):
            points = min(_BLOCK, end - first)
            _scale(xyz, first, points, origins, size, scaled)
            for i in range(3 * points):
                value = scaled[np.uint64(i)]
                within[np.uint64(i)] = value - np.floor(value) - 0.5
            for i in range(points):
                home = np.uint64(parent[np.uint64(first + i)])
                slot = np.uint64(cursors[run, home])
                cursors[run, home] += 1
                order[slot] = first + i
                for axis in range(3):
                    offset[slot, axis] = within[np.uint64(3 * i + axis)]


def _brick_order(bricks: Array) -> Array:
    """Sort by x, y, z: as one integer where the extent allows, which is ten times faster."""
    columns = [bricks[:, axis] - bricks[:, axis].min(initial=np.iinfo(np.int64).max) for axis in range(3)]
    if max(column.max(initial=0) for column in columns) >= 1 << 21:
        return np.lexsort(columns[::-1])
    return np.argsort(columns[0] << 42 | columns[1] << 21 | columns[2])


def voxelize(clouds: Sequence[Tensor], origin: Triple, size: float) -> tuple[Tensor, list[Members]]:
    runs, origins, size = min(threads(), _MAX_RUNS), np.tile(np.asarray(origin, np.float64), _BLOCK), float(size)
    hashed, found_bricks = [], []
    for cloud in clouds:
        xyz, count = cloud.contiguous().view(-1), len(cloud)
        parent, bit = empty(count, dtype=np.int32), empty(count, dtype=np.uint8)
        found, found_counts = np.empty((count, 4), np.int64), np.empty(runs, np.int64)  # mostly never touched
        _find_bricks(xyz, origins, size, parent, bit, found, found_counts)
        if found_counts.min() < 0:
            raise OffGridError
        found_bricks += [found[count * run // runs :][: found_counts[run]] for run in range(runs)]
        hashed.append((xyz, parent, bit))
    bases = np.cumsum([0, *map(len, found_bricks)])[:-1].reshape(len(clouds), runs)
    bricks = np.concatenate(found_bricks)
    firsts = np.empty(len(bricks), np.int32)
    coords = empty(_merge(bricks, _brick_order(bricks), firsts), 3, dtype=np.int64)
    _list_voxels(bricks, firsts, coords)
    cursors, members = empty(runs, len(coords), dtype=np.int32), []
    for (xyz, parent, bit), base in zip(hashed, bases, strict=True):
        order, starts = empty(len(bit), dtype=np.int32), empty(len(coords) + 1, dtype=np.int32)
        members.append(Members(parent, order, starts, empty(len(bit), 3)))
        _sort_points(xyz, origins, size, bit, bricks, firsts, base, cursors, *members[-1])
    return coords, members
