"""The likely grids of a guide whose points lie on a lattice."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from torch import Tensor

from common.ops.voxelize import Triple, voxelize
from common.spacing import bounds, is_voxelized, lattice_step, low_corner, on_lattice, probe
from common.tasks import grid_origin
from common.understanding.layout import Layout

_PARTS = 1, 2, 3, 4, 5, 7, 8, 10, 15, 16  # of a whole, in the ratios that people and codecs scale by
_USUAL_SCALES = 2, 4, 8, 16, 32
_TRIES = 6
_SPARSE = 1000  # squared steps for each point: a surface has about one, and far-flung parts have more


def lattice_layouts(low: Tensor, dense: Tensor, size: float | None, origin: Triple | None) -> Iterator[Layout]:
    """Yield them, the likeliest first."""
    step, whole = size or lattice_step(low), is_voxelized(low)
    too_few = step and not size and len(low) < len(dense) and _too_fine(step, low, dense)
    if step and not too_few and on_lattice(low, step):
        # Rounding must not depend on the points' order.
        first = low[0].tolist() if is_voxelized(2 * probe(low)) else low_corner(low)
        if origin:
            yield Layout(grid_origin(dense, step, origin), step, "on the given grid")
        else:
            yield Layout(grid_origin(dense, step, _anchored(first, -step / 2, step)), step, "at voxel centers")
            corner = grid_origin(dense, step, _anchored(first, 0, step))
            yield Layout(corner, step, "at voxel corners", shift=(step / 2, step / 2, step / 2))
    if whole:
        for scale, start in _scalings(bounds(low), bounds(dense), size, origin):
            x, y, z = start = grid_origin(dense, scale, start)
            shift = x + scale / 2, y + scale / 2, z + scale / 2
            yield Layout(start, scale, "in their own integer grid", scale, shift)


def _too_fine(step: float, low: Tensor, dense: Tensor) -> bool:
    """Tell, without the cost of trying it, that a lattice is only the one that both clouds are stored on."""
    if step == 1 and is_voxelized(low) and is_voxelized(dense):
        return True
    some = probe(low)
    sparse = (float((some - some[0]).abs().max()) / step) ** 2 > _SPARSE * len(low)
    return sparse and len(voxelize([low], low_corner(low), 4 * step)[0]) > len(low) / 2


def _anchored(point: Sequence[float], shift: float, step: float) -> Triple:
    """Return point + shift; but 0 where that is a whole number of steps, so that points on a face keep their side."""
    x, y, z = (0.0 if abs(math.remainder(value + shift, step)) < 1e-3 * step else value + shift for value in point)
    return x, y, z


def _scalings(
    low: np.ndarray, dense: np.ndarray, size: float | None, origin: Triple | None
) -> list[tuple[float, Triple]]:
    """Return the scales and origins that best take the dense cloud's (2, 3) bounds to the guide's.

    Coordinates may have been counted from 0 or from the low corner, and floored or rounded.
    """
    here, there = float(np.ptp(low, axis=0).max()), float(np.ptp(dense, axis=0).max())
    if not here:
        return []
    near = (round(there / (here + slack) * parts) / parts for parts in _PARTS for slack in (0, 1, -0.9))
    scales = [size] if size else [scale for scale in dict.fromkeys([*near, *_USUAL_SCALES]) if scale > 1]
    misfits = {}
    for scale, counted, rounded in product(scales, (0, 1), (0, 0.5)):
        x, y, z = origin or (counted * (dense[0] - low[0] * scale) - rounded * scale).tolist()
        room = (np.floor((dense - (x, y, z)) / scale) - low) * [[-1], [1]]  # voxels of the dense cloud past the guide
        if room.max() > 2 and not counted and scale in (size, *_USUAL_SCALES) and room.min() >= 0:
            misfits[float(scale), (x, y, z)] = 2 + 1 / scale  # the guide may cover only a part
        elif size or np.abs(room).max() <= 2:
            misfits.setdefault((float(scale), (x, y, z)), np.abs(room).mean())
    return sorted(misfits, key=misfits.__getitem__)[:_TRIES]
