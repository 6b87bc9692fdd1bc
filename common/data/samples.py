"""Data sets of samples: whole clouds, or random crops or patches of them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from common.batch import UNGUIDED_RATIO, Batch, make_batch, select_points
from common.cloud import unit_colors
from common.data.augment import Augment
from common.data.guides import GuideMix
from common.data.store import Prepared
from common.grid import Guide
from common.lidar import ATTRIBUTES
from common.ops.voxelize import Triple
from common.patches import SURVEY_SPACING, Patching
from common.tasks import grid_origin

_CROP_GROWTH = 1.3  # points grow slower than ratio^2, or large ratios would take all the time
_CROP_TRIES = 4
_WINDOW = 384
_SPARSEST = 100  # points a patch: a stray point must not make an epoch endless
_PLAIN = 4.0  # a crop whose 8-bit colors deviate less than this teaches little


class Problem(NamedTuple):
    """A cloud to color, before it is laid on its grid."""

    xyz: Tensor
    rgb: Tensor
    attributes: dict[str, Tensor]
    guide: Guide | None
    origin: Triple
    ratio: float

    def batch(self, name: str = "", device: torch.device | str = "cpu") -> Batch:
        guide = self.guide and Guide(self.guide.xyz.to(device), self.guide.rgb.to(device), self.guide.kind)
        grid, attributes = (
            (self.origin, self.ratio or UNGUIDED_RATIO),
            {k: v.to(device) for k, v in self.attributes.items()},
        )
        return make_batch(self.xyz.to(device), guide, *grid, rgb=self.rgb.to(device), attributes=attributes, name=name)


@dataclass
class Task:
    """How a colored cloud becomes a sample."""

    guides: GuideMix = field(default_factory=GuideMix)
    augment: Augment = field(default_factory=Augment)

    def pose(self, records: np.ndarray, ratio: float, random: np.random.Generator) -> Problem:
        """Make a problem of prepared records. Ratio 0 gives no guide."""
        xyz, rgb = torch.from_numpy(_packed(records["xyz"])), torch.from_numpy(unit_colors(_packed(records["rgb"])))
        xyz, rgb = self.augment.cloud(xyz.double(), rgb, ratio > 0, random)
        origin = grid_origin(xyz, ratio)
        guide = self.guides.draw(xyz, rgb, origin, ratio, random) if ratio else None
        xyz = self.augment.moved(xyz, ratio, random) if guide else xyz
        held = set(ATTRIBUTES).intersection(records.dtype.names or ())
        attributes = {key: torch.from_numpy(records[key].astype(np.float32)) for key in held}
        return Problem(xyz, rgb, attributes, guide, origin, ratio)


def _packed(field: np.ndarray) -> np.ndarray:
    """Copy an (N, 3) field out of its records a row at a time, which is several times faster than by values."""
    return field.view(f"V{3 * field.itemsize}").copy().view(field.dtype)


class WholeClouds(Dataset[Batch]):
    """Every cloud at every ratio; a sample's id ends in `@ratio`. Indices past the end draw them anew."""

    def __init__(self, clouds: Sequence[Prepared], ratios: Sequence[float], task: Task, seed: Sequence[int]) -> None:
        self.clouds, self.ratios, self.task, self.seed = clouds, list(dict.fromkeys(ratios)), task, seed

    def __len__(self) -> int:
        return len(self.clouds) * len(self.ratios)

    def __getitem__(self, index: int) -> Batch:
        cloud, ratio = self.clouds[index % len(self) // len(self.ratios)], self.ratios[index % len(self.ratios)]
        name, random = f"{cloud.name}@{ratio:g}", np.random.default_rng([*self.seed, index])
        return self.task.augment.batch(self.task.pose(cloud.load(), ratio, random).batch(name), random, cloud.upright)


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
            if next(iter(self._recent), source) // _WINDOW != source // _WINDOW:
                self._recent.clear()
            self._recent[source] = batch, upright
        return self.task.augment.batch(batch, np.random.default_rng([*self.seed, index, 1]), upright)

    def _cut(self, random: np.random.Generator) -> tuple[Batch, bool]:
        ratio = float(random.choice(self.ratios))
        points = int(self.cropping.points * ((ratio or UNGUIDED_RATIO) / 2) ** _CROP_GROWTH)
        for _ in range(_CROP_TRIES):
            cloud = self.clouds[int(random.integers(len(self.clouds)))]
            records = crop(cloud.load(), points, random)
            if records["rgb"][::16].std(0).mean() > _PLAIN:
                break
        return self.task.pose(records, ratio, random).batch(cloud.name), cloud.upright


class Patches(Crops):
    """Random patches, each round a random point. One of ground lies within its cloud's bounds if it can."""

    def __init__(self, patching: Patching, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.patching, self.extents = patching, []
        counts = np.array([len(cloud.load()) for cloud in self.clouds])
        if patching.cubes:  # a surface has about a point to a square spacing
            covering = np.ceil(counts / (patching.side / SURVEY_SPACING) ** 2)
        else:
            self.extents = [[float(column.max()) for column in cloud.load()["xyz"].T[:2]] for cloud in self.clouds]
            covering = np.ceil(np.array(self.extents) * SURVEY_SPACING / patching.side).clip(1).prod(1)
        self.shares = np.minimum(covering, counts // _SPARSEST + 1)

    def __len__(self) -> int:
        return self.cropping.count or int(self.shares.sum())

    def _cut(self, random: np.random.Generator) -> tuple[Batch, bool]:
        chosen, patching = random.choice(len(self.clouds), p=self.shares / self.shares.sum()), self.patching
        cloud = self.clouds[chosen]
        records = cloud.load()
        center = records["xyz"][random.integers(len(records)), : patching.axes].astype(np.float64)
        if not patching.cubes:
            half = np.minimum(patching.context / SURVEY_SPACING, self.extents[chosen]) / 2
            center = center.clip(half, self.extents[chosen] - half)
        rows, distances = patching.window(records["xyz"], center)
        drawn = self.task.augment.thinned(len(rows), patching.context**2, random)
        drawn = drawn[patching.draw(records["xyz"], rows[drawn], random)]
        if ratio := float(random.choice(self.ratios)):  # the guide is of whole voxels, as it is of a whole cloud's
            wider = replace(patching, context=patching.context + 2 * ratio * SURVEY_SPACING)
            around = wider.window(records["xyz"], center)[0]
            whole = self.task.pose(records.take(around), ratio, random).batch(cloud.name)
            slots = whole.grid.members.unsort(torch.arange(len(around)))
            batch = select_points(whole, slots[around.searchsorted(rows[drawn])])
        else:
            batch = self.task.pose(records.take(rows[drawn]), 0, random).batch(cloud.name)
        scored = np.maximum.reduce(distances.T)[drawn] <= patching.side / 2
        return batch._replace(scored=torch.from_numpy(scored)), cloud.upright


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
