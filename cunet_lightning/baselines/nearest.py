"""Devoxelization."""

from torch import Tensor

from common.batch import Batch
from common.model import Model


class Nearest(Model):
    """Each point takes its voxel's color: the paper's devoxelization, which on a grid is the nearest color."""

    @property
    def reach(self) -> int:
        return 0

    def forward(self, batch: Batch) -> Tensor:
        return batch.pooled.color.index_select(0, batch.grid.members.parent)
