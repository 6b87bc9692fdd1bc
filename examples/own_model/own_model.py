"""A model of your own: a point's place in its voxel decides how much of each neighbor's color it takes."""

from torch import Tensor, nn

from common.batch import Batch
from common.model import Model


class OwnModel(Model):
    architecture = "own_model"  # its name in pyproject.toml, and in the weights that it saves

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.width = width
        self.mlp = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, 27))

    @property
    def settings(self) -> dict[str, int]:
        """The arguments that build it again."""
        return {"width": self.width}

    @property
    def reach(self) -> int:
        """How many voxels away it looks. Large clouds are colored in tiles with this much margin."""
        return 1

    def forward(self, batch: Batch) -> Tensor:
        members, colors = batch.grid.members, batch.pooled.color  # (V, 3): mid-gray where there is no guide
        table = batch.grid.neighbors(27)  # (V, 27): each voxel's neighbors, or -1
        differences = (colors[table] - colors[:, None]) * (table >= 0)[..., None]
        weights = self.mlp(members.unsort(members.offset)) / 8  # (N, 27)
        return colors[members.parent] + (weights[:, None] @ differences[members.parent])[:, 0]
