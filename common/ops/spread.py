"""Give empty voxels the colors of their neighbors."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.neighbor_table import CUBE
from common.ops.packed import beside

SOFTENING = 0.2  # squared voxels


def spread(color: Tensor, known: Tensor, place: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Return (V, 3) colors and which are known, once each unknown voxel has blended those of its known neighbors.

    A neighbor weighs about distance^-4, between the (V, 3) places, which are in voxels from each one's center.
    table has 27 columns. It passes no gradient.
    """
    return implementation("spread", color.device)(color.detach(), known, place, table)


def reference(color: Tensor, known: Tensor, place: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    step = place[table] - place[:, None] + beside(place, CUBE)
    weight = ((table >= 0) & known[table]) / (step.square().sum(2) + SOFTENING).square()
    total = weight.sum(1, keepdim=True)
    blended = (weight[..., None] * color[table]).sum(1) / total.clamp(min=1e-9)
    return torch.where(known[:, None], color, blended), total[:, 0] > 0
