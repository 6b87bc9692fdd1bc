"""A color gradient in each voxel, fitted to its neighbors."""

import torch
from torch import Tensor

from common.batch import Batch
from common.grid import Kind
from common.model import Model
from common.ops.describe import SLOPE, describe
from common.ops.ridge_field import ridge_field


class Linear(Model):
    """The weighted least-squares gradient through the neighbors' colors, each placed at its points' centroid."""

    @property
    def reach(self) -> int:
        return 1

    def forward(self, batch: Batch) -> Tensor:
        guide, members = batch.pooled, batch.grid.members
        seen = describe(members, guide, batch.grid.neighbors(27))
        slope = seen.differences[..., SLOPE] * seen.contrast[..., None]
        # Three ridges that begin outside the voxel are the offset's x, y and z, each plus 1.
        planes = torch.cat([torch.eye(3), torch.ones(1, 3)]).to(slope).expand(len(slope), -1, -1)
        sampled = guide.kind == Kind.SAMPLE  # a sample keeps its color at its own place; a mean, at the centroid
        base = guide.color - (slope * (guide.offset[:, None] + 1)).sum(2) * sampled[:, None] if sampled.any() else None
        return ridge_field(planes, slope, members, guide.color if base is None else base, ~sampled)
