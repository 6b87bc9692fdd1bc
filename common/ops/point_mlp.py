"""The paper's implicit head: a three-layer MLP on a voxel's feature and a point's offset."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.voxelize import Members

Layer = tuple[Tensor, Tensor]  # weight (in, out) and bias (out,)


def point_mlp(code: Tensor, directions: Tensor, middle: Layer, last: Layer, members: Members, base: Tensor) -> Tensor:
    """Return (N, 3): base[v] + last(relu(middle(relu(code[v] + offset @ directions)))) at each point of voxel v.

    The first layer comes split into its per-voxel part, code (V, H), and its per-offset part, directions (3, H),
    so the voxels' features are never copied to the points. base is (V, 3).
    """
    return implementation("point_mlp", code.device)(code, directions, middle, last, members, base)


def reference(code: Tensor, directions: Tensor, middle: Layer, last: Layer, members: Members, base: Tensor) -> Tensor:
    voxel = members.voxel_of_slot
    hidden = torch.addmm(code.index_select(0, voxel), members.offset, directions).relu_()
    hidden = torch.addmm(middle[1], hidden, middle[0]).relu_()
    return members.unsort(torch.addmm(last[1], hidden, last[0]) + base[voxel])
