"""What every network and baseline is to the rest of the code."""

from collections.abc import Iterable
from typing import Any, ClassVar

from torch import Tensor, nn

from common.batch import Batch
from common.patches import Patching

IMPORTED: dict[str, type[Model]] = {}  # every subclass, by its architecture's name


class Model(nn.Module):
    """Maps a batch to colors. One that can be saved is built from keyword settings, and is in the registry."""

    architecture: ClassVar[str]  # its name among the `pointcolor.architectures` entry points; by default the class's
    recipe: dict[str, Any] = {"guide": True, "attributes": []}  # noqa: RUF012 (what it reads; replaced, never changed)
    patching: Patching | None = None  # set if it sees one patch at a time; it then needs no reach
    training_patch: Patching | None = None  # set if any other model should learn from patches, rather than crops
    overhead = False  # it sees the ground as a whole from above: tiles must be columns, and not too wide

    def __init_subclass__(cls) -> None:
        if "architecture" not in vars(cls):
            cls.architecture = cls.__name__
        IMPORTED[cls.architecture] = cls

    def for_task(self, guided: bool, upright: bool) -> Model:
        """Return the model to train on data with or without a guide, of ground whose z is up or of objects."""
        if not guided:
            self.recipe = self.recipe | {"guide": False}
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The primitives from which the class builds this model again."""
        return {}

    @property
    def reach(self) -> int:
        """How many voxels away, along any axis, the input can visibly change a point's color."""
        raise NotImplementedError

    def settled(self, ground: Iterable[Batch]) -> Model:
        """Return the model with what it decides once for a whole survey decided, from samples of the ground."""
        return self

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return terms that train parts of it which the colors do not reach."""
        return {}

    def forward(self, batch: Batch) -> Tensor:
        """Return (N, 3) colors, not yet clamped to [0, 1]. Those of the points that are not scored may be left 0."""
        raise NotImplementedError
