"""How far apart a cloud's points are."""

import math

from torch import Tensor

from common.ops.voxelize import Triple, voxelize

_PROBES = 1024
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


def surface_spacing(xyz: Tensor) -> float:
    """Return the side of the voxel that would hold one point of this surface on average; 1 for a single spot."""
    corner = low_corner(xyz)
    extent = max(float(column.max()) - low for column, low in zip(xyz.T, corner, strict=True))
    if extent == 0:
        return 1.0
    spacing = extent / math.sqrt(len(xyz))
    for _ in range(10):  # several rounds only when far-flung points inflate the first guess
        size = spacing * math.sqrt(_POINTS_A_VOXEL)
        before, spacing = spacing, size * math.sqrt(len(voxelize([xyz], corner, size)[0]) / len(xyz))
        if abs(spacing / before - 1) < 0.1 or len(xyz) < 4 * _POINTS_A_VOXEL or spacing < 1e-12 * extent:
            break
    return spacing


def base_spacing(xyz: Tensor) -> float:
    """Return the length that a ratio multiplies: 1 for a voxelized cloud, else its `surface_spacing`."""
    return 1.0 if is_voxelized(xyz) else surface_spacing(xyz)
