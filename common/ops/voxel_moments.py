"""The shape of the points inside each voxel."""

import torch
from torch import Tensor

from common.ops import voxel_mean
from common.ops.backends import implementation
from common.ops.voxelize import Members

MOMENTS = 10


def voxel_moments(members: Members) -> Tensor:
    """Return (V, 10): count^-1/2, the centroid, and the covariance as xx, yy, zz, xy, yz, zx.

    Positions are in voxels, from the voxel's center. An empty voxel gets zeros.
    """
    return implementation("voxel_moments", members.offset.device)(members)


def reference(members: Members) -> Tensor:
    def products(xyz: Tensor) -> Tensor:
        return torch.cat([xyz * xyz, xyz * xyz.roll(-1, 1)], 1)

    centroid = voxel_mean.reference(members.offset, members, True)
    covariance = voxel_mean.reference(products(members.offset), members, True) - products(centroid)
    counts = members.counts[:, None]
    return torch.cat([torch.where(counts > 0, counts.rsqrt(), 0), centroid, covariance], 1)
