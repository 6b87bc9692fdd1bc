"""A datamodule for any folder of colored clouds or meshes."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from rich.console import Console
from rich.progress import track
from torch.utils.data import DataLoader, DistributedSampler

from common.batch import Batch, collate
from common.cache import cache_root
from common.data.augment import Augment
from common.data.preparation import Preparation, Prepared, entries, prepare
from common.data.samples import Cropping, Crops, Task, WholeClouds
from common.errors import InputError
from common.io.formats import READABLE
from common.tasks import GuideMix

SPLITS = ("train", "val", "test")
_NEEDED = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}


class _Epochs(DistributedSampler[int]):
    """Numbers samples on across epochs, so that an index alone fixes a sample's random choices."""

    def __iter__(self) -> Iterator[int]:
        first = self.epoch * len(self.dataset)  # type: ignore[arg-type]
        return (first + index for index in super().__iter__())


def find_files(root: Path) -> dict[str, list[Path]]:
    """Return each split's files: from subfolders of those names if there are any, else 80, 10 and 10 percent."""

    def search(folder: Path) -> list[Path]:
        found = (path for path in folder.rglob("*") if path.suffix.lower() in READABLE and path.is_file())
        return sorted(path for path in found if not path.name.startswith("."))

    if not root.is_dir():
        raise InputError(f"{root}: no such folder; set --data.root to a folder of colored clouds or meshes")
    if any((root / split).is_dir() for split in SPLITS):
        return {split: search(root / split) for split in SPLITS}
    files = sorted(search(root), key=lambda path: zlib.crc32(path.relative_to(root).as_posix().encode()))
    held = max(1, len(files) // 10) if len(files) >= 3 else 0
    return {"train": files[2 * held :], "val": files[held : 2 * held], "test": files[:held]}


class FolderDataModule(LightningDataModule):
    """Trains on crops or whole clouds; validates and tests on whole clouds with exact means.

    Args:
        root: A folder of PLY, OBJ, GLB or glTF files, at any depth; perhaps split into train/, val/ and test/.
        ratio: Voxel size over point spacing; from a list, each sample draws one. 0 gives no guide.
        eval_ratio: The ratios to score at; if empty, those of `ratio`.
        batch_size: Samples in a training step, on each device.
        workers: Loader processes, on each device.
        preparation: How files become clouds.
        eval_views: The most views of a mesh that are scored.
        cropping: Whether and how training crops the clouds.
        guides: The kinds of guide in training.
        augment: Random changes in training.
        cache: Where prepared clouds are kept; if empty, in the user's cache folder.
    """

    def __init__(
        self,
        root: str = "data",
        ratio: float | list[float] = 4.0,
        eval_ratio: list[float] | None = None,
        batch_size: int = 4,
        workers: int = 0,
        preparation: Preparation = Preparation(),  # noqa: B008
        eval_views: int = 3,
        cropping: Cropping = Cropping(),  # noqa: B008
        guides: GuideMix = GuideMix(),  # noqa: B008
        augment: Augment = Augment(),  # noqa: B008
        cache: str = "",
    ) -> None:
        super().__init__()
        self.root, self.cache = Path(root).expanduser(), Path(cache).expanduser() if cache else cache_root() / "clouds"
        self.ratios = ratio if isinstance(ratio, list) else [ratio]
        self.eval_ratios = eval_ratio or self.ratios
        if not self.ratios or not all(value == 0 or 1 <= value < 2**16 for value in self.ratios + self.eval_ratios):
            raise InputError(f"the ratios are {self.ratios} and {self.eval_ratios}; each must be 0, or 1 or more")
        if min(batch_size, cropping.points, cropping.reuse, preparation.reduction, eval_views) < 1:
            raise InputError("batch_size, eval_views, cropping's points and reuse, and reduction must be at least 1")
        self.batch_size, self.workers, self.cropping, self.task = batch_size, workers, cropping, Task(guides, augment)
        scored = replace(preparation, views=min(preparation.views, eval_views))
        self.preparation = {"train": preparation, "val": scored, "test": scored}

    def _entries(self, split: str) -> dict[Path, list[Prepared]]:
        files = find_files(self.root)[split]
        if not files and (split != "val" or self._stage != "fit"):
            raise InputError(
                f"{self.root}: found nothing for the {split} split; put {', '.join(READABLE)} files in {split}/"
            )
        settings = self.preparation[split]
        return {path: entries(path, path.relative_to(self.root).as_posix(), settings, self.cache) for path in files}

    @property
    def _stage(self) -> str:
        return self.trainer.state.fn.value if self.trainer and self.trainer.state.fn else ""

    def prepare_data(self) -> None:
        for split in _NEEDED.get(self._stage, SPLITS):
            found = self._entries(split).items()
            missing = [(path, targets) for path, targets in found if not all(one.path.exists() for one in targets)]
            for path, targets in track(
                missing, f"Preparing {split}", console=Console(stderr=True), disable=not missing
            ):
                prepare(path, targets, self.preparation[split])

    def _clouds(self, split: str) -> list[Prepared]:
        return [cloud for targets in self._entries(split).values() for cloud in targets]

    def train_dataloader(self) -> DataLoader[Batch]:
        seed = torch.initial_seed() % 2**32
        arguments = self._clouds("train"), self.ratios, self.task, [seed]
        dataset = Crops(*arguments, self.cropping) if self.cropping.count else WholeClouds(*arguments)
        world, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        sampler = _Epochs(dataset, world, rank, shuffle=not self.cropping.count, seed=seed)
        options: dict[str, Any] = {"num_workers": self.workers, "persistent_workers": self.workers > 0}
        return DataLoader(dataset, self.batch_size, sampler=sampler, collate_fn=collate, **options)

    def _scored(self, split: str) -> DataLoader[Batch]:
        dataset = WholeClouds(self._clouds(split), self.eval_ratios, Task(), [0])
        return DataLoader(dataset, collate_fn=collate, num_workers=self.workers)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scored("val")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._scored("test")
