"""Data sets of samples: whole clouds, or random crops or patches of them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from common.batch import UNGUIDED_RATIO, Batch, make_batch
from common.cloud import unit_colors
from common.data.augment import Augment
from common.data.preparation import Prepared
from common.lidar import ATTRIBUTES
from common.patches import SURVEY_SPACING, Patching
from common.tasks import GuideMix, grid_origin

_CROP_GROWTH = 1.3  # points grow slower than ratio^2, or large ratios would take all the time
_CROP_TRIES = 4
_WINDOW = 384
_SPARSEST = 100  # points a patch: a stray point must not make an epoch endless
_PLAIN = 4.0  # a crop whose 8-bit colors deviate less than this teaches little


@dataclass
class Task:
    """How a colored cloud becomes a sample."""

    guides: GuideMix = field(default_factory=GuideMix)
    augment: Augment = field(default_factory=Augment)

    def sample(self, records: np.ndarray, name: str, ratio: float, random: np.random.Generator) -> Batch:
        """Return a batch of one from prepared records. Ratio 0 gives no guide."""
        xyz, rgb = torch.from_numpy(records["xyz"].astype(np.float64)), torch.from_numpy(unit_colors(records["rgb"]))
        xyz, rgb = self.augment.cloud(xyz, rgb, random)
        origin = grid_origin(xyz, ratio)
        guide = self.guides.draw(xyz, rgb, origin, ratio, random) if ratio else None
        held = set(ATTRIBUTES).intersection(records.dtype.names or ())
        attributes = {key: torch.from_numpy(records[key].astype(np.float32)) for key in held}
        return make_batch(xyz, guide, origin, ratio or UNGUIDED_RATIO, rgb=rgb, attributes=attributes, name=name)


class WholeClouds(Dataset[Batch]):
    """Every cloud at every ratio; a sample's id ends in `@ratio`. Indices past the end draw them anew."""

    def __init__(self, clouds: Sequence[Prepared], ratios: Sequence[float], task: Task, seed: Sequence[int]) -> None:
        self.clouds, self.ratios, self.task, self.seed = clouds, list(dict.fromkeys(ratios)), task, seed

    def __len__(self) -> int:
        return len(self.clouds) * len(self.ratios)

    def __getitem__(self, index: int) -> Batch:
        cloud, ratio = self.clouds[index % len(self) // len(self.ratios)], self.ratios[index % len(self.ratios)]
        name, random = f"{cloud.name}@{ratio:g}", np.random.default_rng([*self.seed, index])
        return self.task.augment.batch(self.task.sample(cloud.load(), name, ratio, random), random, bool(cloud.survey))


@dataclass
class Cropping:
    """Train on random crops in place of whole clouds. A patch model gets its own patches, whatever `points` is.

    Args:
        count: Crops or patches in an epoch. 0 trains on whole clouds, or on as many patches as would cover them.
        fixed: Cut the same places in every epoch.
        points: Dense points in a crop at ratio 2. Larger ratios get more.
        reuse: How many times a crop is shown, turned and recolored anew. Cutting one costs more than learning from it.
    """

    count: int = 0
    fixed: bool = False
    points: int = 6000
    reuse: int = 1


class Crops(Dataset[Batch]):
    """Random crops at random ratios, each fixed by the seed and its index."""

    def __init__(
        self, clouds: Sequence[Prepared], ratios: Sequence[float], task: Task, seed: Sequence[int], cropping: Cropping
    ) -> None:
        self.clouds, self.ratios, self.task, self.seed, self.cropping = clouds, ratios, task, seed, cropping
        self._recent: dict[int, tuple[Batch, bool]] = {}

    def __len__(self) -> int:
        return self.cropping.count

    def __getitem__(self, index: int) -> Batch:
        # Each window of crops is run through `reuse` times, so that a crop's showings lie many steps apart.
        source = index // (_WINDOW * self.cropping.reuse) * _WINDOW + index % _WINDOW
        place = source % len(self) if self.cropping.fixed else source
        batch, upright = self._recent.get(source) or self._cut(np.random.default_rng([*self.seed, place, 0]))
        if self.cropping.reuse > 1:
            self._recent[source] = batch, upright
            self._recent.pop(source - _WINDOW, None)
        return self.task.augment.batch(batch, np.random.default_rng([*self.seed, index, 1]), upright)

    def _cut(self, random: np.random.Generator) -> tuple[Batch, bool]:
        ratio = float(random.choice(self.ratios))
        points = int(self.cropping.points * ((ratio or UNGUIDED_RATIO) / 2) ** _CROP_GROWTH)
        for _ in range(_CROP_TRIES):
            cloud = self.clouds[int(random.integers(len(self.clouds)))]
            records = crop(cloud.load(), points, random)
            if records["rgb"][::16].std(0).mean() > _PLAIN:
                break
        return self.task.sample(records, cloud.name, ratio, random), bool(cloud.survey)


class Patches(Crops):
    """Random patches of ground, each round a random point, and within its cloud's bounds if it can be."""

    def __init__(self, patching: Patching, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.patching = patching
        self.extents = np.array(
            [[column.max() for column in cloud.load()["xyz"].T[:2]] for cloud in self.clouds], float
        )
        covering = np.ceil(self.extents * SURVEY_SPACING / patching.side).clip(1).prod(1)
        self.shares = np.minimum(covering, [len(cloud.load()) // _SPARSEST + 1 for cloud in self.clouds])

    def __len__(self) -> int:
        return self.cropping.count or int(self.shares.sum())

    def _cut(self, random: np.random.Generator) -> tuple[Batch, bool]:
        chosen, patching = random.choice(len(self.clouds), p=self.shares / self.shares.sum()), self.patching
        cloud, extent = self.clouds[chosen], self.extents[chosen]
        records, half = cloud.load(), np.minimum(patching.context / SURVEY_SPACING, extent) / 2
        center = records["xyz"][random.integers(len(records)), :2].clip(half, extent - half)
        rows, distances = patching.window(records["xyz"], center)
        drawn = self.task.augment.thinned(len(rows), patching.context**2, random)
        drawn = drawn[patching.draw(records["xyz"], rows[drawn], random)]
        batch = self.task.sample(records.take(rows[drawn]), cloud.name, float(random.choice(self.ratios)), random)
        scored = np.maximum(*distances.T)[drawn] <= patching.side / 2
        return batch._replace(scored=torch.from_numpy(scored)), bool(cloud.survey)


def crop(records: np.ndarray, points: int, random: np.random.Generator) -> np.ndarray:
    """Return about `points` of a prepared cloud's records, in a cube round a random one."""
    center, reach = records["xyz"][random.integers(len(records))].astype(np.float64), 0.6 * math.sqrt(points)
    sides = (center[0] - reach) // 4, (center[0] + reach) // 4 + 1  # records are sorted by brick
    begin, end = (bisect_left(records["xyz"][:, 0], side, key=lambda x: x // 4) for side in sides)
    slab = records[begin:end]
    for axis in (1, 2):
        slab = slab.take(np.flatnonzero(np.abs(slab["xyz"][:, axis] - center[axis]) < reach))
    if len(slab) <= points:
        return slab
    distance = np.maximum.reduce([np.abs(slab["xyz"][:, axis] - center[axis]) for axis in range(3)])
    return slab.take(np.flatnonzero(distance <= np.partition(distance, points)[points]))
