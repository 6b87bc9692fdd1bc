"""A model of your own: one sparse convolution on the voxels, and an MLP on each point."""

import torch
from torch import Tensor, nn

from common.batch import Batch
from common.model import Model
from cunet_lightning.layers import Conv


class OwnModel(Model):
    architecture = "own_model"  # its name in pyproject.toml, and in the weights that it saves

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.width = width
        self.conv = Conv(3, width, stencil=27)
        self.head = nn.Sequential(nn.Linear(width + 3, width), nn.ReLU(), nn.Linear(width, 3))

    @property
    def settings(self) -> dict[str, int]:
        """The arguments that build it again."""
        return {"width": self.width}

    @property
    def reach(self) -> int:
        """How many voxels away it looks. Large clouds are colored in tiles with this much margin."""
        return 1

    def forward(self, batch: Batch) -> Tensor:
        members, colors = batch.grid.members, batch.pooled.color  # mid-gray where there is no guide
        features = self.conv(colors - 0.5, batch.grid)
        inputs = torch.cat([features[members.parent], members.unsort(members.offset)], 1)
        return colors[members.parent] + 0.1 * self.head(inputs)
