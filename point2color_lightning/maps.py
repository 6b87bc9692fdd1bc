"""Maps of heights, slopes, shade, intensity and foliage, from the totals of a grid of square meters."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from common.ops.packed import beside
from common.ops.rasterize import Raster

MAPS, TRAITS = 26, 6  # channels of a cell, and of a point
_COARSE = 4  # cells along a coarse cell
_GROUND_RADIUS = 3  # coarse cells: anything narrower than twice this stands on the ground
_STRAY_RADIUS, _STRAY_RANK = 2, 3  # a stray is far past the third most extreme of the coarse cells round it
_STRAY_BELOW, _STRAY_ABOVE = 8.0, 30.0  # meters
_SUN = (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1)  # rows and columns toward the east, round by south to the west
_SHADE_STEPS = 1, 2, 3, 5, 7, 10, 14, 19
_STANDING = 1.0  # a squashed height, about 4 m: past it, a thing's edges are not those of its height


class Values(NamedTuple):
    """What the attributes say of points, or the means of that in cells."""

    intensity: Tensor
    squared: Tensor
    foliage: Tensor
    foliage_known: Tensor
    ground: Tensor


class Levels(NamedTuple):
    """What a cell's points are measured against."""

    top: Tensor
    ground: Tensor
    intensity: Tensor


class Guides(NamedTuple):
    """What colors should change with: height, intensity, foliage and roughness."""

    values: Tensor  # (B, 4, H, W): each cell's means
    variances: Tensor  # (B, 4, H, W): among its points
    weight: Tensor  # (B, H, W): 1 where points are near, else 0
    count: Tensor  # type: ignore[assignment]  # (B, H, W): points
    level: Tensor  # (B, H, W): the mean height of the points near
    traits: Tensor  # (B, H, W, TRAITS): those of a usual point


def draw(raster: Raster) -> tuple[Tensor, Levels, Guides]:
    """Return (B, MAPS, H, W) maps that are 0 where no point is near, given the sums of `Values`."""
    count, near = raster.moments[0].float(), box_sum(raster.moments, 1)
    held, filled = count > 0, near[0] > 0
    level, east, north, misfit = _planes(near)
    low = torch.where(held, raster.low, level).masked_fill_(~filled, torch.inf)
    top = torch.where(held, raster.high, level).masked_fill_(~filled, -torch.inf)
    mean, ground = torch.where(held, (raster.moments[3] / count).float(), level), _ground(low)
    means = Values(*torch.where(held, raster.sums / count, box_sum(raster.sums, 1) / near[0].float().clamp(min=1)))
    spread = (means.squared - means.intensity.square()).clamp(min=0)
    relief = low - box_sum(low.masked_fill(~filled, 0), 2) / box_sum(filled.float(), 2)
    heights = [top - ground, low - ground, mean - ground, top - low, top - _opened(low, 2), misfit * 20]
    maps = [filled, held, count.clamp(max=12).log1p() * 0.6, (top - ground).clamp(0, 60) / 15]
    maps += [*map(_height, heights), _signed(east * 6), _signed(north * 6), _signed(relief * 20), *_horizons(top)]
    maps += [box_sum(means.intensity, 2) > 0, means.intensity * 2, (means.intensity * 20).log1p() * 0.5]
    maps += [spread.sqrt() * 4, means.foliage * 2, means.foliage_known, means.ground]
    maps += [(near[0].float() / 9).clamp(max=12).log1p() * 0.6]

    upper, lower = (_height(end - ground).clamp_(max=_STANDING) for end in (top, low))
    middle = lower.lerp(upper, ((mean - low) / (top - low + 1e-3)).clamp(0, 1))  # as if each point lay at one end
    values = torch.stack([middle, means.intensity, means.foliage, _height(misfit * 20) / 2], 1)
    variances = pad(torch.stack([(upper - middle) * (middle - lower), spread], 1).nan_to_num_(), (0, 0, 0, 0, 0, 2))
    levels = Levels(top.nan_to_num(0, 0, 0), ground, means.intensity)
    usual = traits(mean, means, levels).movedim(0, -1)
    guides = Guides(values.masked_fill_(~filled[:, None], 0), variances, filled.float(), count, level, usual)
    return _stacked(maps, filled), levels, guides


def traits(z: Tensor, values: Values, levels: Levels) -> Tensor:
    """Return (TRAITS, ...): what sets a point apart from the others in its cell."""
    heights, brighter = (levels.top - z, z - levels.ground), values.intensity - levels.intensity
    return torch.stack([*map(_height, heights), values.intensity, brighter, values.foliage, values.ground])


def own_guides(traits: Tensor) -> Tensor:
    """Return (2, N): the first two guides of single points."""
    return traits.T[1:3].clamp(max=beside(traits, [[_STANDING], [torch.inf]]))


