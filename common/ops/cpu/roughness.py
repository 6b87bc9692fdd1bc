"""The variation of color round each probed voxel."""

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, share, threads
from common.ops.cpu.memory import empty
from common.ops.describe import SOFTENING
from common.ops.neighbor_table import CUBE
from common.ops.roughness import FLAT, RIDGE

_STEPS = np.array(CUBE, np.float32)


@Kernel
def _measure(color: Array, place: Array, rows: Array, table: Array, steps: Array, out: Array, parts: int) -> None:
    for part in prange(parts):
        terms, sums = np.ones(8), np.empty((4, 8))  # x, y, z, 1, then the change of color
        for probe in range(*share(part, parts, len(rows))):
            voxel, count, energy = rows[probe], 0, 0.0
            rr = gg = bb = rg = gb = br = 0.0
            sums[:] = 0
            for k in range(27):
                other = table[voxel, k]
                if other < 0 or k == 13:
                    continue
                for axis in range(3):
                    terms[axis] = place[other, axis] - place[voxel, axis] + steps[k, axis]
                    terms[4 + axis] = color[other, axis] - color[voxel, axis]
                weight = 1 / (terms[0] ** 2 + terms[1] ** 2 + terms[2] ** 2 + SOFTENING) ** 2
                for row in range(4):
                    for column in range(8):
                        sums[row, column] += weight * terms[row] * terms[column]
                r, g, b, count = terms[4], terms[5], terms[6], count + 1
                rr, gg, bb, rg, gb, br = rr + r * r, gg + g * g, bb + b * b, rg + r * g, gb + g * b, br + b * r
                energy += weight * (r * r + g * g + b * b)
            mass = max(sums[3, 3], 1e-9)
            for axis in range(3):  # Gaussian elimination leaves the fit's constant in the last row
                sums[axis, axis] += RIDGE * mass
                for row in range(axis + 1, 4):
                    factor = sums[row, axis] / sums[axis, axis]
                    for column in range(8):
                        sums[row, column] -= factor * sums[axis, column]
            minors = rr * gg - rg * rg + gg * bb - gb * gb + bb * rr - br * br
            determinant = rr * (gg * bb - gb * gb) + rg * (gb * br - rg * bb) + br * (rg * gb - gg * br)
            out[probe, 0] = energy / (3 * mass)
            out[probe, 1] = determinant / (minors + FLAT * (rr + gg + bb) ** 2 + 1e-30) / max(count, 1)
            for channel in range(3):
                out[probe, 2 + channel] = sums[3, 4 + channel] / max(sums[3, 3], 1e-9)


def roughness(color: Tensor, place: Tensor, rows: Tensor, table: Tensor) -> Tensor:
    out = empty(len(rows), 5)
    _measure(floats(color), floats(place), rows.contiguous(), table, _STEPS, out, threads())
    return out
