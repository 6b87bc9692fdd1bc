"""Find a data set's files, and split them."""

import zlib
from collections.abc import Container
from pathlib import Path

from common.errors import InputError
from common.io.formats import files_in

SPLITS = ("train", "val", "test")
Splits = dict[str, list[Path]]


def search(folder: Path, suffixes: Container[str], remedy: str = "") -> list[Path]:
    """Return the files of these kinds at any depth, through links, but for hidden ones."""
    if not folder.is_dir():
        raise InputError(
            f"{folder.absolute()}: no such folder; {remedy or 'check --data.root and any other folder given'}"
        )
    return files_in(folder, suffixes, links=True)


def has_split_folders(root: Path) -> bool:
    return any((root / split).is_dir() for split in SPLITS)


def split_files(root: Path, files: list[Path]) -> Splits:
    """Split files by the subfolders named for the splits. Without any, a tenth test and a tenth validate, by a hash."""
    if has_split_folders(root):
        return {split: [path for path in files if path.is_relative_to(root / split)] for split in SPLITS}
    files = sorted(files, key=lambda path: zlib.crc32(path.relative_to(root).as_posix().encode()))
    held = max(1, len(files) // 10) if len(files) >= 3 else 0
    return {"train": files[2 * held :], "val": files[held : 2 * held], "test": files[:held]}


def split_by_name(files: list[tuple[str, Path]], val: list[str], test: list[str]) -> Splits:
    """Split files by whose they are: a person's, or a tile's. Those of the names not listed train."""
    if both := set(val) & set(test):
        raise InputError(f"{min(both)} is in both --data.val and --data.test; take it out of one")
    where = dict.fromkeys(val, "val") | dict.fromkeys(test, "test")
    return {split: [path for name, path in files if where.get(name, "train") == split] for split in SPLITS}
