"""What a batch's positions decide. It is worked out once, and shared by the generator, the critics, real and fake."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor

from common.batch import Batch
from common.errors import InputError
from common.ops.ball_query import ball_query
from common.ops.farthest_points import farthest_points
from common.ops.mix import SparseMap
from common.ops.nearest_points import nearest_points
from common.ops.packed import beside, owners
from common.ops.splat import Renderer, splat
from common.patches import SURVEY_SPACING
from common.render import SIDES

SCALE = 30.0  # meters: the authors' script divides coordinates by it
_GROUND = 0.02  # the share of a patch's points that lie below its zero of height
_INTERPOLATED = 3


@dataclass(frozen=True)
class Level:
    """One set abstraction of PointNet++.

    Args:
        keep: The share of the points that become centers.
        radius: Of a center's ball, in meters.
        neighbors: The most points that a ball holds.
        widths: Of the layers that each of those goes through; at least two.
        relief: Stretches the offsets in height, so that a few centimeters of roughness are seen early in training.
    """

    keep: float = 0.5
    radius: float = 3.0
    neighbors: int = 64
    widths: Sequence[int] = (64, 64, 128)
    relief: float = 1.0

    def __post_init__(self) -> None:
        if not (
            0 < self.keep <= 1 and self.radius > 0 and len(self.widths) > 1 and min(self.neighbors, *self.widths) > 0
        ):
            raise InputError(f"{self} cannot be built; keep up to 1, give two widths or more, and make all positive")


PAPER_LEVELS = Level(), Level(radius=15.0, widths=(128, 128, 256))


@dataclass(frozen=True)
class Camera:
    """Orthographic views, the first from above. The defaults are the authors' script's.

    Args:
        side: Of the ground that it shows, in meters.
        pixels: Along that side.
        radius: Of a point's disc, in meters.
        layers: The most points that a pixel blends.
        sides: How many of the six sides it looks from. 0 is one for ground, and one along each axis for objects.
    """

    side: float = 30.0
    pixels: int = 256
    radius: float = 0.3
    layers: int = 10
    sides: int = 0

    def __post_init__(self) -> None:
        if min(self.side, self.pixels, self.radius, self.layers) <= 0 or not 0 <= self.sides <= len(SIDES):
            raise InputError(f"{self} sees nothing; make its sizes positive, with up to {len(SIDES)} sides")


class Points(NamedTuple):
    """Packed patches, in meters from the middle of each one's ground."""

    xyz: Tensor  # (N, 3)
    samples: Tensor  # (B + 1,)

    @property
    def owner(self) -> Tensor:
        """(N,): each point's patch."""
        return owners(self.samples, len(self.xyz))


class Grouping(NamedTuple):
    """The balls round M centers among N points, as a list of E members."""

    points: Points
    centers: Points
    members: SparseMap  # (E, N + M): a member's row, less its center's
    starts: Tensor  # (M + 1,): ball m holds members starts[m]:starts[m + 1]


def _once[Function: Callable[..., Any]](function: Function) -> Function:
    @wraps(function)
    def remembered(batch: Batch, *arguments: Any) -> Any:
        plans, key = batch.grid.plans, (function.__name__, *arguments)
        if key not in plans:
            plans[key] = function(batch, *arguments)
        return plans[key]

    return remembered  # type: ignore[return-value]


@_once
def patch_points(batch: Batch) -> Points:
    parts = []
    for xyz, spacing in zip(batch.xyz.split(batch.samples.diff().tolist()), batch.spacing.tolist(), strict=True):
        zero = (xyz.amin(0) + xyz.amax(0)) / 2
        zero[2] = xyz[:, 2].kthvalue(1 + int(_GROUND * len(xyz))).values
        parts.append((xyz - zero) * (SURVEY_SPACING / spacing))
    return Points(torch.cat(parts), batch.samples)


def groupings(batch: Batch, levels: Sequence[Level]) -> list[Grouping]:
    return [_grouping(batch, *_shapes(levels[: depth + 1])) for depth in range(len(levels))]


def interpolations(batch: Batch, levels: Sequence[Level]) -> list[SparseMap]:
    """Return the map from each level's centers back to its points."""
    maps = []
    for points, centers, *_ in groupings(batch, levels):
        maps.append(SparseMap.interpolation(*nearest_points(*centers, *points, _INTERPOLATED), len(centers.xyz)))
    return maps


def _shapes(levels: Sequence[Level]) -> list[tuple[float, float, int]]:
    return [(level.keep, level.radius, level.neighbors) for level in levels]


@_once
def _centers(batch: Batch, *keeps: float) -> Points:
    if not keeps:
        return patch_points(batch)
    points = _centers(batch, *keeps[:-1])
    picks = torch.cat([points.samples[:1], (points.samples.diff() * keeps[-1]).ceil().long().cumsum(0)])
    return Points(points.xyz[farthest_points(*points, picks)], picks)


@_once
def _grouping(batch: Batch, *shapes: tuple[float, float, int]) -> Grouping:
    keeps = [keep for keep, _, _ in shapes]
    points = _centers(batch, *keeps[:-1])
    centers, count = _centers(batch, *keeps), len(points.xyz)
    table = ball_query(*points, *centers, *shapes[-1][1:])
    center, slot = (table >= 0).nonzero().T
    columns = torch.cat([table[center, slot], center.int() + count])
    rows = torch.arange(len(center), dtype=torch.int32, device=center.device).repeat(2)
    signs = beside(points.xyz, [1, -1])[:, None].expand(-1, len(center)).flatten()
    starts = torch.searchsorted(center.contiguous(), torch.arange(len(table) + 1, device=center.device))
    return Grouping(points, centers, SparseMap(rows, columns, signs, (len(center), count + len(table))), starts)


@_once
def _views(batch: Batch, sides: int) -> Points:
    """Return the patches as each side sees them, one side after another: right, up and toward the eye."""
    xyz, samples = points = patch_points(batch)
    if sides <= 1:
        return points
    parts = xyz.split(samples.diff().tolist())
    centered = torch.cat([part - (part.amin(0) + part.amax(0)) / 2 for part in parts])
    turned = [centered[:, axes] * beside(xyz, signs) for axes, signs in SIDES[:sides]]
    return Points(
        torch.cat(turned), torch.cat([samples[:1], *(samples[1:] + side * len(xyz) for side in range(sides))])
    )


@_once
def _renderer(batch: Batch, camera: Camera) -> Renderer:
    xyz, samples = _views(batch, camera.sides)
    view = torch.cat([xyz[:, :2] * (2 / camera.side), xyz[:, 2].max() - xyz[:, 2:]], 1)
    return splat(view, samples, camera.pixels, 2 * camera.radius / camera.side, camera.layers)


def _pictures(values: Tensor, batch: Batch, camera: Camera) -> Tensor:
    return (
        _renderer(batch, camera)(values).reshape(-1, camera.pixels, camera.pixels, values.shape[1]).permute(0, 3, 1, 2)
    )


def render(values: Tensor, batch: Batch, camera: Camera) -> Tensor:
    """Return (sides * B, C, pixels, pixels) pictures of (N, C) values at the points."""
    return _pictures(values.repeat(camera.sides, 1) if camera.sides > 1 else values, batch, camera)


@_once
def depth(batch: Batch, camera: Camera) -> Tensor:
    """Return (sides * B, 1, pixels, pixels) pictures of the heights toward the eye."""
    return _pictures(_views(batch, camera.sides).xyz[:, 2:] / SCALE, batch, camera)
