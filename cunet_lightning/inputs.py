"""What the network sees of each voxel."""

from functools import cached_property

import torch
from torch import Tensor

from common.batch import Batch
from common.grid import Kind
from common.ops.differences import COLUMNS, NOISE_FLOOR, differences
from common.ops.voxel_moments import voxel_moments

DIFFERENCES = 3 * COLUMNS
TRAITS = 16
_MOMENT_SCALES = (2.0, 4.0, 4.0, 4.0, 12.0, 12.0, 12.0, 24.0, 24.0, 24.0)  # to a spread of about 1


class Inputs:
    """A batch's per-voxel features. Each is computed when a switch first asks for it."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.grid, self.guide = batch, batch.grid, batch.pooled

    @cached_property
    def _moments(self) -> Tensor:
        return voxel_moments(self.grid.members)

    @cached_property
    def _anchor(self) -> Tensor:
        return torch.where((self.guide.kind == Kind.SAMPLE)[:, None], self.guide.offset, self._moments[:, 1:4])

    @cached_property
    def _contrasted(self) -> tuple[Tensor, Tensor]:
        table = self.grid.neighbors()
        assert table is not None
        return differences(self.guide.color, self._anchor, table)

    @property
    def differences(self) -> Tensor:
        return self._contrasted[0]

    @cached_property
    def scale(self) -> Tensor:
        return self._contrasted[1][:, None] + NOISE_FLOOR

    @cached_property
    def traits(self) -> Tensor:
        kind, moments = self.guide.kind[:, None], self._moments
        columns = [
            moments * moments.new_tensor(_MOMENT_SCALES),
            (self._anchor - moments[:, 1:4]) * 4,
            (self.scale.log() + 4) * 0.7,
            kind != Kind.MEAN,
            (kind == Kind.SAMPLE).float() - (kind == Kind.NONE).float(),
        ]
        return torch.cat(columns, 1)
