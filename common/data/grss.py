"""The 2018 IEEE GRSS Data Fusion Contest's LiDAR and photos of Houston."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from common.box import Box
from common.data.folder import FolderDataModule, search, split_files
from common.data.surveys import Survey
from common.errors import InputError
from common.io.formats import PHOTOS, SURVEYS

CRS = "EPSG:26915"  # the LAS files do not state it
TILE = 596, 601  # meters east and north
_CHANNELS = "C1", "C2", "C3", "C123"
_TILE_NAME = re.compile(r"(?<!\d)(\d{6})_(\d{7})$")
_HELD_OUT = 7  # one tile in this many is for validation, and one for testing


class GRSSDataModule(FolderDataModule):
    """Reads the download as it unpacks, at any depth, or else a folder of ready-colored patches.

    Without train/, val/ and test/ folders, the two easternmost of the 14 tiles test and the next two validate.

    Args:
        channel: Which laser's tiles are read; C123 is all three, merged.
        ratio: Voxel size over point spacing, for a guide. 0 gives none.
    """

    def __init__(
        self, channel: Literal["C1", "C2", "C3", "C123"] = "C123", ratio: float | list[float] = 0.0, **settings: Any
    ) -> None:
        super().__init__(ratio=ratio, **settings)
        self.channel, self.surveying = channel, replace(self.surveying, crs=self.surveying.crs or CRS)

    def find_files(self) -> dict[str, list[Path]]:
        others = set(_CHANNELS) - {self.channel}
        files = [path for path in search(self.root, SURVEYS) if path.parent.name.upper() not in others]
        tiles = {corner: path for path in files if (corner := _corner(path))}
        if not files:
            raise InputError(
                f"{self.root}: found no LAS or LAZ file for {self.channel}; unpack the GRSS 2018 download there,"
                f" with {self.channel}/<easting>_<northing>.las and its RGB photos"
            )
        if not tiles:
            return split_files(self.root, files)
        return split_files(self.root, [tiles[corner] for corner in sorted(tiles, reverse=True)], _HELD_OUT)

    def find_photos(self) -> list[Path]:
        named = [path for path in search(self.root, PHOTOS) if path.stem.startswith("UH_NAD83_") and _corner(path)]
        return super().find_photos() or named

    def describe(self, path: Path, survey: Survey) -> Survey:
        if (corner := _corner(path)) is None:
            return survey
        west, south = corner
        return survey._replace(inside=Box(west, south, west + TILE[0], south + TILE[1]))


def _corner(path: Path) -> tuple[int, int] | None:
    found = _TILE_NAME.search(path.stem)
    return found and (int(found[1]), int(found[2]))
