"""The paper's task: how a guide of exact voxel means is made from a colored cloud."""

import math

from torch import Tensor

from common.grid import Guide, Kind
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Members, Triple, voxelize
from common.spacing import is_voxelized


def grid_origin(xyz: Tensor, size: float, origin: Triple = (0.0, 0.0, 0.0)) -> Triple:
    """Move a whole-sized grid half a step back on a voxelized cloud, whose point p stands for the cube p +- 0.5.

    No point changes voxel, and each voxel's center becomes the middle of its points.
    """
    if size % 1 or not is_voxelized(xyz):
        return origin
    x, y, z = (math.ceil(value - 1e-3) - 0.5 for value in origin)
    return x, y, z


def first_points(members: Members) -> Tensor:
    """Return the index of each voxel's first point."""
    return members.order[members.starts[:-1]]


def downsample(xyz: Tensor, rgb: Tensor, origin: Triple, size: float) -> Guide:
    """Return the paper's guide: the mean color at each voxel's center."""
    coords, (members,) = voxelize([xyz], origin, size)
    return Guide((coords.double() + 0.5) * size + xyz.new_tensor(origin), voxel_mean(rgb, members), Kind.MEAN)
