"""A datamodule for any folder of colored clouds, LiDAR tiles or meshes."""

import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from rich.console import Console
from rich.progress import track
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from common.batch import Batch, collate
from common.cache import cache_root
from common.data.augment import Augment
from common.data.preparation import Preparation, Prepared, entries, prepare
from common.data.samples import Cropping, Crops, Patches, Task, WholeClouds
from common.data.surveys import Survey, Surveying, held_out
from common.errors import InputError
from common.io.formats import PHOTOS, READABLE, files_in, is_survey
from common.tasks import GuideMix

SPLITS = ("train", "val", "test")
_NEEDED = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}
_MEDIAN_POINTS = 2_000_000


class _Stream(DistributedSampler[int]):
    """Numbers samples on across epochs, so that an index alone fixes a sample's random choices.

    It goes on from the samples that have been trained on. Lightning's epoch would not do: on resuming, the loader's
    workers have started before it is set.
    """

    def __init__(self, done: Callable[[], int], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._done = done

    def __iter__(self) -> Iterator[int]:
        epoch, skipped = divmod(self._done(), len(self))
        indices: list[int] = []
        for self.epoch in (epoch, epoch + 1):
            first = self.epoch * len(self.dataset)  # type: ignore[arg-type]
            indices.extend(first + index for index in DistributedSampler.__iter__(self))
        return iter(indices[skipped : skipped + len(self)])


def search(folder: Path, suffixes: Container[str]) -> list[Path]:
    """Return the files of these kinds at any depth, but for hidden ones."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check --data.root and any other folder given")
    tops = [folder, *filter(Path.is_symlink, (folder / split for split in SPLITS))]  # `rglob` follows no link
    return sorted({path for top in tops for path in files_in(top, suffixes)})


def split_files(root: Path, files: list[Path], one_in: int = 0) -> dict[str, list[Path]]:
    """Split files by the subfolders named for the splits, if there are any.

    Otherwise the first one in `one_in` test, and as many validate; by default a tenth, by a hash of the names.
    """
    if any((root / split).is_dir() for split in SPLITS):
        return {split: [path for path in files if path.is_relative_to(root / split)] for split in SPLITS}
    if not one_in:
        files = sorted(files, key=lambda path: zlib.crc32(path.relative_to(root).as_posix().encode()))
    held = max(1, len(files) // (one_in or 10)) if len(files) >= 3 else 0
    return {"train": files[2 * held :], "val": files[held : 2 * held], "test": files[:held]}


class FolderDataModule(LightningDataModule):
    """Trains on crops, patches or whole clouds; validates and tests on whole clouds.

    Args:
        root: A folder of PLY, LAS, LAZ, OBJ, GLB or glTF files at any depth, perhaps in train/, val/ and test/.
        ratio: Voxel size over point spacing; from a list, each sample draws one. 0 gives no guide.
        eval_ratio: The ratios to score at; if empty, those of `ratio`.
        batch_size: Samples in a training step, on each device.
        workers: Loader processes, on each device.
        preparation: How files become clouds.
        surveying: How LAS and LAZ files are read.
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
        surveying: Surveying = Surveying(),  # noqa: B008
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
        self.surveying, self._trained = surveying, 0

    def find_files(self) -> dict[str, list[Path]]:
        """Return each split's files."""
        return split_files(self.root, search(self.root, READABLE))

    def find_photos(self) -> list[Path]:
        if not self.surveying.photos:
            return []
        if photos := search(Path(self.surveying.photos).expanduser(), PHOTOS):
            return photos
        raise InputError(f"{self.surveying.photos}: found no photos; put {', '.join(PHOTOS)} files there")

    def describe(self, path: Path, survey: Survey) -> Survey:
        """Return how one LAS or LAZ file is read, given how any would be."""
        return survey

    @cached_property
    def _files(self) -> dict[str, dict[Path, Survey | None]]:
        splits = self.find_files()
        tiles = {split: list(filter(is_survey, files)) for split, files in splits.items()}
        surveys = {}
        if any(tiles.values()):
            photos = tuple(self.find_photos())
            for path, outside in held_out(tiles, self.surveying).items():
                surveys[path] = self.describe(path, Survey(self.surveying, photos, None, outside))
        return {split: {path: surveys.get(path) for path in files} for split, files in splits.items()}

    def _entries(self, split: str) -> dict[Path, list[Prepared]]:
        files = self._files[split]
        if not files and (split != "val" or self._stage != "fit"):
            raise InputError(
                f"{self.root}: found nothing for the {split} split; put {', '.join(READABLE)} files in {split}/"
            )
        settings = self.preparation[split]
        return {
            path: entries(path, path.relative_to(self.root).as_posix(), settings, self.cache, survey)
            for path, survey in files.items()
        }

    @property
    def _stage(self) -> str:
        return self.trainer.state.fn.value if self.trainer and self.trainer.state.fn else ""

    def prepare_data(self) -> None:
        for split in dict.fromkeys(["train"] * self._has_constant + list(_NEEDED.get(self._stage, SPLITS))):
            found = self._entries(split).items()
            missing = [(path, targets) for path, targets in found if not all(one.path.exists() for one in targets)]
            for path, targets in track(
                missing, f"Preparing {split}", console=Console(stderr=True), disable=not missing
            ):
                prepare(path, targets, self.preparation[split])

    def _clouds(self, split: str) -> list[Prepared]:
        return [cloud for targets in self._entries(split).values() for cloud in targets]

    @property
    def _has_constant(self) -> bool:
        return 0 in self.eval_ratios and bool(self._files["train"])

    @cached_property
    def constant(self) -> np.ndarray | None:
        """The training clouds' median color, which unguided scores are measured against."""
        if not self._has_constant:
            return None
        colors = [cloud.load()["rgb"] for cloud in self._clouds("train")]
        step = max(1, sum(map(len, colors)) // _MEDIAN_POINTS)
        return np.median(np.concatenate([rgb[::step] for rgb in colors]), axis=0).astype(np.float32) / 255

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if self.trainer and self.trainer.training:
            self._trained += len(batch.ids)
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"trained": self._trained}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._trained = state_dict["trained"]

    def train_dataloader(self) -> DataLoader[Batch]:
        seed = torch.initial_seed() % 2**32
        arguments = self._clouds("train"), self.ratios, self.task, [seed]
        dataset: Dataset[Batch]
        if patching := self.trainer and getattr(self.trainer.lightning_module, "patching", None):
            dataset = Patches(patching, *arguments, self.cropping)
        else:
            dataset = Crops(*arguments, self.cropping) if self.cropping.count else WholeClouds(*arguments)
        world, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        shuffle = not self.cropping.count or (self.cropping.fixed and self.cropping.reuse == 1)
        sampler = _Stream(lambda: self._trained, dataset, world, rank, shuffle=shuffle, seed=seed)
        options: dict[str, Any] = {"num_workers": self.workers, "persistent_workers": self.workers > 0}
        return DataLoader(dataset, self.batch_size, sampler=sampler, collate_fn=collate, **options)

    def _scored(self, split: str) -> DataLoader[Batch]:
        dataset = WholeClouds(self._clouds(split), self.eval_ratios, Task(), [0])
        return DataLoader(dataset, collate_fn=collate, num_workers=self.workers)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scored("val")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._scored("test")
