"""A survey as maps: heights, slopes, shade, intensity and foliage on a grid of square meters. z is up."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from common import lidar
from common.batch import Batch
from common.ops.rasterize import Raster, rasterize
from common.ops.take_rows import take_rows
from common.patches import SURVEY_SPACING

MAPS, TRAITS = 26, 6  # channels of a cell, and of a point
_COARSE = 4  # cells along a coarse cell
_GROUND_RADIUS = 3  # coarse cells: anything narrower than twice this stands on the ground
_STRAY_RADIUS, _STRAY_RANK = 2, 3  # a stray is far past the third most extreme of the coarse cells round it
_STRAY_BELOW, _STRAY_ABOVE = 8.0, 30.0  # meters
_SUN = (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1)  # rows and columns toward the east, round by south to the west
_SHADE_STEPS = 1, 2, 3, 5, 7, 10, 14, 19
_MARGIN = 8  # empty meters round the points, so that it hardly matters where a window's raster ends
_NUDGE = 0.0005  # meters: coordinates come in round numbers, which must not lie on a cell's edge
_STANDING = 1.0  # a squashed height, about 4 m: past it, a thing's edges are not those of its height
_CROWN = 0.7  # the share of a tree's points that are not last returns


class Guides(NamedTuple):
    """What colors should change with: height, intensity, foliage and roughness."""

    values: Tensor  # (B, 4, H, W): each cell's means
    variances: Tensor  # (B, 4, H, W): among its points
    weight: Tensor  # (B, H, W): 1 where points are near, else 0
    count: Tensor  # type: ignore[assignment]  # (B, H, W): points
    level: Tensor  # (B, H, W): the mean height of the points near
    traits: Tensor  # (B, H, W, TRAITS): those of a usual point


class Terrain(NamedTuple):
    """B rasters of H by W cells, and where the N scored points lie on them."""

    maps: Tensor  # (B, MAPS, H, W)
    guides: Guides
    rows: Tensor  # (N,) int64: in the batch
    place: Tensor  # (N, 3): meters from its raster's corner, and height
    traits: Tensor  # (N, TRAITS): what sets a point apart from the others in its cell


def terrain(batch: Batch, multiple: int, anchored: bool) -> Terrain:
    """Return rasters whose sides are a multiple of some cells. If `anchored`, their corners are too, on the grid."""
    place, cell, shape = _placed(batch, multiple, anchored)
    values, noise = _values(batch)
    context, z = cell.masked_fill(noise, -1), place[:, 2]
    raster = rasterize(place, context, values, shape)
    floor, ceiling = _usual(raster.low) - _STRAY_BELOW, _STRAY_ABOVE - _usual(-raster.high)
    if ((raster.low < floor) | (raster.high > ceiling)).any():
        stray = (z < floor.take(cell.long())) | (z > ceiling.take(cell.long()))
        raster = rasterize(place, context.masked_fill(stray, -1), values, shape)
    (maps, levels, guides), rows = _maps(raster), batch.scored.nonzero()[:, 0]
    if len(rows) < len(place):
        place, cell, values = take_rows(place, rows), take_rows(cell, rows), values.index_select(1, rows)
    top, ground, brightness = (level.flatten().index_select(0, cell) for level in levels)
    return Terrain(maps, guides, rows, place, _traits(place[:, 2], values, top, ground, brightness).T)


def _traits(z: Tensor, values: Tensor, top: Tensor, ground: Tensor, brightness: Tensor) -> Tensor:
    return torch.stack([_height(top - z), _height(z - ground), values[0], values[0] - brightness, values[2], values[4]])


def own_guides(traits: Tensor) -> Tensor:
    """Return (2, N): the first two guides of single points."""
    return traits.T[1:3].clamp(max=traits.new_tensor([[_STANDING], [torch.inf]]))


def _placed(batch: Batch, multiple: int, anchored: bool) -> tuple[Tensor, Tensor, tuple[int, int, int]]:
    grid, counts, place, sides = batch.grid, batch.samples.diff().tolist(), torch.empty_like(batch.xyz), []
    for sample, xyz in enumerate(batch.xyz.split(counts)):
        meters = SURVEY_SPACING / float(batch.spacing[sample])
        low, high = torch.stack([torch.stack(column.aminmax()) for column in xyz.T[:2]], 1).double() * meters
        corner = low - _NUDGE
        if anchored:  # xyz counts from a whole or half voxel, which one point's place on the grid gives away
            slot, size = int(batch.samples[sample]), float(grid.size[sample])
            point = grid.members.order[slot]
            voxels = grid.coords[grid.members.parent[point]].double() + 0.5 + grid.members.offset[slot]
            zero = ((voxels - batch.xyz[point] / size) * 2).round()[:2] / 2 * size * meters + _NUDGE
            corner, high = ((low + zero - _MARGIN) / multiple).floor() * multiple - zero, high + _MARGIN
        torch.add(pad(-corner, (0, 1)).float(), xyz, alpha=meters, out=place.split(counts)[sample])
        sides.append(high - corner + _NUDGE)
    width, height = (math.ceil(side / multiple) * multiple for side in torch.stack(sides).amax(0).tolist())
    cell = place[:, 0].int().add_(place[:, 1].int(), alpha=width)
    for sample, own in enumerate(cell.split(counts)[1:], 1):
        own += sample * height * width
    return place, cell, (len(counts), height, width)


def _values(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return (5, N): intensity, its square, foliage, whether foliage is known, and ground; and which are noise.

    Files fill an attribute that they lack with zeros, and so does a batch.
    """
    if batch.attributes is None:
        return batch.xyz.new_zeros(5, len(batch.xyz)), torch.zeros_like(batch.scored)
    intensity, number, returns, classes = batch.attributes.T.contiguous()
    values, classes = intensity.new_empty(5, len(intensity)), classes.byte()
    torch.square(torch.clamp(intensity, 0, 2, out=values[0]), out=values[1])
    plant = (classes >= min(lidar.VEGETATION)) & (classes <= max(lidar.VEGETATION))
    built = classes == lidar.BUILDING
    values[2], values[3], values[4] = (
        (number < returns) & ~built,
        (returns > 0) | plant | built,
        classes == lidar.GROUND,
    )
    values[2].masked_fill_(plant, _CROWN)
    return values, lidar.is_noise(classes)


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


