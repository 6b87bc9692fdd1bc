"""Voxel descriptions, for sixteen voxels at a time: one in each lane of a vector."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from common.grid import Kind, PooledGuide
from common.ops.cpu.jit import Array, Kernel, floats, helper, share, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, gather_columns, load, prefetch, splat, sqrt, store
from common.ops.describe import (
    COLUMNS,
    NOISE_FLOOR,
    RIDGE,
    SOFTENING,
    TRAIT_SCALES,
    TRAITS,
    USUAL_LOG_CONTRAST,
    Description,
)
from common.ops.neighbor_table import CUBE
from common.ops.voxelize import Members

_STEPS, _SCALES = np.array(CUBE, np.float32), np.array(TRAIT_SCALES, np.float32)
_HALVES = np.arange(2 * 3 * COLUMNS, dtype=np.int32)  # a vector is two rows of 8


@helper
def _compare(packed: Array, near: Array, steps: Array, columns: Array, later: tuple[Array, ...]) -> Any:
    """Fill (3, COLUMNS, LANES) with the undivided differences of the voxels whose table rows are `near`.

    Return their contrasts. Meanwhile, fetch the next voxels' rows of the `later` arrays, a few at each step.
    """
    own_r, own_g, own_b, own_x, own_y, own_z, _, _ = gather_columns(packed, near, 13, 27)
    xx = yy = zz = splat(RIDGE)
    xy = yz = zx = mass = energy = rx = ry = rz = gx = gy = gz = bx = by = bz = rm = gm = bm = splat(0)
    for k in range(27):
        for at in range(4 * k * LANES, 4 * (k + 1) * LANES, LANES):
            prefetch(later[0], at)
        prefetch(later[1], k * LANES)
        prefetch(later[2], k * LANES)
        if k == 13:
            continue
        r, g, b, x, y, z, present, _ = gather_columns(packed, near, k, 27)
        r, g, b = (r - own_r) * present, (g - own_g) * present, (b - own_b) * present
        store(columns, k * LANES, r)
        store(columns, (COLUMNS + k) * LANES, g)
        store(columns, (2 * COLUMNS + k) * LANES, b)
        x, y, z = x - own_x + splat(steps[k, 0]), y - own_y + splat(steps[k, 1]), z - own_z + splat(steps[k, 2])
        distance = fma(x, x, fma(y, y, fma(z, z, splat(SOFTENING))))
        w = present / (distance * distance)
        wx, wy, wz = w * x, w * y, w * z
        xx, yy, zz = fma(wx, x, xx), fma(wy, y, yy), fma(wz, z, zz)
        xy, yz, zx = fma(wx, y, xy), fma(wy, z, yz), fma(wz, x, zx)
        rx, ry, rz, rm = fma(wx, r, rx), fma(wy, r, ry), fma(wz, r, rz), fma(w, r, rm)
        gx, gy, gz, gm = fma(wx, g, gx), fma(wy, g, gy), fma(wz, g, gz), fma(w, g, gm)
        bx, by, bz, bm = fma(wx, b, bx), fma(wy, b, by), fma(wz, b, bz), fma(w, b, bm)
        mass, energy = mass + w, fma(w, fma(r, r, fma(g, g, b * b)), energy)

    # The symmetric 3x3 system, by cofactors.
    c00, c01, c02 = yy * zz - yz * yz, zx * yz - xy * zz, xy * yz - zx * yy
    c11, c12, c22 = xx * zz - zx * zx, xy * zx - xx * yz, xx * yy - xy * xy
    inverse, each = splat(1) / (xx * c00 + xy * c01 + zx * c02), splat(1) / (mass + splat(1e-20))
    for channel, (u, v, t, total) in enumerate(((rx, ry, rz, rm), (gx, gy, gz, gm), (bx, by, bz, bm))):
        at = (channel * COLUMNS + 27) * LANES
        store(columns, at, (c00 * u + c01 * v + c02 * t) * inverse)
        store(columns, at + LANES, (c01 * u + c11 * v + c12 * t) * inverse)
        store(columns, at + 2 * LANES, (c02 * u + c12 * v + c22 * t) * inverse)
        store(columns, at + 3 * LANES, total * each)
    return sqrt(energy * each / splat(3)) + splat(NOISE_FLOOR)


@Kernel
def _shapes(
    offset: Array, starts: Array, color: Array, place: Array, kind: Array, packed: Array, traits: Array
) -> None:
    """Write the unscaled traits but the contrast. Pack a row of zeros, for no voxel; then color, anchor and a 1."""
    for field in range(8):
        packed[0, field] = 0
    for v in prange(len(traits)):
        begin, end, row = np.uint64(starts[v]), np.uint64(starts[v + 1]), traits[v]
        sx = sy = sz = xx = yy = zz = xy = yz = zx = 0.0
        for slot in range(begin, end):
            x, y, z = np.float64(offset[slot, 0]), np.float64(offset[slot, 1]), np.float64(offset[slot, 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, yz, zx = xy + x * y, yz + y * z, zx + z * x
        each = 1 / (end - begin) if end > begin else 0.0
        sx, sy, sz = sx * each, sy * each, sz * each
        row[0], row[1], row[2], row[3] = np.sqrt(each), sx, sy, sz
        row[4], row[5], row[6] = xx * each - sx * sx, yy * each - sy * sy, zz * each - sz * sz
        row[7], row[8], row[9] = xy * each - sx * sy, yz * each - sy * sz, zx * each - sz * sx
        sampled = kind[v] == Kind.SAMPLE.value
        for axis in range(3):
            anchor = place[v, axis] if sampled else row[1 + axis]
            packed[v + 1, axis], packed[v + 1, 3 + axis], row[10 + axis] = (
                color[v, axis],
                anchor,
                anchor - row[1 + axis],
            )
        packed[v + 1, 6], packed[v + 1, 7] = 1, 0
        row[13], row[14], row[15] = (
            0,
            kind[v] != Kind.MEAN.value,
            np.int32(sampled) - np.int32(kind[v] == Kind.NONE.value),
        )


@Kernel
def _differences(
    packed: Array,
    table: Array,
    steps: Array,
    halves: Array,
    scales: Array,
    out: Array,
    traits: Array,
    contrast: Array,
    scratch: Array,
) -> None:
    """The outputs are padded to whole vectors of voxels. Row -1 of `packed` is the one for no voxel."""
    parts, size = len(scratch), 3 * COLUMNS
    for part in prange(parts):
        near, columns = np.empty(LANES * 27, np.int32), scratch[part]
        begin, end = share(part, parts, len(out) // LANES)
        for first in range(begin * LANES, end * LANES, LANES):
            known = min(len(near), len(table) - 27 * first)
            for at in range(known):
                near[np.uint64(at)] = table[np.uint64(27 * first + at)]
            for at in range(known, len(near)):
                near[at] = -1
            later = out[first + LANES :], traits[first + LANES :], table[27 * (first + 2 * LANES) :]
            contrasts = _compare(packed, near, steps, columns, later)
            store(contrast, first, contrasts)
            store(columns, size * LANES, splat(1) / contrasts)
            for half in range(2):
                for column in range(0, size, LANES):
                    for lane, values in enumerate(gather_columns(columns, halves, 2 * column + half, 2)):
                        at = (first + 8 * half + lane) * size + column
                        store(out, at, values * splat(columns[size, 8 * half + lane]))
            for row in range(first, first + LANES):
                store(traits, row * TRAITS, load(traits, row * TRAITS) * load(scales, 0))
                traits[row, 13] = (np.log(contrast[row, 0]) - USUAL_LOG_CONTRAST) * scales[13]


def describe(members: Members, guide: PooledGuide, table: Tensor) -> Description:
    count = len(table)
    rows = count + -count % LANES
    packed, found = empty(count + 1, 8), (empty(rows, 3, COLUMNS), empty(rows, TRAITS), empty(rows, 1))
    colored = floats(guide.color), floats(guide.offset), guide.kind
    _shapes(members.offset, members.starts, *colored, packed, found[1][:count])
    scratch = empty(threads(), 3 * COLUMNS + 1, LANES).zero_()
    _differences(packed[1:], table.view(-1), _STEPS, _HALVES, _SCALES, *found, scratch)
    return Description(*(values[:count] for values in found))
