"""Measure how the colors round some voxels vary."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.describe import SOFTENING
from common.ops.neighbor_table import CUBE
from common.ops.packed import beside

RIDGE = 0.03  # across a surface nothing fixes the slope
FLAT = 1e-7  # keeps rounding out, where the colors lie on a line


def roughness(color: Tensor, place: Tensor, rows: Tensor, table: Tensor) -> Tensor:
    """Return (P, 5): how the colors of the voxels in (P,) rows differ from their neighbors'.

    First is the differences' mean square, weighed by nearness. Second is, roughly, that along the direction of color
    that varies least. The rest is the color left at the voxel itself by a linear fit through the (V, 3) places, which
    are in voxels from each center. table has 27 columns and V rows.
    """
    return implementation("roughness", color.device)(color.detach(), place, rows, table)


def reference(color: Tensor, place: Tensor, rows: Tensor, table: Tensor) -> Tensor:
    near = table[rows]
    present = ((near >= 0) & (near != rows[:, None]))[..., None]
    change = ((color[near] - color[rows, None]) * present).double()
    step = (place[near] - place[rows, None]).double() + beside(place, CUBE)
    weight = present / (step.square().sum(2, keepdim=True) + SOFTENING).square()
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1e-9)
    terms = torch.nn.functional.pad(step, (0, 1), value=1.0)
    normal = (weight * terms).mT @ terms + beside(step, [RIDGE, RIDGE, RIDGE, 1e-9]).diag()
    left = torch.linalg.solve_ex(normal, (weight * terms).mT @ change).result[:, 3]
    spread = change.mT @ change / present.sum(1, keepdim=True).clamp(min=1)
    cofactors = torch.linalg.cross(spread.roll(2, 1), spread.roll(1, 1))
    minors, trace = (matrix.diagonal(dim1=1, dim2=2).sum(1) for matrix in (cofactors, spread))
    least = (cofactors * spread)[:, 0].sum(1) / (minors + FLAT * trace.square() + 1e-30)
    return torch.column_stack([(weight * change.square()).sum(1).mean(1), least, left]).float()
