"""CU-Net: a sparse convolutional trunk on the guide's voxels, and an implicit head on the dense points."""

from dataclasses import asdict
from typing import Any

from torch import Tensor

from common.batch import Batch
from common.grid import Kind
from common.model import Model
from common.ops.describe import COLUMNS, TRAITS, describe
from cunet_lightning.heads import FieldHead, MLPHead
from cunet_lightning.settings import Settings
from cunet_lightning.trunks import LightTrunk, PaperTrunk


class CUNet(Model):
    """The paper's network, or with other `Settings` any step from there to ours."""

    architecture = "cunet"

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.recipe = {"guide": True, "attributes": []}
        self.switches = switches = Settings(**settings)
        widths = [TRAITS] * switches.geometry + [3 * COLUMNS if switches.differences else 3]
        self.trunk = (PaperTrunk if switches.block == "paper" else LightTrunk)(widths, switches)
        self.head = (MLPHead if switches.head == "mlp" else FieldHead)(switches)

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.switches)

    @property
    def _blends(self) -> int:
        return self.switches.blends if self.switches.head == "field" else 0

    @property
    def _describes(self) -> bool:
        return self.switches.differences or self.switches.geometry or self._blends > 0

    @property
    def reach(self) -> int:
        return self._describes + len(self.trunk.convs) + self._blends

    def forward(self, batch: Batch) -> Tensor:
        switches, grid, guide = self.switches, batch.grid, batch.pooled
        seen = describe(grid.members, guide, grid.neighbors(27)) if self._describes else None
        inputs = [seen.traits] if seen and switches.geometry else []
        inputs.append(seen.differences.flatten(1) if seen and switches.differences else guide.color)
        return self.head(self.trunk(inputs, grid), batch, seen, guide.kind == Kind.MEAN if switches.centered else None)
