"""Neighbors by brick: 27 hash look-ups serve all of a brick's voxels."""

from itertools import pairwise

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.bricks import bit_of, insert, slot_of, with_room
from common.ops.cpu.jit import Array, Kernel, empty, share, threads
from common.ops.neighbor_table import STENCILS


def _routes(stencil: int) -> Array:
    """For each place in a brick and each offset: 64 * which of the 27 bricks round it, plus the place there."""
    cells = np.indices((4, 4, 4)).reshape(3, -1).T[:, None] + np.array(STENCILS[stencil])
    return np.ascontiguousarray(((cells >> 2) + 1) @ [9, 3, 1] * 64 + (cells & 3) @ [16, 4, 1], np.uint16)


_ROUTES = {stencil: _routes(stencil) for stencil in STENCILS}


@Kernel
def _fill(coords: Array, base: int, routes: Array, table: Array, parts: int) -> None:
    slots, bricks = with_room(coords, 0, len(coords) // 8)
    count, brick_of = 0, np.empty(len(coords), np.uint32)
    for v in range(len(coords)):
        if count == len(bricks):
            slots, bricks = with_room(bricks, count, 2 * count)
        brick_of[v], count = insert(slots, bricks, count, coords[v, 0] >> 2, coords[v, 1] >> 2, coords[v, 2] >> 2)
    rows = np.full(64 * (count + 1), -1, np.int32)  # the first brick stays empty, and stands for absent ones
    for v in prange(len(coords)):
        rows[64 * (brick_of[v] + 1) + bit_of(coords[v, 0], coords[v, 1], coords[v, 2])] = base + v
    for part in prange(parts):
        near, last = np.empty(27, np.uint64), -1
        begin, end = share(part, parts, len(coords))
        for i in range(begin, end):
            voxel = np.uint64(i)
            x, y, z = coords[voxel, 0], coords[voxel, 1], coords[voxel, 2]
            if brick_of[voxel] != last:
                last = brick_of[voxel]
                for n in range(27):
                    at = slot_of(slots, bricks, (x >> 2) + n // 9 - 1, (y >> 2) + n // 3 % 3 - 1, (z >> 2) + n % 3 - 1)
                    near[n] = 64 * (slots[at] + 1)
            place = np.uint64(bit_of(x, y, z))
            for k in range(routes.shape[1]):
                route = routes[place, k]
                table[voxel, k] = rows[near[np.uint64(route >> 6)] + np.uint64(route & 63)]


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    table = empty(len(coords), stencil, dtype=np.int32)
    for start, stop in pairwise(samples.tolist()):
        _fill(coords[start:stop].contiguous(), start, _ROUTES[stencil], table[start:stop], threads())
    return table
