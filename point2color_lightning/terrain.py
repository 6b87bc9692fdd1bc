"""Lay a batch's points on a grid of square meters, less those that must give no context. z is up."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from common import lidar
from common.batch import Batch
from common.ops.rasterize import rasterize
from common.ops.take_rows import take_rows
from common.patches import SURVEY_SPACING
from point2color_lightning.maps import Guides, Levels, Values, draw, traits, usual_heights

_MARGIN = 8  # empty meters round the points, so that it hardly matters where a window's raster ends
_NUDGE = 0.0005  # meters: coordinates come in round numbers, which must not lie on a cell's edge
_CROWN = 0.7  # the share of a tree's points that are not last returns


class Terrain(NamedTuple):
    """B rasters of H by W cells, and where the N scored points lie on them."""

    maps: Tensor  # (B, MAPS, H, W)
    guides: Guides
    rows: Tensor  # (N,) int64: in the batch
    place: Tensor  # (N, 3): meters from its raster's corner, and height
    traits: Tensor  # (N, TRAITS)


def terrain(batch: Batch, multiple: int, anchored: bool) -> Terrain:
    """Return rasters whose sides are a multiple of some cells. If `anchored`, their corners are too, on the grid."""
    place, cell, shape = _placed(batch, multiple, anchored)
    values, noise = _values(batch)
    context, z = cell.masked_fill(noise, -1), place[:, 2]
    raster = rasterize(place, context, values, shape)
    floor, ceiling = usual_heights(raster)
    if ((raster.low < floor) | (raster.high > ceiling)).any():
        stray = (z < floor.take(cell.long())) | (z > ceiling.take(cell.long()))
        raster = rasterize(place, context.masked_fill(stray, -1), values, shape)
    (maps, levels, guides), rows = draw(raster), batch.scored.nonzero()[:, 0]
    if len(rows) < len(place):
        place, cell, values = take_rows(place, rows), take_rows(cell, rows), values.index_select(1, rows)
    own = Levels(*(level.flatten().index_select(0, cell) for level in levels))
    return Terrain(maps, guides, rows, place, traits(place[:, 2], Values(*values), own).T)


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
    """Return the points' `Values` as (5, N), and which points are noise.

    Files fill an attribute that they lack with zeros, and so does a batch.
    """
    if batch.attributes is None:
        return batch.xyz.new_zeros(5, len(batch.xyz)), torch.zeros_like(batch.scored)
    intensity, number, returns, classes = batch.attributes.T.contiguous()
    values, classes = intensity.new_empty(5, len(intensity)), classes.byte()
    own = Values(*values)
    torch.square(torch.clamp(intensity, 0, 2, out=own.intensity), out=own.squared)
    plant = (classes >= min(lidar.VEGETATION)) & (classes <= max(lidar.VEGETATION))
    built = classes == lidar.BUILDING
    own.foliage.copy_((number < returns) & ~built).masked_fill_(plant, _CROWN)
    own.foliage_known.copy_((returns > 0) | plant | built)
    own.ground.copy_(classes == lidar.GROUND)
    return values, lidar.is_noise(classes)
