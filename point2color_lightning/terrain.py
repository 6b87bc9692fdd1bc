"""A survey as maps: heights, slopes, shade, intensity and foliage on a grid of square meters. z is up."""

import math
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
REACH = 34  # meters: how far off a point can change a cell's maps
_COARSE = 4  # cells along a coarse cell
_GROUND_RADIUS = 3  # coarse cells: anything narrower than twice this stands on the ground
_STRAY_RADIUS, _STRAY_RANK = 2, 3  # a stray is far past the third most extreme of the coarse cells round it
_STRAY_BELOW, _STRAY_ABOVE = 8.0, 30.0  # meters
_SUN = (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1)  # rows and columns toward the east, round by south to the west
_SHADE_STEPS = 1, 2, 3, 5, 7, 10, 14, 19
_NUDGE = 0.0005  # meters: coordinates come in round numbers, which must not lie on a cell's edge
_CROWN = 0.7  # the share of a tree's points that are not last returns


class Terrain(NamedTuple):
    """B rasters of H by W cells, and where the N scored points lie on them."""

    maps: Tensor  # (B, MAPS, H, W)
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
    (maps, levels), rows = _maps(raster), batch.scored.nonzero()[:, 0]
    if len(rows) < len(place):
        place, cell, values = take_rows(place, rows), take_rows(cell, rows), values.index_select(1, rows)
    top, ground, brightness = (level.flatten().index_select(0, cell) for level in levels)
    traits = [
        _height(top - place[:, 2]),
        _height(place[:, 2] - ground),
        values[0],
        values[0] - brightness,
        values[2],
        values[4],
    ]
    return Terrain(maps, rows, place, torch.stack(traits).T)


def _placed(batch: Batch, multiple: int, anchored: bool) -> tuple[Tensor, Tensor, tuple[int, int, int]]:
    grid, counts, parts, sides = batch.grid, batch.samples.diff().tolist(), [], []
    for sample, xyz in enumerate(batch.xyz.split(counts)):
        meters = SURVEY_SPACING / float(batch.spacing[sample])
        low, high = torch.stack([torch.stack(column.aminmax()) for column in xyz.T[:2]], 1).double() * meters
        corner = low - _NUDGE
        if anchored:  # xyz counts from a whole or half voxel, which one point's place on the grid gives away
            slot, size = int(batch.samples[sample]), float(grid.size[sample])
            point = grid.members.order[slot]
            voxels = grid.coords[grid.members.parent[point]].double() + 0.5 + grid.members.offset[slot]
            zero = ((voxels - batch.xyz[point] / size) * 2).round()[:2] / 2 * size * meters + _NUDGE
            corner = ((low + zero - _NUDGE / 2) / multiple).floor() * multiple - zero
        parts.append(torch.add(pad(-corner, (0, 1)).float(), xyz, alpha=meters))
        sides.append(high - corner + _NUDGE)
    width, height = (math.ceil(side / multiple) * multiple for side in torch.stack(sides).amax(0).tolist())
    cells = [part[:, 0].int().add_(part[:, 1].int(), alpha=width) for part in parts]
    cell = torch.cat([cell + sample * height * width for sample, cell in enumerate(cells)])
    return torch.cat(parts), cell, (len(counts), height, width)


