"""What every network and baseline is to the rest of the code."""

from typing import Any, ClassVar

from torch import Tensor, nn

from common.batch import Batch
from common.patches import Patching


class Model(nn.Module):
    """Maps a batch to colors. One that can be saved is built from keyword settings, and is in the registry."""

    architecture: ClassVar[str]  # its name among the `pointcolor.architectures` entry points
    recipe: dict[str, Any]  # the inputs that it reads: {"guide": bool, "attributes": [names]}
    patching: Patching | None = None  # set if it sees one patch at a time; it then needs no reach

    @property
    def settings(self) -> dict[str, Any]:
        """The primitives from which the class builds this model again."""
        return {}

    @property
    def reach(self) -> int:
        """How many voxels away, along any axis, the input can change a point's color."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Return (N, 3) colors, not yet clamped to [0, 1]."""
        raise NotImplementedError
