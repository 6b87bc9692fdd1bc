"""Write a tile's colors back into the whole cloud's."""

from torch import Tensor

from common.ops.backends import implementation
from common.ops.voxelize import Members


def put_voxels(out: Tensor, colors: Tensor, points: Tensor, members: Members, kept: Tensor) -> None:
    """Do out[points] = colors, both (_, 3) float32, for the points in the voxels where kept (V,) is true.

    points and members are from `take_voxels`.
    """
    implementation("put_voxels", out.device)(out, colors, points, members, kept)


def reference(out: Tensor, colors: Tensor, points: Tensor, members: Members, kept: Tensor) -> None:
    out[points] = colors.where(kept[members.parent, None], out[points])