def _values(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return (5, N): intensity, its square, foliage, whether foliage is known, and ground; and which are noise.

    Files fill an attribute that they lack with zeros, and so does a batch.
    """
    if batch.attributes is None:
        return batch.xyz.new_zeros(5, len(batch.xyz)), torch.zeros_like(batch.scored)
    intensity, number, returns, classes = batch.attributes.T.contiguous()
    intensity = intensity.clamp(0, 2)
    plant = (classes >= min(lidar.VEGETATION)) & (classes <= max(lidar.VEGETATION))
    ground, built = classes == lidar.GROUND, classes == lidar.BUILDING
    foliage = ((number < returns) & ~built).float().masked_fill_(plant, _CROWN)
    known = (returns > 0) | plant | built
    return torch.stack([intensity, intensity.square(), foliage, known, ground]), lidar.is_noise(classes)


def _round(raster: Tensor, radius: int, dim: int, fill: float) -> list[Tensor]:
    """Return a raster shifted by each step within a radius, along its last or next to last axis."""
    wide = pad(raster, (0, 0) * (-1 - dim) + (radius, radius), value=fill)
    return [wide.narrow(dim, step, raster.shape[dim]) for step in range(2 * radius + 1)]


def _box(raster: Tensor, radius: int) -> Tensor:
    for dim in (-1, -2):
        first, second, *others = _round(raster, radius, dim, 0)
        raster = first + second
        for other in others:
            raster += other
    return raster


def _least(raster: Tensor, radius: int) -> Tensor:
    for dim in (-1, -2):
        raster = torch.stack(_round(raster, radius, dim, torch.inf)).amin(0)
    return raster


def _opened(low: Tensor, radius: int) -> Tensor:
    """Return the surface with all that is narrower than the window cut off. A plain slope stays as it is."""
    return -_least((-_least(low, radius)).nan_to_num(neginf=torch.inf, posinf=torch.inf), radius)


def _coarse(low: Tensor) -> Tensor:
    return low.unflatten(1, (-1, _COARSE)).amin(2).unflatten(2, (-1, _COARSE)).amin(3)


def _usual(low: Tensor) -> Tensor:
    """Return about how low the points round each cell go, or -inf where there are too few to tell."""
    rows = torch.stack(_round(_coarse(low), _STRAY_RADIUS, -2, torch.inf))
    near = torch.stack(_round(rows, _STRAY_RADIUS, -1, torch.inf)).flatten(0, 1)
    for _ in range(_STRAY_RANK - 1):
        near.scatter_(0, near.min(0, keepdim=True).indices, torch.inf)
    return interpolate(near.amin(0).nan_to_num(posinf=-torch.inf)[:, None], scale_factor=_COARSE)[:, 0]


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


def _maps(raster: Raster) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """Return the maps, 0 where no point is near; and each cell's top, ground and mean intensity."""
    count, near = raster.moments[0].float(), _box(raster.moments, 1)
    held, filled = count > 0, near[0] > 0
    level, east, north, misfit = _planes(near)
    low = torch.where(held, raster.low, level).masked_fill_(~filled, torch.inf)
    top = torch.where(held, raster.high, level).masked_fill_(~filled, -torch.inf)
    coarse = _opened(_coarse(low), _GROUND_RADIUS)
    known = coarse.isfinite()
    ground, weight = interpolate(
        torch.stack([coarse.nan_to_num(0, 0, 0), known]), scale_factor=_COARSE, mode="bilinear"
    )
    ground = ground / weight.clamp(min=1e-6)
    mean = torch.where(held, (raster.moments[3] / count).float(), level)
    means = torch.where(held, raster.sums / count, _box(raster.sums, 1) / near[0].float().clamp(min=1))
    brightness, squared, foliage, foliage_known, bare = means
    relief = low - _box(low.masked_fill(~filled, 0), 2) / _box(filled.float(), 2)
    heights = [top - ground, low - ground, mean - ground, top - low, top - _opened(low, 2), misfit * 20]
    maps = [filled, held, count.clamp(max=12).log1p() * 0.6, (top - ground).clamp(0, 60) / 15]
    maps += [*map(_height, heights), _signed(east * 6), _signed(north * 6), _signed(relief * 20), *_horizons(top)]
    maps += [_box(brightness, 2) > 0, brightness * 2, (brightness * 20).log1p() * 0.5]
    maps += [(squared - brightness.square()).clamp(min=0).sqrt() * 4, foliage * 2, foliage_known, bare]
    maps += [(near[0].float() / 9).clamp(max=12).log1p() * 0.6]
    stacked = torch.stack(maps, 1).masked_fill_(~filled[:, None], 0).contiguous(memory_format=torch.channels_last)
    return stacked, (top.nan_to_num(0, 0, 0), ground, brightness)
