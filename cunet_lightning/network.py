"""CU-Net: a sparse convolutional trunk on the guide's voxels, and an implicit head on the dense points."""

from dataclasses import asdict
from typing import Any

from torch import Tensor

from common.batch import Batch
from common.grid import Kind
from common.model import Model
from common.ops.describe import COLUMNS, TRAITS, describe
from cunet_lightning.context import Context
from cunet_lightning.heads import FieldHead, MLPHead
from cunet_lightning.settings import Settings
from cunet_lightning.trunks import LightTrunk, PaperTrunk

_UNGUIDED_CONTEXT = 3  # it then sees about 30 m each way on LiDAR, twice as far as a Point2color patch reaches


class CUNet(Model):
    """The paper's network, or with other `Settings` any step from there to ours."""

    architecture = "cunet"

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.switches = switches = Settings(**settings)
        widths = [TRAITS] * switches.geometry + [3 * COLUMNS if switches.differences else 3]
        self.trunk = (PaperTrunk if switches.block == "paper" else LightTrunk)(widths, switches)
        self.head = (MLPHead if switches.head == "mlp" else FieldHead)(switches)
        self.context = Context(switches.width, switches.context) if switches.context else None

    def for_task(self, guided: bool, upright: bool) -> Model:
        """With no guide there are no colors to blend, and shape must tell: it gets the geometry and a wide view."""
        if guided:
            return self
        changes = {"differences": False, "blends": 0, "centered": False, "geometry": True}
        model = CUNet(**self.settings | changes | {"context": self.switches.context or _UNGUIDED_CONTEXT})
        return Model.for_task(model, guided, upright)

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
        return self._describes + len(self.trunk.convs) + self._blends + (self.context.reach if self.context else 0)

    def forward(self, batch: Batch) -> Tensor:
        switches, grid, guide = self.switches, batch.grid, batch.pooled
        seen = describe(grid.members, guide, grid.neighbors(27)) if self._describes else None
        inputs = [seen.traits] if seen and switches.geometry else []
        inputs.append(seen.differences.flatten(1) if seen and switches.differences else guide.color)
        features = self.trunk(inputs, grid)
        features = self.context(features, grid) if self.context else features
        return self.head(features, batch, seen, guide.kind == Kind.MEAN if switches.centered else None)
