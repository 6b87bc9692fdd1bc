"""FaceScape's topologically uniform head meshes."""

import random
import re
from pathlib import Path
from typing import Any

from common.data.folder import FolderDataModule
from common.data.licenses import PUBLISHABLE, subject
from common.data.splits import SPLITS, Splits, search
from common.errors import InputError

SUBJECTS = 847
_TRAIN, _VAL = 678, 84
_LISTS = "train.txt", "valid.txt", "test.txt"
_APPLY = "apply for its TU models at https://facescape.nju.edu.cn, unpack them, and give that folder as --data.root"


def authors_split() -> dict[str, list[int]]:
    """Return the subjects of each split, as CU-Net's authors drew them."""
    others = [number for number in range(1, SUBJECTS + 1) if number not in PUBLISHABLE]
    random.Random(0).shuffle(others)
    val, test = others[_TRAIN : _TRAIN + _VAL], [*PUBLISHABLE, *others[_TRAIN + _VAL :]]
    return {"train": others[:_TRAIN], "val": val, "test": test}


def listed_split(folder: Path) -> dict[str, list[int]]:
    """Read the subjects of each split from list files."""
    lists: dict[str, list[int]] = {}
    for split, name in zip(SPLITS, _LISTS, strict=True):
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path}: no such file; the folder of lists needs {', '.join(_LISTS)}")
        try:
            words = re.findall(r"[^\s,;]+", path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError(f"{path}: it is not UTF-8 text; save it as that") from None
        if odd := [word for word in words if not word.isdecimal()]:
            raise InputError(f"{path}: {odd[0][:40]!r} is not a subject's number; list numbers, between commas")
        numbers = list(dict.fromkeys(map(int, words)))
        if shared := set(numbers).intersection(number for earlier in lists.values() for number in earlier):
            raise InputError(f"{path}: subject {min(shared)} is in another split's list too; take it out of one")
        lists[split] = numbers
    return lists


class FaceScapeDataModule(FolderDataModule):
    """Reads `<id>/models_reg/<n>_<expression>.obj` at any depth, and splits by subject. Broken meshes are skipped.

    Args:
        lists: A folder with train.txt, valid.txt and test.txt, of subjects' numbers between commas. If empty, the
            root's own lists are read, or without any the split is that of CU-Net's authors.
    """

    skips_broken = True

    def __init__(self, lists: str = "", **settings: Any) -> None:
        super().__init__(**settings)
        self.lists = Path(lists).expanduser() if lists else None

    def find_files(self) -> Splits:
        meshes: dict[int, dict[str, Path]] = {}
        for path in search(self.root, {".obj"}, f"for FaceScape, {_APPLY}"):
            if (number := subject(path.absolute())) is not None:
                meshes.setdefault(number, {}).setdefault(path.stem.lower(), path)  # an archive may be unpacked twice
        if not meshes:
            raise InputError(f"{self.root.absolute()}: found no <id>/models_reg/1_neutral.obj at any depth; {_APPLY}")
        own = self.root if any((self.root / name).exists() for name in _LISTS) else None
        lists = listed_split(folder) if (folder := self.lists or own) else authors_split()
        listed = {number for numbers in lists.values() for number in numbers}
        if absent := len(listed - meshes.keys()):
            self.remarks.append(f"{absent:,} of the split's {len(listed):,} subjects are not in {self.root}")
        if unlisted := len(meshes.keys() - listed):
            self.remarks.append(f"{unlisted:,} subjects are in no split's list, and are left out")
        return {
            split: [path for number in numbers for path in meshes.get(number, {}).values()]
            for split, numbers in lists.items()
        }

    def none_for(self, split: str) -> str:
        return f"none of the {split} split's subjects is there; unpack the other archives, or give --data.lists"
