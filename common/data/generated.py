"""A data set that needs no download: painted pebbles, made on first use."""

from typing import Any

import numpy as np
import torch

from common.cloud import Cloud
from common.data.folder import FolderDataModule
from common.data.splits import Splits
from common.data.textures import picture
from common.io import formats
from common.io.mesh import to_voxels

_COUNTS = {"train": 6, "val": 1, "test": 2}
_RADIUS = 48
_MOSS, _CHALK = np.array([0.2, 0.4, 0.15]), np.array([0.9, 0.8, 0.65])


def pebble(seed: int) -> Cloud:
    """Return a bumpy ball of voxels. Its hollows are green and its bumps pale, so its shape tells some of its color."""
    random = np.random.default_rng(seed)
    directions = random.normal(size=(80 * _RADIUS**2, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    height = np.sin(directions @ random.normal(0, 5, (3, 12)) + random.uniform(0, 7, 12)).sum(1, keepdims=True) / 2.5
    xyz, image = directions * (_RADIUS + 2 * height), picture(seed).numpy()
    rows, columns = (xyz[:, :2] + image.shape[1] / 2).astype(int).T
    rgb = 0.6 * (_MOSS + (_CHALK - _MOSS) / (1 + np.exp(-3 * height))) + 0.4 * image[:, rows, columns].T
    coords, colors = to_voxels(torch.from_numpy(xyz), torch.from_numpy(rgb).float(), 1, average=True)
    return Cloud(coords.numpy(), colors.numpy())


class GeneratedDataModule(FolderDataModule):
    """Nine generated pebbles, kept in the cache. It reads no root."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.root = self.cache / "pebbles"

    def find_files(self) -> Splits:
        seeds = iter(range(sum(_COUNTS.values())))
        for split, count in _COUNTS.items():
            for _, seed in zip(range(count), seeds, strict=False):
                if not (path := self.root / split / f"pebble{seed}.ply").exists():
                    formats.write(path, pebble(seed))
        return super().find_files()
