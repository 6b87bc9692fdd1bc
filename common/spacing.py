"""How far apart a cloud's points are."""

import math

import numpy as np
import torch
from torch import Tensor

from common.ops.voxelize import Triple, voxelize

_PROBES = 1024
_LATTICE_SLACK = 0.02  # of a step: float32 and six printed digits move points this far
_POINTS_A_VOXEL = 12  # enough that chance leaves few voxels of the surface empty


def probe(xyz: Tensor) -> Tensor:
    """Return about a thousand points from all over the file."""
    return xyz[:: max(1, len(xyz) // _PROBES)].contiguous()


def is_voxelized(xyz: Tensor) -> bool:
    """Tell whether a cloud has whole-number coordinates, as MPEG's frames do."""
    some = probe(xyz)
    return bool((some == some.round()).all())


def low_corner(xyz: Tensor) -> Triple:
    x, y, z = (float(column.min()) for column in xyz.T)
    return x, y, z


def bounds(xyz: Tensor) -> np.ndarray:
    """Return the bounding box's low and high corners, as (2, 3)."""
    return torch.stack([torch.stack(column.aminmax()) for column in xyz.T], 1).cpu().numpy()


def extent(xyz: Tensor) -> float:
    """Return the longest side of the bounding box."""
    return float(np.ptp(bounds(xyz), axis=0).max())


def on_lattice(xyz: Tensor, step: float) -> bool:
    """Tell whether the points lie whole steps apart, as far as a file's precision lets them."""
    steps = (probe(xyz) - xyz[0]) / step
    return bool((steps - steps.round()).abs().max() < _LATTICE_SLACK)


def lattice_step(xyz: Tensor) -> float | None:
    """Return the step of the cubic lattice that the points lie on, if they do."""
    values = [torch.from_numpy(np.unique(column)) for column in xyz.T.cpu().numpy()]
    gaps = torch.cat([column.diff() for column in values]).sort().values
    gaps = gaps[gaps > 1e-9 * gaps[-1:].sum()]
    if len(gaps) == 0:
        return None
    step = float(gaps[gaps < 1.5 * gaps[0]].mean())
    spans = torch.cat([column - column[0] for column in values])
    for reach in (1e2, 1e4, 1e6, math.inf):  # each fit counts the steps in longer spans correctly
        counts = (spans / step).round()
        near = (counts <= reach) & (counts > 0)
        step = float(spans[near] @ counts[near] / counts[near].square().sum()) if near.any() else step
    misfit = float((spans - (spans / step).round() * step).abs().max())
    if misfit > _LATTICE_SLACK * step:
        return None
    # The roundest number that fits as well is the one that somebody typed.
    rounded = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if abs(value / step - 1) * float(spans.max()) <= 2 * misfit + 1e-9 * step)


def surface_spacing(xyz: Tensor) -> float:
    """Return the side of the voxel that would hold one point of this surface on average; 1 for a single spot."""
    corner, side = low_corner(xyz), extent(xyz)
    if side == 0:
        return 1.0
    spacing = side / math.sqrt(len(xyz))
    for _ in range(10):  # several rounds only when far-flung points inflate the first guess
        size = spacing * math.sqrt(_POINTS_A_VOXEL)
        before, spacing = spacing, size * math.sqrt(len(voxelize([xyz], corner, size)[0]) / len(xyz))
        if abs(spacing / before - 1) < 0.1 or len(xyz) < 4 * _POINTS_A_VOXEL or spacing < 1e-12 * side:
            break
    return spacing


def base_spacing(xyz: Tensor) -> float:
    """Return the length that a ratio multiplies: 1 for a voxelized cloud, else its `surface_spacing`."""
    return 1.0 if is_voxelized(xyz) else surface_spacing(xyz)
