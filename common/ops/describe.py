"""Describe each voxel: how its color differs from its neighbors', whatever the contrast, and the shape in it."""

from typing import NamedTuple

import torch
from torch import Tensor

from common.grid import Kind, PooledGuide
from common.ops import voxel_mean
from common.ops.backends import implementation
from common.ops.neighbor_table import CUBE
from common.ops.packed import beside
from common.ops.voxelize import Members

COLUMNS = 32
SLOPE = slice(27, 30)  # of the columns
TRAITS = 16
# Each trait is scaled to a spread of about 1.
TRAIT_SCALES = (2.0, 4.0, 4.0, 4.0, 12.0, 12.0, 12.0, 24.0, 24.0, 24.0, 4.0, 4.0, 4.0, 0.7, 1.0, 1.0)
USUAL_LOG_CONTRAST = -4.0
SOFTENING = 0.1  # squared voxels: keeps a neighbor that is almost on top of us from ruling the fit
RIDGE = 0.1  # across a surface nothing fixes the slope, so it is pulled to zero
NOISE_FLOOR = 1 / 255  # differences much smaller than one 8-bit step are not magnified


class Description(NamedTuple):
    """V voxels. A color lies at its anchor: the dense points' centroid for a mean, its own place for a sample."""

    # (V, 3, 32), over the contrast. For each channel: the 27 neighbors' colors less the voxel's own (0 where there is
    # none), the least-squares slope through the anchors, the weighted mean difference, and a zero.
    differences: Tensor
    # (V, 16). The dense points' count^-1/2, centroid, and covariance as xx, yy, zz, xy, yz, zx, in voxels; the anchor
    # less the centroid; the log contrast; 1 unless the color is an exact mean; 1 for a sample and -1 for no color.
    traits: Tensor
    contrast: Tensor  # (V, 1): the weighted root mean square difference, plus NOISE_FLOOR


def describe(members: Members, guide: PooledGuide, table: Tensor) -> Description:
    """Describe the voxels, given their dense points, their guide and the 27-neighbor table. It passes no gradient."""
    with torch.no_grad(), torch.autocast(table.device.type, enabled=False):
        return implementation("describe", table.device)(members, guide, table)


def reference(members: Members, guide: PooledGuide, table: Tensor) -> Description:
    def products(xyz: Tensor) -> Tensor:
        return torch.cat([xyz * xyz, xyz * xyz.roll(-1, 1)], 1)

    counts, kind, color = members.counts[:, None], guide.kind[:, None], guide.color
    centroid = voxel_mean.reference(members.offset, members, True)
    covariance = voxel_mean.reference(products(members.offset), members, True) - products(centroid)
    anchor = torch.where(kind == Kind.SAMPLE, guide.offset, centroid)

    present = (table >= 0)[..., None]
    present[:, 13] = False
    change = (color[table] - color[:, None]) * present
    step = anchor[table] - anchor[:, None] + beside(anchor, CUBE)
    weight = present / (step.square().sum(2, keepdim=True) + SOFTENING).square()
    normal = (weight * step).mT @ step + RIDGE * torch.eye(3, device=color.device)
    slope = torch.linalg.solve_ex(normal, (weight * step).mT @ change).result
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1e-6)
    contrast = (weight * change.square()).sum(1).mean(1, keepdim=True).sqrt() + NOISE_FLOOR
    mean = (weight * change).sum(1, keepdim=True)
    differences = torch.cat([change, slope, mean, torch.zeros_like(mean)], 1) / contrast[..., None]

    shape = [torch.where(counts > 0, counts.rsqrt(), 0), centroid, covariance, anchor - centroid]
    kinds = [kind != Kind.MEAN, (kind == Kind.SAMPLE).float() - (kind == Kind.NONE).float()]
    traits = torch.cat([*shape, contrast.log() - USUAL_LOG_CONTRAST, *kinds], 1) * beside(color, TRAIT_SCALES)
    return Description(differences.mT.contiguous(), traits, contrast)
