"""Select some voxels, with their points."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.voxelize import Members


def take_voxels(members: Members, voxels: Tensor) -> tuple[Tensor, Members]:
    """Return the (n,) int32 points in the listed (v,) voxels, voxel by voxel, and their members."""
    return implementation("take_voxels", voxels.device)(members, voxels)


def reference(members: Members, voxels: Tensor) -> tuple[Tensor, Members]:
    counts = members.starts[voxels + 1] - members.starts[voxels]
    starts = torch.cat([counts.new_zeros(1), counts.cumsum(0, dtype=torch.int32)])
    parent = torch.repeat_interleave(counts)
    order = torch.arange(len(parent), dtype=torch.int32, device=voxels.device)
    slots = order + (members.starts[voxels] - starts[:-1])[parent]
    return members.order[slots], Members(parent, order, starts, members.offset[slots])
