"""Neighbors by brick: 27 hash look-ups serve all of a brick's voxels."""

from itertools import pairwise

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.bricks import bit_of, insert, slot_of, with_room
from common.ops.cpu.jit import Array, Kernel, helper, share, threads
from common.ops.cpu.memory import empty
from common.ops.neighbor_table import STENCILS


def _routes(stencil: int) -> Array:
    """For each place in a brick and each offset: 64 * which of the 27 bricks round it, plus the place there.

    A last row holds the brick at each offset.
    """
    cells = np.indices((4, 4, 4)).reshape(3, -1).T[:, None] + np.array(STENCILS[stencil])
    places = ((cells >> 2) + 1) @ [9, 3, 1] * 64 + (cells & 3) @ [16, 4, 1]
    return np.ascontiguousarray(np.vstack([places, (cells[0] + 1) @ [9, 3, 1]]), np.int16)


_ROUTES = {stencil: _routes(stencil) for stencil in STENCILS}


@helper
def _other_brick(coords: Array, one: np.uint64, other: np.uint64) -> bool:
    return (
        coords[one, 0] ^ coords[other, 0] | coords[one, 1] ^ coords[other, 1] | coords[one, 2] ^ coords[other, 2]
    ) >> 2 != 0


@Kernel
def _find_runs(coords: Array, firsts: Array) -> int:
    """List where each run of voxels in one brick begins, then the end; return the number of runs."""
    runs, firsts[0] = 1, 0
    for voxel in range(1, len(coords)):
        firsts[np.uint64(runs)] = voxel
        runs += _other_brick(coords, np.uint64(voxel), np.uint64(voxel - 1))
    firsts[runs] = len(coords)
    return runs


@Kernel
def _fill(coords: Array, base: int, firsts: Array, routes: Array, rows: Array, table: Array, parts: int) -> None:
    """`rows` is room for 64 voxels to a brick. Its first brick stays empty, and stands for the absent ones."""
    runs, count = len(firsts) - 1, 0
    slots, bricks = with_room(coords, 0, runs)
    brick_of = np.empty(runs, np.int64)
    for run in range(runs):
        v = firsts[run]
        brick_of[run], count = insert(slots, bricks, count, coords[v, 0] >> 2, coords[v, 1] >> 2, coords[v, 2] >> 2)
    for place in prange(64 * (count + 1)):
        rows[place] = -1
    for run in prange(runs):
        for i in range(firsts[run], firsts[run + 1]):
            at = np.uint64(i)
            rows[np.uint64(64 * (brick_of[run] + 1) + bit_of(coords[at, 0], coords[at, 1], coords[at, 2]))] = base + i
    for part in prange(parts):
        near = np.empty(27, np.uint64)
        begin, end = share(part, parts, runs)
        for own in range(begin, end):
            x, y, z = bricks[brick_of[own], 0], bricks[brick_of[own], 1], bricks[brick_of[own], 2]
            for k in range(routes.shape[1]):  # the bricks that a stencil reaches lie at its own offsets
                n = routes[64, k]
                near[n] = 64 * (slots[slot_of(slots, bricks, x + n // 9 - 1, y + n // 3 % 3 - 1, z + n % 3 - 1)] + 1)
            for j in range(firsts[own], firsts[own + 1]):
                voxel = np.uint64(j)
                bit = np.uint64(bit_of(coords[voxel, 0], coords[voxel, 1], coords[voxel, 2]))
                for k in range(routes.shape[1]):
                    route = routes[bit, k]
                    table[voxel, k] = rows[near[np.uint64(route >> 6)] + np.uint64(route & 63)]


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    table = empty(len(coords), stencil, dtype=np.int32)
    for start, stop in pairwise(samples.tolist()):
        if start < stop:
            own, firsts = coords[start:stop].contiguous(), empty(stop - start + 1, dtype=np.int32)
            firsts = firsts[: _find_runs(own, firsts) + 1]
            rows = empty(64 * len(firsts), dtype=np.int32)
            _fill(own, start, firsts, _ROUTES[stencil], rows, table[start:stop], threads())
    return table
