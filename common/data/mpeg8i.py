"""8i's voxelized people: the single frames of 8iVSLF and the sequences of 8iVFB."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from common.data.folder import FolderDataModule
from common.data.licenses import FRAME, PEOPLE
from common.data.preparation import Preparation
from common.data.splits import Splits, search, split_by_name
from common.errors import InputError

_APPLY = (
    "get 8iVSLF from https://mpeg-pcc.org/index.php/pcc-content-database or 8iVFB from"
    " http://plenodb.jpeg.org/pc/8ilabs, unpack it, and give that folder as --data.root"
)


class MPEG8iDataModule(FolderDataModule):
    """Reads `<name>_viewdep_vox12.ply` and `<name>_vox10_<frame>.ply` at any depth, and splits by person.

    Args:
        val: The people who validate.
        test: The people who test. The others train.
        release: Which files are read. `auto` is 8iVSLF, the CU-Net paper's, if there is any, and else 8iVFB.
        bits: Finer clouds are reduced to so many bits along each axis, keeping each voxel's first color.
        every: Of a sequence's frames, one in so many is read.
    """

    def __init__(
        self,
        val: Sequence[str] = ("redandblack",),
        test: Sequence[str] = ("longdress", "loot"),
        release: Literal["auto", "8iVSLF", "8iVFB", "both"] = "auto",
        bits: int = 10,
        every: int = 1,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.held = [[name.lower() for name in names] for names in (val, test)]
        if unknown := [name for names in self.held for name in names if name not in PEOPLE]:
            raise InputError(f"8i has nobody named {unknown[0]!r}; choose from {', '.join(PEOPLE)}")
        if min(bits, every) < 1:
            raise InputError("--data.bits and --data.every must be at least 1")
        self.release, self.bits, self.every = release, bits, every

    def find_files(self) -> Splits:
        releases: dict[str, dict[str, dict[str, Path]]] = {}
        for path in search(self.root, {".ply"}, f"for MPEG 8i, {_APPLY}"):
            if found := FRAME.fullmatch(path.stem):
                people = releases.setdefault("8iVSLF" if found[2] else "8iVFB", {})
                people.setdefault(found[1].lower(), {}).setdefault(path.stem.lower(), path)
        if self.release == "auto" and len(releases) > 1:
            self.remarks.append(f"{self.root} holds 8iVFB too; --data.release chooses it, or both")
        chosen = {"auto": ["8iVSLF" if "8iVSLF" in releases else "8iVFB"], "both": list(releases)}
        sequences = [one for name in chosen.get(self.release, [self.release]) for one in releases.get(name, {}).items()]
        if not sequences:
            names = {"8iVSLF": "<name>_viewdep_vox12.ply", "8iVFB": "<name>_vox10_<frame>.ply"}
            wanted = names.get(self.release, " or ".join(names.values()))
            raise InputError(f"{self.root.absolute()}: found no {wanted} at any depth; {_APPLY}")
        files = [(person, frames[name]) for person, frames in sequences for name in sorted(frames)[:: self.every]]
        return split_by_name(sorted(files), *self.held)

    def none_for(self, split: str) -> str:
        return f"none of the {split} split's people is there; add them, or change --data.val and --data.test"

    def preparing(self, path: Path, settings: Preparation) -> Preparation:
        found = FRAME.fullmatch(path.stem)
        assert found is not None
        return replace(settings, reduction=settings.reduction << max(int(found[3]) - self.bits, 0))
