"""A datamodule for any folder of colored clouds, LiDAR tiles or meshes."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, Dataset

from common.batch import Batch, collate
from common.cache import cache_root
from common.data import licenses, store
from common.data.augment import Augment
from common.data.guides import GuideMix
from common.data.preparation import Preparation
from common.data.samples import Cropping, Crops, Patches, Task, WholeClouds
from common.data.splits import SPLITS, Splits, has_split_folders, search, split_files
from common.data.store import Entry, Prepared
from common.data.stream import Stream
from common.data.surveys import Survey, Surveying, held_out
from common.errors import InputError, printable
from common.io.formats import PHOTOS, READABLE, is_survey

_NEEDED = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}
_MEDIAN_POINTS, _MEDIAN_CLOUDS = 2_000_000, 128
_NAMED_BROKEN = 5


class FolderDataModule(LightningDataModule):
    """Trains on crops, patches or whole clouds; validates and tests on whole clouds.

    Args:
        root: A folder of clouds or meshes at any depth, perhaps in train/, val/ and test/.
        ratio: Voxel size over point spacing; from a list, each sample draws one. 0 gives no guide.
        eval_ratio: The ratios to score at; if empty, or with no guide, those of `ratio`.
        batch_size: Samples in a training step, on all devices together.
        workers: Loader processes, on each device.
        preparation: How files become clouds.
        surveying: How LAS and LAZ files are read.
        eval_views: The most views of a mesh that are scored.
        cropping: Whether and how training crops the clouds.
        guides: The kinds of guide in training.
        augment: Random changes in training.
        cache: Where prepared clouds are kept; if empty, in the user's cache folder.
        show: Which samples go into uploads and reports: all but those of gated data sets that forbid it, or none.
    """

    skips_broken = False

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
        show: Literal["licensed", "none"] = "licensed",
    ) -> None:
        super().__init__()
        self.root, self.cache = Path(root).expanduser(), Path(cache).expanduser() if cache else cache_root() / "clouds"
        self.ratios = ratio if isinstance(ratio, list) else [ratio]
        self.eval_ratios = eval_ratio if eval_ratio and any(self.ratios) else self.ratios
        if not self.ratios or not all(value == 0 or 1 <= value < 2**16 for value in self.ratios + self.eval_ratios):
            raise InputError(f"the ratios are {self.ratios} and {self.eval_ratios}; each must be 0, or 1 or more")
        if min(batch_size, cropping.points, cropping.reuse, preparation.reduction, eval_views) < 1:
            raise InputError("batch_size, eval_views, cropping's points and reuse, and reduction must be at least 1")
        self.batch_size, self.workers, self.cropping, self.task = batch_size, workers, cropping, Task(guides, augment)
        scored = replace(preparation, views=min(preparation.views, eval_views))
        self.preparation = {"train": preparation, "val": scored, "test": scored}
        self.surveying, self.show, self._trained = surveying, show, 0
        self._entries: dict[str, list[Entry]] = {}
        self.broken: dict[Path, str] = {}  # the files that were skipped, with the cause
        self.remarks: list[str] = []  # what `prepare` has yet to tell the user

    def find_files(self) -> Splits:
        """Return each split's files."""
        files = search(self.root, READABLE)
        if not has_split_folders(self.root):  # a hash would put one person into every split
            for path in files[:: len(files) // 100 + 1]:
                if kind := "FaceScape" * bool(licenses.subject(path)) or "MPEG8i" * bool(
                    licenses.FRAME.fullmatch(path.stem)
                ):
                    raise InputError(f"{path}: its data set is split by person; add --data {kind}DataModule")
        return split_files(self.root, files)

    def none_for(self, split: str) -> str:
        """Return why a split has no file, and the remedy."""
        return f"found nothing for the {split} split; put {', '.join(READABLE)} files in {split}/"

    def find_photos(self) -> list[Path]:
        if not self.surveying.photos:
            return []
        if photos := search(Path(self.surveying.photos).expanduser(), PHOTOS):
            return photos
        raise InputError(f"{self.surveying.photos}: found no photos; put {', '.join(PHOTOS)} files there")

    def describe(self, path: Path, survey: Survey) -> Survey:
        """Return how one LAS or LAZ file is read, given how any would be."""
        return survey

    def preparing(self, path: Path, settings: Preparation) -> Preparation:
        """Return how one file is prepared, given how any would be."""
        return settings

    def public(self, name: str) -> licenses.Public:
        """Return what of a sample may be shown in public, given its name or its id."""
        path = self.root.absolute() / re.sub(r"(#\d+)?(@[\d.]+)?$", "", name, count=1)
        allowed = min(licenses.public(path), licenses.public(path.resolve()))
        return {"licensed": allowed, "none": licenses.Public.NOTHING}[self.show]

    @cached_property
    def files(self) -> Splits:
        return self.find_files()

    @property
    def upright(self) -> bool:
        """Whether it is ground, whose z is up, rather than objects."""
        return all(is_survey(path) for paths in self.files.values() for path in paths)

    @cached_property
    def _surveys(self) -> dict[Path, Survey]:
        tiles = {split: list(filter(is_survey, files)) for split, files in self.files.items()}
        if not any(tiles.values()):
            return {}
        photos, outside = tuple(self.find_photos()), held_out(tiles, self.surveying)
        return {path: self.describe(path, Survey(self.surveying, photos, None, box)) for path, box in outside.items()}

    def entries(self, split: str) -> list[Entry]:
        """Return a split's files, each with its place in the cache."""
        if split not in self._entries:
            self._entries[split] = [
                Entry.of(path, name, self.preparing(path, self.preparation[split]), self._surveys.get(path), self.cache)
                for path in self.files[split]
                for name in [path.relative_to(self.root).as_posix()]
            ]
        return self._entries[split]

    def prepare(self, splits: Sequence[str] = SPLITS, jobs: int = 1) -> None:
        """Fill the cache for some splits, in so many processes, and tell what is left out."""
        entries = [one for split in splits for one in self.entries(split) if one.source not in self.broken]
        broken = dict(sorted(store.fill(entries, jobs, self.skips_broken).items()))
        self.broken |= broken
        self.remarks += [f"skipped {cause}" for cause in list(broken.values())[:_NAMED_BROKEN]]
        if len(broken) > _NAMED_BROKEN:
            self.remarks.append(f"skipped {len(broken) - _NAMED_BROKEN:,} more; `pointcolor prepare` lists them all")
        while self.remarks:
            rank_zero_only(print)(f"Note: {printable(self.remarks.pop(0))}", file=sys.stderr)

    def prepare_for(self, stage: str, jobs: int = 1) -> None:
        """Prepare what `fit`, `validate` or `test` reads."""
        needed = _NEEDED.get(stage, SPLITS)
        for split in needed:
            if not self.files[split] and (split, stage) != ("val", "fit"):
                raise InputError(f"{self.root}: {self.none_for(split)}")
        self.prepare(list(dict.fromkeys(["train"] * (0 in self.eval_ratios) + list(needed))), jobs)

    def prepare_data(self) -> None:
        self.prepare_for(self.trainer.state.fn.value if self.trainer and self.trainer.state.fn else "")

    def clouds(self, split: str) -> list[Prepared]:
        """Return a split's prepared clouds."""
        entries = self.entries(split)
        found = [cloud for entry in entries if not self.skips_broken or entry.ready for cloud in entry.clouds]
        if entries and not found:
            raise InputError(f"{self.root}: every file of the {split} split is broken; download them again")
        return found

    @property
    def constant(self) -> np.ndarray | None:
        """The color that unguided scores are measured against."""
        return self.median_color if 0 in self.eval_ratios and self.files["train"] else None

    @cached_property
    def median_color(self) -> np.ndarray:
        """That of the training clouds."""
        clouds = self.clouds("train")
        colors = [cloud.load()["rgb"] for cloud in clouds[:: -(-len(clouds) // _MEDIAN_CLOUDS)]]
        step = max(1, sum(map(len, colors)) // _MEDIAN_POINTS)
        return np.median(np.concatenate([rgb[::step] for rgb in colors]), axis=0).astype(np.float32) / 255

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if self.trainer and self.trainer.training:
            self._trained += len(batch.ids) * self.trainer.world_size
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"trained": self._trained}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._trained = state_dict["trained"]

    def share_of_batch(self, world: int) -> int:
        """Return each of so many processes' share of a batch."""
        if self.batch_size % world:
            near = dict.fromkeys(max(1, self.batch_size // world + up) * world for up in (0, 1))
            fitting = max(count for count in range(1, world) if self.batch_size % count == 0)
            raise InputError(
                f"a batch of {self.batch_size} does not divide among {world} devices; "
                f"use --data.batch_size {' or '.join(map(str, near))}, or {fitting} device{'s' * (fitting > 1)} in all"
            )
        return self.batch_size // world

    def train_dataloader(self) -> DataLoader[Batch]:
        seed = torch.initial_seed() % 2**32
        arguments = self.clouds("train"), self.ratios, self.task, [seed]
        dataset: Dataset[Batch]
        if patching := self.trainer and getattr(self.trainer.lightning_module, "patching", None):
            dataset = Patches(patching, *arguments, self.cropping)
        else:
            dataset = Crops(*arguments, self.cropping) if self.cropping.count else WholeClouds(*arguments)
        world, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        shuffle = not self.cropping.count or (self.cropping.fixed and self.cropping.reuse == 1)
        sampler = Stream(lambda: self._trained, dataset, world, rank, shuffle=shuffle, seed=seed)
        options: dict[str, Any] = {"sampler": sampler, "persistent_workers": self.workers > 0}
        options["pin_memory"] = bool(self.trainer and self.trainer.strategy.root_device.type == "cuda")
        return self._loader(dataset, batch_size=self.share_of_batch(world), **options)

    def _loader(self, dataset: Dataset[Batch], **options: Any) -> DataLoader[Batch]:
        # Under Python's default, each worker would spend seconds on imports, at every validation.
        start = "fork" if self.workers and sys.platform == "linux" else None
        return DataLoader(
            dataset, collate_fn=collate, num_workers=self.workers, multiprocessing_context=start, **options
        )

    def _scored(self, split: str) -> DataLoader[Batch]:
        return self._loader(WholeClouds(self.clouds(split), self.eval_ratios, Task(), [0]))

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scored("val")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._scored("test")
