"""Guided upsampling, from arrays to arrays."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from common.batch import Batch, make_batch
from common.errors import InputError
from common.grid import Kind
from common.model import Model
from common.ops.backends import check_backend, use_backend
from common.ops.pin import pin
from common.tiling import Progress, predict
from common.understanding.layout import OFF_GRID
from common.understanding.reading import KINDS, Reading, understand
from cunet_lightning.baselines import BASELINES, baseline
from cunet_lightning.presets import SHIPPED, load_upsampler
from pointcolor import arrays

METHODS = ("cunet", *BASELINES)


class Upsampler:
    """Colors a dense cloud from a coarse colored one, its guide.

    Args:
        method: `cunet`, or a baseline: `nearest`, `knn`, `waan`, `fgtv`, `fsmmr` or `linear`.
        weights: `default`, `best`, weights or a checkpoint from `fit`, or a .pth that CU-Net's authors published.
            The first two leave any guide but exact voxel means to `rough`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        backend: `auto`, `reference`, `triton`, or an optional package's name.
    """

    def __init__(
        self,
        method: str = "cunet",
        weights: str | os.PathLike[str] | None = None,
        device: str | torch.device = "auto",
        backend: str = "auto",
    ) -> None:
        if method not in METHODS:
            raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
        if method != "cunet" and weights is not None:
            raise InputError(f"the method {method!r} takes no weights; drop them, or choose cunet")
        self.device, self.backend = arrays.choose_device(device), backend
        check_backend(backend, self.device.type)
        self.model = (load_upsampler(weights or "default") if method == "cunet" else baseline(method)).to(self.device)
        self._method, self._shipped = method, method == "cunet" and (weights or "default") in SHIPPED

    @cached_property
    def _rough(self) -> Model:
        return load_upsampler("rough").to(self.device)

    def __call__(
        self,
        low_xyz: Any,
        low_rgb: Any,
        dense_xyz: Any,
        voxel_size: float | None = None,
        origin: Sequence[float] | None = None,
        guide: str = "auto",
        progress: Progress | None = None,
    ) -> Any:
        """Return (N, 3) colors for `dense_xyz`: a tensor if it is one, and uint8 or uint16 if `low_rgb` is.

        Args:
            low_xyz: (M, 3) positions of the guide. Rows that are not finite are left out.
            low_rgb: (M, 3) colors: uint8, uint16, or floats in [0, 1].
            dense_xyz: (N, 3) positions to color. Rows that are not finite come out black.
            voxel_size: The side of the guide's voxels, in the dense cloud's units. Worked out if not given.
            origin: A corner of the guide's grid. Worked out if not given.
            guide: What its colors are: `mean` of each voxel, `lossy` means, or `sample` at each point.
            progress: Called with the share that is done, after each tile of a large cloud.
        """
        return self.explain(low_xyz, low_rgb, dense_xyz, voxel_size, origin, guide, progress)[0]

    def explain(
        self,
        low_xyz: Any,
        low_rgb: Any,
        dense_xyz: Any,
        voxel_size: float | None = None,
        origin: Sequence[float] | None = None,
        guide: str = "auto",
        progress: Progress | None = None,
        earlier: Reading | None = None,
    ) -> tuple[Any, Reading]:
        """Do as a call does, and return how the guide was understood too; its `str` is one line.

        In a sequence, pass the last frame's as `earlier`: the guide is then worked out once, and still parts keep
        their colors.
        """
        if guide != "auto" and guide not in KINDS:
            raise InputError(f"there is no guide kind {guide!r}; choose from auto, {', '.join(KINDS)}")
        if voxel_size is not None and not 0 < voxel_size < math.inf:
            raise InputError(f"the voxel size is {voxel_size}; give a positive length")
        corner: Any = None if origin is None else tuple(map(float, origin))
        if corner is not None and (len(corner) != 3 or not math.isfinite(sum(corner))):
            raise InputError(f"the origin is {corner}; give three finite coordinates")
        low, low_kept = arrays.positions(low_xyz, "the guide's positions", self.device)
        dense, kept = arrays.positions(dense_xyz, "the dense positions", self.device)
        for name, xyz in (("guide", low), ("dense cloud", dense)):
            if len(xyz) == 0:
                raise InputError(f"the {name} has no point with a finite position; give one that has")
        rgb = arrays.colors(low_rgb, low_kept, len(low), self.device)
        with use_backend(self.backend), torch.no_grad():
            reading, batch = understand(low, rgb, dense, voxel_size and float(voxel_size), corner, guide, earlier)
            model = self._rough if self._shipped and reading.guide.kind != Kind.MEAN else self.model
            if self._method == "cunet" and reading.placement == OFF_GRID:
                colors = _from_samples(model, reading, batch, dense, progress or (lambda _: None))
            elif self._method == "nearest" and reading.placement == OFF_GRID:
                colors = _nearest_sample(reading, dense)
            else:
                colors = predict(model, batch, progress=progress)
        return arrays.like(colors, kept, low_rgb, dense_xyz), reading


def _from_samples(model: Model, reading: Reading, batch: Batch, dense: Tensor, progress: Progress) -> Tensor:
    """The grid is only ours, so average over two, half a voxel apart. Neither's seams then show."""
    x, y, z = (value + reading.size / 2 for value in reading.origin)
    colors = predict(model, batch, progress=lambda share: progress(share / 2))
    shifted = make_batch(dense, reading.guide, (x, y, z), reading.size, reading.spacing)
    colors.lerp_(predict(model, shifted, progress=lambda share: progress((1 + share) / 2)), 0.5)
    return pin(colors, batch.grid.members, reading.guide.rgb, reading.samples)  # the network saw only voxels' means


def _nearest_sample(reading: Reading, dense: Tensor) -> Tensor:
    """On a grid that is only ours, a voxel's color is a blend, and not the nearest."""
    from scipy.spatial import KDTree  # slow to import

    tree = KDTree(reading.guide.xyz.cpu().numpy(), balanced_tree=False)
    return reading.guide.rgb[torch.from_numpy(tree.query(dense.cpu().numpy(), workers=torch.get_num_threads())[1])]
