"""Neighbors by recursion: the table of the 4x4x4 bricks, sixteen times smaller, says where to look."""

from itertools import pairwise

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.bricks import bit_of, insert, with_room
from common.ops.cpu.jit import Array, Kernel, helper, share, threads
from common.ops.cpu.memory import empty
from common.ops.neighbor_table import STENCILS

_FEW = 48  # voxels that are simply compared with each other
_STEPS = {stencil: np.array(steps) for stencil, steps in STENCILS.items()}


def _routes(steps: Array) -> Array:
    """For each place in a brick and each offset: 64 * the column of the brick it leads to, plus the place there."""
    cells = np.indices((4, 4, 4)).reshape(3, -1).T[:, None] + steps
    brick = (cells[:, :, None] >> 2 == steps).all(3).argmax(2)
    return np.ascontiguousarray(brick * 64 + (cells & 3) @ [16, 4, 1], np.uint16)


_ROUTES = {stencil: _routes(steps) for stencil, steps in _STEPS.items()}


@Kernel
def _compare_all(coords: Array, base: int, steps: Array, table: Array) -> None:
    for one in range(len(coords)):
        table[one] = -1
        for other in range(len(coords)):
            x, y, z = (
                coords[other, 0] - coords[one, 0],
                coords[other, 1] - coords[one, 1],
                coords[other, 2] - coords[one, 2],
            )
            if max(abs(x), abs(y), abs(z)) <= 1:
                for k in range(len(steps)):
                    if steps[k, 0] == x and steps[k, 1] == y and steps[k, 2] == z:
                        table[one, k] = base + other


@helper
def _bit(coords: Array, voxel: np.uint64) -> np.uint64:
    return np.uint64(bit_of(coords[voxel, 0], coords[voxel, 1], coords[voxel, 2]))


@Kernel
def _find_bricks(coords: Array, firsts: Array, brick_of: Array) -> tuple[int, Array]:
    """List where each run of voxels in one brick begins, then the end, and each run's brick. Return runs and bricks."""
    runs, firsts[0] = 1, 0
    for voxel in range(1, len(coords)):
        one, other = coords[np.uint64(voxel)], coords[np.uint64(voxel - 1)]
        firsts[np.uint64(runs)] = voxel
        runs += (one[0] ^ other[0] | one[1] ^ other[1] | one[2] ^ other[2]) >> 2 != 0
    firsts[runs], count = len(coords), 0
    slots, bricks = with_room(coords, 0, runs)
    for run in range(runs):
        v = firsts[run]
        brick_of[run], count = insert(slots, bricks, count, coords[v, 0] >> 2, coords[v, 1] >> 2, coords[v, 2] >> 2)
    return runs, bricks[:count, :3].copy()


@Kernel
def _fill(
    coords: Array,
    base: int,
    firsts: Array,
    brick_of: Array,
    above: Array,
    routes: Array,
    rows: Array,
    table: Array,
    parts: int,
) -> None:
    """`rows` is room for each brick's voxels. Its first brick stays empty, and stands for the absent ones."""
    for place in prange(len(rows)):
        rows[place] = -1
    for run in prange(len(brick_of)):
        for i in range(firsts[run], firsts[run + 1]):
            rows[np.uint64(64 * (brick_of[run] + 1)) + _bit(coords, np.uint64(i))] = base + i
    for part in prange(parts):
        near = np.empty(27, np.uint64)
        begin, end = share(part, parts, len(brick_of))
        for own in range(begin, end):
            for k in range(routes.shape[1]):
                near[k] = 64 * (above[brick_of[own], k] + 1)
            for j in range(firsts[own], firsts[own + 1]):
                voxel = np.uint64(j)
                bit = _bit(coords, voxel)
                for k in range(routes.shape[1]):
                    route = routes[bit, k]
                    table[voxel, k] = rows[near[np.uint64(route >> 6)] + np.uint64(route & 63)]


def _build(coords: Array, base: int, table: Array) -> None:
    count, stencil = table.shape
    if count <= _FEW:
        _compare_all(coords, base, _STEPS[stencil], table)
        return
    firsts, brick_of = empty(2, count + 1, dtype=np.int32).numpy()
    runs, bricks = _find_bricks(coords, firsts, brick_of)
    above = np.empty((len(bricks), stencil), np.int32)
    _build(bricks, 0, above)
    rows = empty(64 * (len(bricks) + 1), dtype=np.int32)
    _fill(coords, base, firsts, brick_of[:runs], above, _ROUTES[stencil], rows, table, threads())


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    table = empty(len(coords), stencil, dtype=np.int32)
    for start, stop in pairwise(samples.tolist()):
        _build(coords[start:stop].contiguous().numpy(), start, table.numpy()[start:stop])
    return table
