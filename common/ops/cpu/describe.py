"""Voxel descriptions, with a voxel's 27 neighbors in the lanes of two vectors."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, helper, share, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, gather_columns, load, prefetch, splat, store, totals
from common.ops.describe import COLUMNS, NOISE_FLOOR, RIDGE, SOFTENING, TRAIT_SCALES, TRAITS, USUAL_LOG_CONTRAST, Description
from common.ops.voxelize import Members
from common.grid import Kind, PooledGuide
from common.ops.neighbor_table import CUBE

_STEPS = np.zeros((3, COLUMNS), np.float32)
_STEPS[:, :27] = np.transpose(CUBE)
_BLOCK = 16  # voxels whose neighbors are listed together, so that no load waits on the store before it
_SCALES = np.float32(TRAIT_SCALES)


@helper
def _compare(packed: Array, near: Array, own: Array, steps: Array, out: Array) -> np.float32:
    """Write one voxel's differences, and return its contrast."""
    xx = yy = zz = xy = yz = zx = mass = energy = splat(0)
    rx = ry = rz = gx = gy = gz = bx = by = bz = rm = gm = bm = splat(0)
    for at in (0, LANES):
        r, g, b, x, y, z, present, _ = gather_columns(packed, near, at)
        r = (r - splat(own[0])) * present
        g = (g - splat(own[1])) * present
        b = (b - splat(own[2])) * present
        store(out, at, r)
        store(out, COLUMNS + at, g)
        store(out, 2 * COLUMNS + at, b)
        x = x - splat(own[3]) + load(steps, at)
        y = y - splat(own[4]) + load(steps, COLUMNS + at)
        z = z - splat(own[5]) + load(steps, 2 * COLUMNS + at)
        distance = fma(x, x, fma(y, y, fma(z, z, splat(SOFTENING))))
        w = present / (distance * distance)
        wx, wy, wz = w * x, w * y, w * z
        xx, yy, zz = fma(wx, x, xx), fma(wy, y, yy), fma(wz, z, zz)
        xy, yz, zx = fma(wx, y, xy), fma(wy, z, yz), fma(wz, x, zx)
        rx, ry, rz, rm = fma(wx, r, rx), fma(wy, r, ry), fma(wz, r, rz), fma(w, r, rm)
        gx, gy, gz, gm = fma(wx, g, gx), fma(wy, g, gy), fma(wz, g, gz), fma(w, g, gm)
        bx, by, bz, bm = fma(wx, b, bx), fma(wy, b, by), fma(wz, b, bz), fma(w, b, bm)
        mass, energy = mass + w, fma(w, fma(r, r, fma(g, g, b * b)), energy)
    total, squares, _ = totals(mass, energy, energy)
    each = np.float32(1) / max(total, np.float32(1e-6))
    contrast = np.sqrt(squares * each / np.float32(3)) + np.float32(NOISE_FLOOR)
    scale = np.float32(1) / contrast
    for at in range(0, 3 * COLUMNS, LANES):
        store(out, at, load(out, at) * splat(scale))

    # The symmetric 3x3 system, by cofactors.
    a, d, f = totals(xx, yy, zz)
    a, d, f = a + np.float32(RIDGE), d + np.float32(RIDGE), f + np.float32(RIDGE)
    p, q, s = totals(xy, yz, zx)
    c00, c01, c02 = d * f - q * q, s * q - p * f, p * q - s * d
    c11, c12, c22 = a * f - s * s, p * s - a * q, a * d - p * p
    inverse = scale / (a * c00 + p * c01 + s * c02)
    sides, means = (totals(rx, ry, rz), totals(gx, gy, gz), totals(bx, by, bz)), totals(rm, gm, bm)
    for channel in range(3):
        u, v, t = sides[channel]
        out[channel, 27] = (c00 * u + c01 * v + c02 * t) * inverse
        out[channel, 28] = (c01 * u + c11 * v + c12 * t) * inverse
        out[channel, 29] = (c02 * u + c12 * v + c22 * t) * inverse
        out[channel, 30] = means[channel] * each * scale
    return contrast


@Kernel
def _shapes(offset: Array, starts: Array, color: Array, place: Array, kind: Array, packed: Array, traits: Array) -> None:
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
            packed[v + 1, axis], packed[v + 1, 3 + axis], row[10 + axis] = color[v, axis], anchor, anchor - row[1 + axis]
        packed[v + 1, 6], packed[v + 1, 7] = 1, 0
        row[13], row[14], row[15] = 0, kind[v] != Kind.MEAN.value, np.int32(sampled) - np.int32(kind[v] == Kind.NONE.value)


@Kernel
def _differences(
    packed: Array, table: Array, steps: Array, scales: Array, out: Array, traits: Array, contrast: Array, parts: int
) -> None:
    for part in prange(parts):
        near = np.zeros((_BLOCK, COLUMNS), np.uint32)
        begin, end = share(part, parts, len(out))
        for first in range(begin, end, _BLOCK):
            count = min(_BLOCK, end - first)
            for i in range(count):
                for k in range(27):
                    near[np.uint64(i), k] = table[np.uint64(first + i), k] + 1
                near[np.uint64(i), 13] = 0
            for i in range(count):
                voxel = np.uint64(first + i)
                for at in range(0, 3 * COLUMNS, LANES):
                    prefetch(out, (first + i + _BLOCK) * 3 * COLUMNS + at)
                contrast[voxel, 0] = _compare(packed, near[np.uint64(i)], packed[first + i + 1], steps, out[voxel])
            for row in range(first, first + count):
                store(traits, row * TRAITS, load(traits, row * TRAITS) * load(scales, 0))
                traits[row, 13] = (np.log(contrast[row, 0]) - USUAL_LOG_CONTRAST) * scales[13]


def describe(members: Members, guide: PooledGuide, table: Tensor) -> Description:
    count = len(table)
    packed, found = empty(count + 1, 8), Description(empty(count, 3, COLUMNS), empty(count, TRAITS), empty(count, 1))
    _shapes(members.offset, members.starts, floats(guide.color), floats(guide.offset), guide.kind, packed, found.traits)
    _differences(packed, table, _STEPS, _SCALES, *found, threads())
    return found
