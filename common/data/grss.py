"""The 2018 IEEE GRSS Data Fusion Contest's LiDAR and photos of Houston."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from common.box import Box
from common.data.folder import FolderDataModule
from common.data.splits import Splits, has_split_folders, search, split_by_name, split_files
from common.data.surveys import Survey
from common.errors import InputError
from common.io.formats import PHOTOS, SURVEYS

CRS = "EPSG:26915"  # the LAS files do not state it
TILE = 596, 601  # meters east and north
_CHANNELS = "C1", "C2", "C3", "C123"
_TILE_NAME = re.compile(r"(?<!\d)(\d{6})_(\d{7})$")
_APPLY = (
    "get its LiDAR point clouds and RGB photos from https://ieee-dataport.org (2018 IEEE GRSS Data Fusion Challenge),"
    " unpack them, and give that folder as --data.root"
)


class GRSSDataModule(FolderDataModule):
    """Reads the download as it unpacks, at any depth, or else a folder of ready-colored patches.

    Tiles are split by name, unless there are train/, val/ and test/ folders.

    Args:
        channel: Which laser's tiles are read; C123 is all three, merged.
        val: The tiles that validate, each as `<easting>_<northing>`.
        test: The tiles that test. The others train.
    """

    def __init__(
        self,
        channel: Literal["C1", "C2", "C3", "C123"] = "C123",
        val: Sequence[str | int] = ("274440_3289689", "274440_3290290"),
        test: Sequence[str | int] = ("275036_3289689", "275036_3290290"),
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.channel, self.surveying = channel, replace(self.surveying, crs=self.surveying.crs or CRS)
        # YAML takes a tile's name for a number, and drops its underscore.
        self.held = [[re.sub(r"^(\d{6})_?", r"\1_", str(name)) for name in names] for names in (val, test)]
        if odd := [name for names in self.held for name in names if not _TILE_NAME.fullmatch(name)]:
            raise InputError(f"{odd[0]!r} is not a tile's name; give <easting>_<northing>, such as 275036_3289689")

    def find_files(self) -> Splits:
        others = set(_CHANNELS) - {self.channel}
        found = search(self.root, SURVEYS, f"for GRSS 2018, {_APPLY}")
        files = [path for path in found if path.parent.name.upper() not in others]
        tiles = {"{}_{}".format(*corner): path for path in files if (corner := _corner(path))}
        if not files:
            raise InputError(f"{self.root.absolute()}: found no {self.channel}/<easting>_<northing>.las; {_APPLY}")
        if not tiles or has_split_folders(self.root):
            return split_files(self.root, list(tiles.values()) or files)
        if absent := [name for names in self.held for name in names if name not in tiles]:
            self.remarks.append(f"the tiles {', '.join(absent)} of --data.val and --data.test are not in {self.root}")
        return split_by_name(sorted(tiles.items()), *self.held)

    def none_for(self, split: str) -> str:
        return f"none of the {split} split's tiles is there; add them, or name others in --data.val and --data.test"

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
