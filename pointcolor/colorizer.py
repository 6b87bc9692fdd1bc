"""Unguided colorization, from a cloud to its colors."""

import os
from typing import Any

import numpy as np
import torch

from common.batch import ATTRIBUTES, UNGUIDED_RATIO, make_batch
from common.cloud import Cloud
from common.errors import InputError
from common.ops.backends import check_backend, use_backend
from common.patches import SURVEY_SPACING
from common.tiling import Progress, predict
from common.units import in_meters
from point2color_lightning.presets import load_colorizer
from pointcolor import arrays


class Colorizer:
    """Guesses the colors of airborne LiDAR from its shape.

    Args:
        weights: Weights or a checkpoint from `fit`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        backend: `auto`, `numba` or `reference`.
    """

    def __init__(
        self, *, weights: str | os.PathLike[str], device: str | torch.device = "auto", backend: str = "auto"
    ) -> None:
        self.device, self.backend = arrays.choose_device(device), backend
        check_backend(backend, self.device.type)
        self.model = load_colorizer(weights).to(self.device)

    def __call__(self, cloud: Cloud, crs: Any = None, units: str = "", progress: Progress | None = None) -> np.ndarray:
        """Return (N, 3) float32 colors in [0, 1]. Points with no finite position come out black.

        Args:
            cloud: Its z is up, and any colors that it has are ignored.
            crs: In place of the cloud's. With neither, the cloud is in meters.
            units: `H` or `H,V`, each m, ft or us-ft, in place of the CRS's.
            progress: Called with the share that is done.
        """
        if not isinstance(cloud, Cloud):
            raise InputError(f"the cloud is a {type(cloud).__name__}; pass a pointcolor.Cloud, such as Cloud(xyz)")
        raw, kept = arrays.positions(cloud.xyz, "the positions", torch.device("cpu"))
        if len(raw) == 0:
            raise InputError("the cloud has no point with a finite position; give one that has")
        xyz = torch.from_numpy(in_meters(raw.numpy(), crs or cloud.crs, units)).to(self.device)
        attributes = {}
        for name in set(self.model.recipe["attributes"]) & set(ATTRIBUTES) & set(cloud.attributes):
            column = torch.from_numpy(np.nan_to_num(np.asarray(cloud.attributes[name], np.float32)))
            attributes[name] = (column if kept is None else column[kept]).to(self.device)
        with use_backend(self.backend):
            size = UNGUIDED_RATIO * SURVEY_SPACING
            batch = make_batch(xyz, None, (0, 0, 0), size, SURVEY_SPACING, attributes=attributes)
            colors = predict(self.model, batch, progress=progress).cpu()
        return arrays.like(colors, kept, None, cloud.xyz)
