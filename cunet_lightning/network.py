"""CU-Net: a sparse convolutional trunk on the guide's voxels, and an implicit head on the dense points."""

from dataclasses import asdict
from typing import Any, ClassVar

from torch import Tensor

from common.batch import Batch
from common.grid import Kind
from common.model import Model
from cunet_lightning.heads import FieldHead, MLPHead
from cunet_lightning.inputs import DIFFERENCES, TRAITS, Inputs
from cunet_lightning.settings import Settings
from cunet_lightning.trunks import LightTrunk, PaperTrunk


class CUNet(Model):
    """The paper's network, or with other `Settings` any step from there to ours."""

    architecture = "cunet"
    recipe: ClassVar[dict[str, Any]] = {"guide": True, "attributes": []}

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.switches = switches = Settings(**settings)
        widths = [TRAITS] * switches.geometry + [DIFFERENCES if switches.differences else 3]
        self.trunk = (PaperTrunk if switches.block == "paper" else LightTrunk)(widths, switches)
        self.head = (MLPHead if switches.head == "mlp" else FieldHead)(switches)

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.switches)

    @property
    def reach(self) -> int:
        switches = self.switches
        blends = switches.blends * (switches.head == "field")
        return (switches.differences or switches.geometry) + len(self.trunk.convs) + blends

    def forward(self, batch: Batch) -> Tensor:
        inputs, switches = Inputs(batch), self.switches
        seen = [inputs.traits] if switches.geometry else []
        seen.append(inputs.differences.flatten(1) if switches.differences else inputs.guide.color)
        centered = inputs.guide.kind == Kind.MEAN if switches.centered else None
        return self.head(self.trunk(seen, batch.grid), inputs, centered)