def usual_heights(raster: Raster) -> tuple[Tensor, Tensor]:
    """Return the heights below and above which a point is a stray."""
    return _usual(raster.low) - _STRAY_BELOW, _STRAY_ABOVE - _usual(-raster.high)


def _stacked(maps: list[Tensor], filled: Tensor) -> Tensor:
    stacked = torch.empty(MAPS, *filled.shape, device=filled.device)
    for channel, one in zip(stacked, maps, strict=True):
        torch.where(filled, one, stacked.new_zeros(()), out=channel)
    stacked = stacked.flatten(1).T @ torch.eye(MAPS, device=filled.device)  # the fastest way to put channels last
    return stacked.view(*filled.shape, MAPS).permute(0, 3, 1, 2)


def _ground(low: Tensor) -> Tensor:
    coarse = _opened(_coarse(low), _GROUND_RADIUS)
    known = torch.stack([coarse.nan_to_num(0, 0, 0), coarse.isfinite()])
    ground, weight = interpolate(known, scale_factor=_COARSE, mode="bilinear")
    return ground / weight.clamp(min=1e-6)


def _square(raster: Tensor, radius: int, combine: Callable[..., Tensor]) -> Tensor:
    """Combine the cells within a radius of each, along the last two axes."""
    for dim in (-1, -2):
        source, raster, side = raster, raster.clone(), raster.shape[dim]
        for step in range(1, min(radius + 1, side)):
            for here, there in ((0, step), (step, 0)):
                own = raster.narrow(dim, here, side - step)
                combine(own, source.narrow(dim, there, side - step), out=own)
    return raster


box_sum, _least = partial(_square, combine=torch.add), partial(_square, combine=torch.minimum)


def _opened(low: Tensor, radius: int) -> Tensor:
    """Return the surface with all that is narrower than the window cut off. A plain slope stays as it is."""
    return -_least((-_least(low, radius)).nan_to_num(neginf=torch.inf, posinf=torch.inf), radius)


def _coarse(low: Tensor) -> Tensor:
    return low.unflatten(1, (-1, _COARSE)).amin(2).unflatten(2, (-1, _COARSE)).amin(3)


def _usual(low: Tensor) -> Tensor:
    """Return about how low the points round each cell go, or -inf where there are too few to tell."""
    side = 2 * _STRAY_RADIUS + 1
    near = pad(_coarse(low), (_STRAY_RADIUS,) * 4, value=torch.inf).unfold(1, side, 1).unfold(2, side, 1).flatten(3)
    for _ in range(_STRAY_RANK - 1):
        near = near.scatter(3, near.min(3, keepdim=True).indices, torch.inf)
    return interpolate(near.amin(3).nan_to_num(posinf=-torch.inf)[:, None], scale_factor=_COARSE)[:, 0]


def _height(meters: Tensor) -> Tensor:
    """Squash heights: fine near zero, and tame far from it."""
    return meters.clamp(0, 60).mul_(3).log1p_().mul_(0.4)


def _signed(values: Tensor) -> Tensor:
    return values.abs().clamp_(max=1e3).log1p_().copysign_(values).mul_(0.5)


def _planes(moments: Tensor) -> tuple[Tensor, ...]:
    """Return the mean height, the slopes east and north, and the misfit of a plane through each cell's points."""
    x, y, z, xx, xy, yy, xz, yz, zz = moments[1:] / moments[0].clamp(min=1)
    pairs = (xx, x, x), (xy, x, y), (yy, y, y), (xz, x, z), (yz, y, z), (zz, z, z)
    xx, xy, yy, xz, yz, zz = (mean.addcmul(one, other, value=-1) for mean, one, other in pairs)
    xx, yy = xx + 1e-3, yy + 1e-3  # points in a line fix no slope across it
    east, north = torch.stack([xz * yy - yz * xy, yz * xx - xz * xy]) / (xx * yy - xy * xy)
    return z.float(), east.float(), north.float(), (zz - east * xz - north * yz).float().clamp_(min=0).sqrt_()


def _horizons(top: Tensor) -> list[Tensor]:
    """Return how steeply the skyline rises toward each place that the sun may be in."""
    far, (_, height, width) = max(_SHADE_STEPS), top.shape
    wide, found = pad(top, (far,) * 4, value=-torch.inf), []
    for row, column in _SUN:
        steepest = torch.zeros_like(top)
        for step in _SHADE_STEPS:
            there = wide.narrow(1, far + row * step, height).narrow(2, far + column * step, width)
            torch.maximum(steepest, (there - top).div_(step * math.hypot(row, column)), out=steepest)
        found.append(steepest.atan_())
    return found
