"""Squares of ground whose z is up, or cubes of an object, for models that see a fixed number of points at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from common.errors import InputError
from common.ops.nearest_points import nearest_points
from common.ops.voxelize import voxelize

SURVEY_SPACING = 0.5  # a survey's base spacing, in meters; on any other cloud, a meter means two spacings
_BRICK = 4  # spacings: `voxelize` sorts by brick, first along x and then along y
_SPARE = 1.1  # points drawn for each one wanted, since some prove isolated
_HASH = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@dataclass(frozen=True)
class Patching:
    """What a model sees at a time. The defaults are Point2color's.

    Args:
        side: The side of the scored square, in meters.
        context: The side of the square that is seen, in meters.
        points: The most points that are drawn from it. 0 takes them all.
        neighbors: A point is isolated, and left out, if its mean distance to this many is unusual. 0 keeps all.
        sigmas: How many standard deviations above the patch's mean is unusual.
        cubes: Cut along z too. Training sets it for objects.
    """

    side: float = 25.0
    context: float = 30.0
    points: int = 4096
    neighbors: int = 20
    sigmas: float = 2.0
    cubes: bool = False

    def __post_init__(self) -> None:
        if not (0 < self.side <= self.context < np.inf and min(self.points, self.neighbors) >= 0 < self.sigmas):
            raise InputError(f"{self} cannot be cut; make its sizes positive, and its context at least its side")

    @property
    def axes(self) -> int:
        return 3 if self.cubes else 2

    @property
    def drawn(self) -> int:
        """How many candidates `keep` reads."""
        return int(self.points * _SPARE) if self.neighbors else self.points

    def window(self, xyz: np.ndarray, center: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that a patch sees, and their (n, axes) distances from its center, in meters.

        xyz is in spacings, and in `voxelize`'s order for voxels of size 1 from 0. It may be mapped from a file.
        """
        half = self.context / SURVEY_SPACING / 2 + 1e-6
        (west, south), (east, north) = (center[:2] - half) // _BRICK, (center[:2] + half) // _BRICK + 1
        strips, edges = np.arange(west, east)[:, None], np.array([south, north])
        low, high = np.zeros((len(strips), 2), np.int64), np.full((len(strips), 2), len(xyz))
        while (unsure := low < high).any():  # a binary search for both ends of every strip at once
            middle = (low + high) // 2
            x, y = (xyz[middle.clip(max=len(xyz) - 1), axis] // _BRICK for axis in (0, 1))
            before = unsure & ((x < strips) | ((x == strips) & (y < edges)))
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        rows = np.concatenate([np.arange(*ends) for ends in low])
        gaps = np.abs(
            [np.concatenate([xyz[a:b, axis] for a, b in low]) - center[axis, None] for axis in range(self.axes)]
        )
        inside = gaps.max(0) <= half
        return rows[inside], gaps.compress(inside, 1).T * SURVEY_SPACING

    def keep(self, xyz: np.ndarray) -> np.ndarray:
        """Return the rows of the first `points` candidates that are not isolated."""
        k = min(self.neighbors, len(xyz) - 1)
        if k < 1:
            return np.arange(min(len(xyz), self.points))
        near, bounds = torch.from_numpy(xyz - xyz[0].astype(np.float64)), torch.tensor([0, len(xyz)])
        distance = np.sqrt(nearest_points(near, bounds, near, bounds, k + 1)[1].numpy()) @ np.ones(k + 1)
        return np.flatnonzero(distance <= distance.mean() * (1 + 1e-6) + self.sigmas * distance.std())[: self.points]

    def draw(self, xyz: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return which of these rows of xyz a model is shown in training, as places in the list."""
        if not self.points:
            return np.arange(len(rows))
        drawn = random.choice(len(rows), min(len(rows), self.drawn), replace=False)
        return drawn[self.keep(xyz[rows[drawn]])]

    def centers(self, xyz: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the centers of the fewest patches, in a grid, that see every point. Both are in spacings."""
        side, margin = self.side / SURVEY_SPACING, (self.context - self.side) / SURVEY_SPACING
        low, high = np.array([(column.min(), column.max()) for column in xyz.T[: self.axes]]).T
        counts = np.maximum(np.ceil((high - low - margin) / side), 1)
        corner = (low + high - counts * side) / 2
        cells = (xyz[:, : self.axes] - corner) // side
        changed = np.flatnonzero(cells[1:] != cells[:-1]) // self.axes + 1  # sorted points stay in one cell for a while
        yield from corner + (np.unique(cells[np.r_[0, changed]].clip(0, counts - 1), axis=0) + 0.5) * side


def ground_order(xyz: torch.Tensor) -> torch.Tensor:
    """Return the order that `Patching.window` needs, for float64 positions in spacings."""
    return voxelize([xyz * xyz.new_tensor([1, 1, 0])], (0, 0, 0), 1)[1][0].order


def lottery(xyz: np.ndarray) -> np.ndarray:
    """Return a ticket for each point that its position alone decides, so that the points' order does not matter."""
    tickets = np.rint(xyz * 100).astype(np.int64).view(np.uint64) @ _HASH
    return (tickets ^ tickets >> np.uint64(31)) * _HASH[0]
