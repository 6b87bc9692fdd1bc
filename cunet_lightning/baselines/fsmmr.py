"""Frequency-selective mesh-to-mesh resampling (Heimann, Spruck and Kaup), as the CU-Net paper ran it, on the CPU."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.batch import Batch, exact_positions
from common.errors import InputError
from common.model import Model
from common.ops.cpu.jit import Array, Kernel, helper, subroutine
from common.ops.cpu.simd import LANES, at_most, first_lane, largest, load, maximum, splat, store
from common.ops.voxelize import voxelize

CUBE = 8  # dense voxels along a cube's side, and frequencies along each axis
STEPS = 1000
MAX_CUBE_POINTS = 1 << 16  # the tree's time is their square
_BASES = CUBE**2
_DECAY = 0.5
_PARTS = 256


@subroutine
def flatten(xyz: Array) -> Array:
    """Return (n, 2) places on a plane, by walking the Euclidean minimum spanning tree of (n, 3) points."""
    count, spreads = len(xyz), np.array([xyz[:, 0].var(), xyz[:, 1].var(), xyz[:, 2].var()])
    thin = spreads.argmin()
    x, y, z = xyz[:, 1 if thin == 0 else 0].copy(), xyz[:, 1 if thin == 2 else 2].copy(), xyz[:, thin].copy()
    places, gaps, sources, point = np.zeros((count, 2)), np.full(count, np.inf), np.zeros(count, np.int64), 0
    for _ in range(count - 1):  # Prim's algorithm; a gap of -1 marks a point in the tree
        gaps[point] = -1
        for other in range(count):
            gap = (x[other] - x[point]) ** 2 + (y[other] - y[point]) ** 2 + (z[other] - z[point]) ** 2
            sources[other] = point if gap < gaps[other] else sources[other]
            gaps[other] = min(gap, gaps[other])
        least = np.inf
        for other in range(count):
            if 0 <= gaps[other] < least:
                least, point = gaps[other], other
        source = sources[point]
        dx, dy, dz = x[point] - x[source], y[point] - y[source], z[point] - z[source]
        places[point, 0] = places[source, 0] + np.sign(dx) * np.sqrt(dx * dx + dz * dz)
        places[point, 1] = places[source, 1] + np.sign(dy) * np.sqrt(dy * dy + dz * dz)
    for axis in range(2):
        places[:, axis] -= places[:, axis].min()
    return places


@subroutine
def bases(places: Array) -> Array:
    """Return (n, 64): the orthonormal DCT basis of frequencies k and l, in column 8 k + l, at each place."""
    out, waves = np.empty((len(places), _BASES), np.float32), np.empty((2, CUBE))
    for point in range(len(places)):
        for axis in range(2):
            first = np.cos(np.pi * (2 * places[point, axis] - 1) / (2 * CUBE))
            waves[axis, 0], waves[axis, 1] = 1, first
            for k in range(2, CUBE):
                waves[axis, k] = 2 * first * waves[axis, k - 1] - waves[axis, k - 2]
            waves[axis, 0] = np.sqrt(0.5)
        for column in range(_BASES):
            out[point, column] = 2 / CUBE * waves[0, column // CUBE] * waves[1, column % CUBE]
    return out


@helper
def _step(gram: Array, worth: Array, left: Array, gains: Array, weights: Array) -> float:
    """Add the basis that is worth most. `left` is each basis's product with the residual. Return the worth."""
    top = splat(0)
    for at in range(0, _BASES, LANES):
        store(gains, at, load(left, at) * load(left, at) * load(worth, at))
        top = maximum(top, load(gains, at))
    most, hits = largest(top), 0
    for at in range(0, _BASES, LANES):
        hits |= at_most(splat(most), load(gains, at)) << at
    best = first_lane(hits)
    step = left[best] / gram[best, best]
    weights[best] += step
    for at in range(0, _BASES, LANES):
        store(left, at, load(left, at) - splat(step) * load(gram, best * _BASES + at))
    return most


@subroutine
def pursue(known: Array, colors: Array) -> Array:
    """Return (3, 64) weights of the bases, chosen greedily for each channel, given their (n, 64) values."""
    gram, left = np.zeros((_BASES, _BASES), np.float32), np.zeros((3, _BASES), np.float32)
    for point in range(len(known)):
        for column in range(_BASES):
            value = known[point, column]
            for other in range(_BASES):
                gram[column, other] += value * known[point, other]
            for channel in range(3):
                left[channel, column] += value * colors[point, channel]
    worth, gains, weights = np.zeros(_BASES, np.float32), np.empty(_BASES, np.float32), np.zeros_like(left)
    for column in range(_BASES):
        if gram[column, column] > 1e-12:  # or it vanishes at every known point
            worth[column] = _DECAY ** np.hypot(column // CUBE, column % CUBE) / gram[column, column]
    for _ in range(STEPS):
        most = 0.0
        for channel in range(3):
            most += _step(gram, worth, left[channel], gains, weights[channel])
        if most < 1e-12:  # all that is left is rounding
            break
    return weights


@Kernel
def _resample(xyz: Array, parent: Array, low: Array, colors: Array, order: Array, starts: Array, out: Array) -> None:
    for part in prange(_PARTS):
        for cube in range(part, len(starts) - 1, _PARTS):
            _resample_cube(xyz, parent, low, colors, order[starts[cube] : starts[cube + 1]], out)


@subroutine
def _resample_cube(xyz: Array, parent: Array, low: Array, colors: Array, rows: Array, out: Array) -> None:
    """The known points are the parents of the cube's own, whose rows list them in runs."""
    both, known, count = np.empty((2 * len(rows), 3)), np.empty((len(rows), 3), np.float32), 0
    for index in range(len(rows)):
        if index == 0 or parent[rows[index]] != parent[rows[index - 1]]:
            for axis in range(3):
                both[count, axis], known[count, axis] = (
                    low[parent[rows[index]], axis],
                    colors[parent[rows[index]], axis],
                )
            count += 1
    for index in range(len(rows)):
        for axis in range(3):
            both[count + index, axis] = xyz[rows[index], axis]
    values = bases(flatten(both[: count + len(rows)]))
    weights = pursue(values[:count], known[:count])
    for index in range(len(rows)):
        for channel in range(3):
            total = np.float32(0)
            for column in range(_BASES):
                total += values[count + index, column] * weights[channel, column]
            out[rows[index], channel] = total


class FSMMR(Model):
    """Each cube is flattened onto a plane, where cosines are fitted to the guide's colors."""

    @property
    def reach(self) -> int:
        return CUBE

    def forward(self, batch: Batch) -> Tensor:
        members, guide, xyz = batch.grid.members, batch.pooled, exact_positions(batch).cpu()
        low = (batch.grid.coords.double() + 0.5 + guide.offset) * batch.ratio
        # A lattice has many equal edges, and the rounding of float32 offsets must not choose among them.
        xyz, low = xyz.mul_(1024).round_().div_(1024), low.cpu().mul_(1024).round_().div_(1024)
        _, (cubes,) = voxelize([xyz], (0, 0, 0), CUBE)
        if int(cubes.counts.max()) > MAX_CUBE_POINTS:
            raise InputError(f"over {MAX_CUBE_POINTS:,} points crowd into one of FSMMR's cubes; choose another method")
        out = torch.empty(len(xyz), 3)
        _resample(xyz, members.voxel_of_slot.cpu(), low, guide.color.cpu(), cubes.order, cubes.starts, out)
        return members.unsort(out.to(batch.xyz.device))
