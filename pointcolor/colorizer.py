"""Unguided colorization, from a cloud to its colors."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common import weights as stored
from common import windows
from common.batch import UNGUIDED_RATIO, make_batch
from common.cloud import Cloud
from common.errors import InputError
from common.io import formats
from common.io.streams import PART, Stream
from common.model import Model
from common.ops.backends import check_backend, use_backend
from common.spacing import base_spacing
from common.tasks import grid_origin
from common.tiling import Progress, predict
from point2color_lightning.presets import load_colorizer
from pointcolor import arrays
from pointcolor.survey.ground import Ground, examples
from pointcolor.survey.settings import Placing

Source = Cloud | str | os.PathLike[str]
_NO_POSITION = "the cloud has no point with a finite position; give one that has"


class Colorizer:
    """Guesses the colors of airborne LiDAR.

    Args:
        like: Colored clouds, files or folders from the same region, whose look it learns first.
        weights: `default`, or weights or a checkpoint from `fit` or `save`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        backend: `auto`, `reference`, `triton`, or an optional package's name.
    """

    def __init__(
        self,
        like: Source | Iterable[Source] | None = None,
        weights: str | os.PathLike[str] | None = None,
        device: str | torch.device = "auto",
        backend: str = "auto",
    ) -> None:
        self.device, self.backend = arrays.choose_device(device), backend
        check_backend(backend, self.device.type)
        self.model = load_colorizer(weights or "default").to(self.device)
        if like is None:
            return
        if self.model.recipe.get("objects"):
            raise InputError(f"{weights}: these weights color objects, and learn no look; fine-tune them with `fit`")
        given: Any = like if isinstance(like, Iterable) and not isinstance(like, str) else [like]
        if not (given := list(given)) or not all(isinstance(one, Cloud | str | os.PathLike) for one in given):
            raise InputError("`like` holds no example; give colored clouds, files or folders, or None")
        files = formats.gather((Path(one) for one in given if not isinstance(one, Cloud)), formats.CLOUDS)
        with ExitStack() as stack:
            clouds = [one for one in given if isinstance(one, Cloud)]
            self.learn(examples([*clouds, *files], backend, lambda: stack.enter_context(tempfile.TemporaryFile())))

    def __call__(self, cloud: Cloud, crs: Any = None, units: str = "", progress: Progress | None = None) -> np.ndarray:
        """Return (N, 3) float32 colors in [0, 1]. Points with no finite position come out black.

        Args:
            cloud: Its z is up, and any colors that it has are ignored.
            crs: In place of the cloud's. With neither, the cloud is in meters, unless it is plainly in degrees.
            units: `H` or `H,V`, each m, ft or us-ft, in place of the CRS's. H may be deg.
            progress: Called with the share that is done.
        """
        if not isinstance(cloud, Cloud):
            raise InputError(f"the cloud is a {type(cloud).__name__}; pass a pointcolor.Cloud, such as Cloud(xyz)")
        if self.model.recipe.get("objects"):
            return self._object(cloud, progress)
        stream, rgb = Stream(cloud, "the cloud"), np.zeros((len(cloud), 3), np.float32)
        ground = Ground(Placing(crs, units).of(stream), self.backend, whole=len(cloud))
        for index, part in enumerate(stream.parts(colors=False)):
            ground.add(part, index * PART + np.arange(len(part)))
        if not ground.wanted:
            raise InputError(_NO_POSITION)
        for rows, colors, done in self.paint(self.settled([ground], ground.scale), ground, ground.scale):
            rgb[rows] = colors
            if progress:
                progress(done)
        return rgb

    def _object(self, cloud: Cloud, progress: Progress | None) -> np.ndarray:
        """Color a cloud as training prepared its objects: in spacings from the low corner, whatever its unit."""
        xyz, kept = arrays.positions(cloud.xyz, "the positions", self.device)
        if not len(xyz):
            raise InputError(_NO_POSITION)
        xyz = (xyz - xyz.amin(0)) / base_spacing(xyz)
        with use_backend(self.backend):
            colors = predict(self.model, make_batch(xyz, None, grid_origin(xyz, 0), UNGUIDED_RATIO), progress=progress)
        return arrays.like(colors, kept, None, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, with the look that `like` gave them."""
        stored.save(Path(path), self.model)

    def learn(self, grounds: Sequence[Ground], progress: Progress = lambda _: None, effort: float = 1) -> None:
        from point2color_lightning.adaptation import adapt

        with use_backend(self.backend):
            self.model = adapt(self.model, [(one.spool, one.scale) for one in grounds], self.device, progress, effort)

    def settled(self, grounds: Sequence[Ground], scale: float) -> Model:
        """Return the model with the look that suits some ground, unless it has been given one."""
        with use_backend(self.backend):
            return self.model.settled(b for one in grounds for b in windows.samples(one.spool, scale, self.device))

    def paint(
        self, model: Model, ground: Ground, scale: float, twice: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        def run(batch: Any) -> torch.Tensor:
            with use_backend(self.backend):
                return (model if model.overhead else partial(predict, model))(batch)

        return windows.paint(run, windows.halo(model), ground.spool, scale, self.device, twice)
