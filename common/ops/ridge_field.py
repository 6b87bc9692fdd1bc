"""An implicit head of one hidden layer, whose weights all belong to the voxel."""

import torch
from torch import Tensor

from common.ops import voxel_mean
from common.ops.backends import implementation
from common.ops.voxelize import Members


def ridge_field(planes: Tensor, basis: Tensor, members: Members, base: Tensor, centered: Tensor) -> Tensor:
    """Return (N, 3): base[v] + basis[v] @ relu((x, y, z, 1) @ planes[v]) at each point's offset in its voxel v.

    planes is (V, 4, H), basis (V, 3, H), base (V, 3). Where centered (V,) is true, a voxel's results are
    shifted to average to its base. Gradients reach planes and basis.
    """
    return implementation("ridge_field", planes.device)(planes, basis, members, base.detach(), centered)


def reference(planes: Tensor, basis: Tensor, members: Members, base: Tensor, centered: Tensor) -> Tensor:
    voxel = members.voxel_of_slot
    hidden = torch.relu((planes[voxel, :3] * members.offset[..., None]).sum(1) + planes[voxel, 3])
    field = (basis[voxel] * hidden[:, None]).sum(2).float()
    shift = base - voxel_mean.reference(field, members, True) * centered[:, None]
    return members.unsort(field + shift[voxel])