def _maps(raster: Raster) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor], Guides]:
    """Return the maps, 0 where no point is near; and each cell's top, ground and mean intensity."""
    count, near = raster.moments[0].float(), box_sum(raster.moments, 1)
    held, filled = count > 0, near[0] > 0
    level, east, north, misfit = _planes(near)
    low = torch.where(held, raster.low, level).masked_fill_(~filled, torch.inf)
    top = torch.where(held, raster.high, level).masked_fill_(~filled, -torch.inf)
    mean = torch.where(held, (raster.moments[3] / count).float(), level)
    raised = ((mean - low) / (top - low + 1e-3)).clamp(0, 1)  # the share of the points, if each lay at one end
    coarse = _opened(_coarse(low), _GROUND_RADIUS)
    known = coarse.isfinite()
    ground, weight = interpolate(
        torch.stack([coarse.nan_to_num(0, 0, 0), known]), scale_factor=_COARSE, mode="bilinear"
    )
    ground = ground / weight.clamp(min=1e-6)
    means = torch.where(held, raster.sums / count, box_sum(raster.sums, 1) / near[0].float().clamp(min=1))
    brightness, squared, foliage, foliage_known, bare = means
    spread = (squared - brightness.square()).clamp(min=0)
    relief = low - box_sum(low.masked_fill(~filled, 0), 2) / box_sum(filled.float(), 2)
    heights = [top - ground, low - ground, mean - ground, top - low, top - _opened(low, 2), misfit * 20]
    maps = [filled, held, count.clamp(max=12).log1p() * 0.6, (top - ground).clamp(0, 60) / 15]
    maps += [*map(_height, heights), _signed(east * 6), _signed(north * 6), _signed(relief * 20), *_horizons(top)]
    maps += [box_sum(brightness, 2) > 0, brightness * 2, (brightness * 20).log1p() * 0.5]
    maps += [spread.sqrt() * 4, foliage * 2, foliage_known, bare]
    maps += [(near[0].float() / 9).clamp(max=12).log1p() * 0.6]
    stacked = top.new_empty(MAPS, *top.shape)
    for channel, one in zip(stacked, maps, strict=True):
        torch.where(filled, one, top.new_zeros(()), out=channel)
    stacked = stacked.flatten(1).T @ torch.eye(MAPS, device=top.device)  # the fastest way to put channels last
    stacked = stacked.view(*top.shape, MAPS).permute(0, 3, 1, 2)

    upper, lower = (_height(end - ground).clamp_(max=_STANDING) for end in (top, low))
    middle = lower.lerp(upper, raised)
    values = torch.stack([middle, brightness, foliage, _height(misfit * 20) / 2], 1).masked_fill_(~filled[:, None], 0)
    variances = pad(torch.stack([(upper - middle) * (middle - lower), spread], 1).nan_to_num_(), (0, 0, 0, 0, 0, 2))
    levels = top.nan_to_num(0, 0, 0), ground, brightness
    return (
        stacked,
        levels,
        Guides(values, variances, filled.float(), count, level, _traits(mean, means, *levels).movedim(0, -1)),
    )
