"""Color differences and the slope fit, with a voxel's 27 neighbors in the lanes of two vectors."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, empty, floats, helper, share, threads
from common.ops.cpu.simd import LANES, fma, load, splat, store, totals, where_positive
from common.ops.differences import COLUMNS, NOISE_FLOOR, RIDGE, SOFTENING
from common.ops.neighbor_table import CUBE

_STEPS = np.zeros((3, COLUMNS), np.float32)
_STEPS[:, :27] = np.transpose(CUBE)
_BLOCK = 16  # gathered ahead, so that vector loads do not wait on the scalar stores that feed them
_FIELDS = 7  # red, green, blue, x, y, z, present


@helper
def _gather(color: Array, anchor: Array, table: Array, voxel: np.uint64, near: Array) -> None:
    for k in range(27):
        row = table[voxel, k]
        other = np.uint64(row) if row >= 0 else voxel
        for axis in range(3):
            near[axis, k], near[3 + axis, k] = color[other, axis], anchor[other, axis]
        near[6, k] = other != voxel


@helper
def _describe(near: Array, steps: Array, out: Array) -> np.float32:
    xx = yy = zz = xy = yz = zx = mass = energy = splat(0)
    rx = ry = rz = gx = gy = gz = bx = by = bz = rm = gm = bm = splat(0)
    for at in (0, LANES):
        present = load(near, 6 * COLUMNS + at)
        r = where_positive(present, load(near, at) - splat(near[0, 13]))
        g = where_positive(present, load(near, COLUMNS + at) - splat(near[1, 13]))
        b = where_positive(present, load(near, 2 * COLUMNS + at) - splat(near[2, 13]))
        store(out, at, r)
        store(out, COLUMNS + at, g)
        store(out, 2 * COLUMNS + at, b)
        x = load(near, 3 * COLUMNS + at) - splat(near[3, 13]) + load(steps, at)
        y = load(near, 4 * COLUMNS + at) - splat(near[4, 13]) + load(steps, COLUMNS + at)
        z = load(near, 5 * COLUMNS + at) - splat(near[5, 13]) + load(steps, 2 * COLUMNS + at)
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
    color: Array, anchor: Array, table: Array, steps: Array, out: Array, contrast: Array, scratch: Array
) -> None:
    parts = len(scratch)
    for part in prange(parts):
        near = scratch[part]
        begin, end = share(part, parts, len(out))
        for first in range(begin, end, _BLOCK):
            count = min(_BLOCK, end - first)
            for i in range(count):
                _gather(color, anchor, table, np.uint64(first + i), near[i])
            for i in range(count):
                contrast[first + i] = _describe(near[i], steps, out[first + i])


def differences(color: Tensor, anchor: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    out, contrast = empty(len(color), 3, COLUMNS), empty(len(color))
    scratch = empty(threads(), _BLOCK, _FIELDS, COLUMNS).zero_()
    _differences(floats(color), floats(anchor), table, _STEPS, out, contrast, scratch)
    return out, contrast
