"""A hash set of bricks, the 4x4x4 blocks of voxels whose occupancy fits one 64-bit mask.

Keys are whole coordinates, so neither time nor memory depends on how far apart the points lie.
`slots` holds brick numbers or -1, and its length is a power of two; a row of `bricks` is x, y, z and the mask.
"""

from typing import Any

import numpy as np
from numba import types

from common.ops.cpu.jit import Array, helper, intrinsic, subroutine


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@helper
def bit_of(x: int, y: int, z: int) -> int:
    """Return a voxel's place in its brick's mask."""
    return (x & 3) << 4 | (y & 3) << 2 | z & 3


@helper
def slot_of(slots: Array, bricks: Array, x: int, y: int, z: int) -> np.uint64:
    """Return the slot that holds a brick, or the free one where it belongs."""
    mixed = x * 0x1E3779B97F4A7C15 + y * 0x42B2AE3D27D4EB4F + z * 0x165667B19E3779F9
    slot = ((mixed ^ mixed >> 29) * 0x3F58476D1CE4E5B9) >> 32
    while True:
        at = np.uint64(slot & len(slots) - 1)
        if slots[at] < 0:
            return at
        brick = np.uint64(slots[at])
        if (bricks[brick, 0] ^ x) | (bricks[brick, 1] ^ y) | (bricks[brick, 2] ^ z) == 0:
            return at
        slot += 1


@helper
def insert(slots: Array, bricks: Array, count: int, x: int, y: int, z: int) -> tuple[int, int]:
    """Return a brick's number and the new count of bricks. There must be room for one more."""
    slot = slot_of(slots, bricks, x, y, z)
    if slots[slot] >= 0:
        return slots[slot], count
    slots[slot] = count
    bricks[count, 0], bricks[count, 1], bricks[count, 2], bricks[count, 3] = x, y, z, 0
    return count, count + 1


@subroutine
def with_room(old: Array, count: int, room: int) -> tuple[Array, Array]:
    """Return the slots and bricks of a set that holds `old[:count]` and has space for `room` bricks in all."""
    size = 16
    while size < 4 * room:
        size *= 2
    slots, bricks = np.empty(size, np.int32), np.empty((size // 4, 4), np.int64)
    for slot in range(size):
        slots[slot] = -1
    for brick in range(count):
        insert(slots, bricks, brick, old[brick, 0], old[brick, 1], old[brick, 2])
        bricks[brick, 3] = old[brick, 3]
    return slots, bricks
