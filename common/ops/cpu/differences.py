"""Color differences and the slope fit, with a voxel's 27 neighbors in the lanes of two vectors."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, helper, share, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, gather_columns, load, prefetch, splat, store, totals
from common.ops.differences import COLUMNS, NOISE_FLOOR, RIDGE, SOFTENING
from common.ops.neighbor_table import CUBE

_STEPS = np.zeros((3, COLUMNS), np.float32)
_STEPS[:, :27] = np.transpose(CUBE)
_BLOCK = 16  # voxels whose neighbors are listed, and whose fits are solved, together


@helper
def _describe(packed: Array, near: Array, own: Array, steps: Array, out: Array) -> np.float32:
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
    contrast = np.sqrt(squares * each / np.float32(3))
    scale = np.float32(1) / (contrast + np.float32(NOISE_FLOOR))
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
def _differences(
    color: Array, anchor: Array, table: Array, steps: Array, packed: Array, out: Array, contrast: Array, parts: int
) -> None:
    """`packed` is room for a row of zeros, which stands for no voxel, then each voxel's color, anchor and a 1."""
    for field in range(8):
        packed[0, field] = 0
    for v in prange(len(out)):
        for axis in range(3):
            packed[v + 1, axis], packed[v + 1, 3 + axis] = color[v, axis], anchor[v, axis]
        packed[v + 1, 6], packed[v + 1, 7] = 1, 0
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
                contrast[voxel] = _describe(packed, near[np.uint64(i)], packed[first + i + 1], steps, out[voxel])


def differences(color: Tensor, anchor: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    out, contrast = empty(len(color), 3, COLUMNS), empty(len(color))
    _differences(floats(color), floats(anchor), table, _STEPS, empty(len(color) + 1, 8), out, contrast, threads())
    return out, contrast
