"""What every model reads: packed samples on a voxel grid. Training and inference both start at `make_batch`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from common.grid import Grid, Guide, PooledGuide, pool
from common.lidar import ATTRIBUTES
from common.ops.packed import beside
from common.ops.recenter import recenter
from common.ops.take_rows import take_rows
from common.ops.take_voxels import take_voxels
from common.ops.voxelize import Members, Triple, voxelize

UNGUIDED_RATIO = 4.0  # with no guide to set it, the grid's voxel size in spacings


class Batch(NamedTuple):
    """B samples of N points in all. Nothing in it belongs to one model."""

    xyz: Tensor  # (N, 3) float32, in the cloud's units, from the middle of its voxels' bounding box
    samples: Tensor  # (B + 1,) int64: sample b owns points samples[b]:samples[b + 1]
    rgb: Tensor | None  # (N, 3) float32: the true colors
    attributes: Tensor | None  # (N, 4) float32: `lidar.scaled` ATTRIBUTES, 0 where absent; None if no sample has any
    present: Tensor  # (B, 4) bool: which attributes each sample has
    scored: Tensor  # (N,) bool: the other points are only context
    grid: Grid
    guide: PooledGuide | None
    ids: Sequence[str]
    spacing: Tensor  # (B,) float64: the distance between neighboring dense points

    @property
    def voxel_size(self) -> Tensor:
        return self.grid.size

    @property
    def ratio(self) -> Tensor:
        return self.grid.size / self.spacing

    @property
    def pooled(self) -> PooledGuide:
        """The guide; if there is none, one whose count is 0 everywhere."""
        return self.guide or PooledGuide.absent(len(self.grid.coords), self.xyz.device)


def make_batch(
    xyz: Tensor,
    guide: Guide | None,
    origin: Triple,
    voxel_size: float,
    spacing: float | None = 1.0,
    *,
    rgb: Tensor | None = None,
    attributes: Mapping[str, Tensor] | None = None,
    scored: Tensor | None = None,
    name: str = "",
    voxels: tuple[Tensor, list[Members]] | None = None,
) -> Batch:
    """Return a batch of one sample, from (N, 3) float64 positions and a guide in the same frame.

    With no spacing, the points in a voxel give it. `voxels` saves calling `voxelize` on the two clouds again.
    """
    coords, members = voxels or voxelize([xyz] if guide is None else [xyz, guide.xyz], origin, voxel_size)
    spacing = spacing or voxel_size * math.sqrt(int(members[0].counts.count_nonzero()) / len(xyz))
    corner, device = beside(xyz, origin), xyz.device
    ends = torch.stack([end for column in coords.T for end in column.aminmax()]).tolist()
    x, y, z = (origin[axis] + (sum(ends[2 * axis : 2 * axis + 2]) / 2 + 0.5) * voxel_size for axis in range(3))
    rows = beside(coords, [0, len(coords)])
    columns = [(attributes or {}).get(key) for key in ATTRIBUTES]
    present = [column is not None for column in columns]
    stacked = None
    if any(present):
        stacked = torch.empty(len(columns), len(xyz), device=device).T  # each column lies together
        for index, column in enumerate(columns):
            stacked[:, index] = 0 if column is None else column
    grid = Grid(corner[None], beside(xyz, [voxel_size]), coords, rows, members[0], {})
    return Batch(
        xyz=recenter(xyz, (x, y, z)),
        samples=beside(coords, [0, len(xyz)]),
        rgb=rgb,
        attributes=stacked,
        present=beside(xyz, [present], torch.bool),
        scored=torch.ones(len(xyz), dtype=torch.bool, device=device) if scored is None else scored,
        grid=grid,
        guide=None if guide is None else pool(guide, members[1], grid),
        ids=(name,),
        spacing=beside(xyz, [spacing]),
    )


def exact_positions(batch: Batch) -> Tensor:
    """Return float64 positions in spacings from the grid's origin, in the order of `grid.members.order`.

    The grid holds them exactly, even if one stray point has dragged the float32 frame far away.
    """
    members = batch.grid.members
    return (batch.grid.coords[members.voxel_of_slot].double() + 0.5).add_(members.offset).mul_(batch.ratio)


def attribute_columns(batch: Batch, rows: Tensor) -> dict[str, Tensor]:
    """Return some points' attributes as `make_batch` takes them, from a batch of one sample."""
    columns = () if batch.attributes is None else batch.attributes[rows].T
    return {name: one for name, one, has in zip(ATTRIBUTES, columns, batch.present[0].tolist(), strict=False) if has}


def collate(batches: Sequence[Batch]) -> Batch:
    """Pack batches into one."""
    points = torch.tensor([0, *(len(batch.xyz) for batch in batches)]).cumsum(0).tolist()
    voxels = torch.tensor([0, *(len(batch.grid.coords) for batch in batches)]).cumsum(0).tolist()

    def shifted(indices: Sequence[Tensor], shifts: list[int]) -> Tensor:
        return torch.cat([index + shift for index, shift in zip(indices, shifts, strict=False)])

    def chained(bounds: Sequence[Tensor], shifts: list[int]) -> Tensor:
        return torch.cat([bounds[0][:1], shifted([bound[1:] for bound in bounds], shifts)])

    xyz, samples, rgb, attributes, present, scored, grids, guides, ids, spacing = zip(*batches, strict=True)
    origin, size, coords, voxel_samples, members, _ = zip(*grids, strict=True)
    parent, order, starts, offset = zip(*members, strict=True)
    packed = Members(shifted(parent, voxels), shifted(order, points), chained(starts, points), torch.cat(offset))
    stacked = guide = None
    if any(values is not None for values in attributes):
        pairs = zip(xyz, attributes, strict=True)
        stacked = torch.cat([at.new_zeros(len(at), len(ATTRIBUTES)) if have is None else have for at, have in pairs])
    if any(guides):
        guide = PooledGuide(*map(torch.cat, zip(*(batch.pooled for batch in batches), strict=True)))
    return Batch(
        xyz=torch.cat(xyz),
        samples=chained(samples, points),
        rgb=None if any(colors is None for colors in rgb) else torch.cat(rgb),
        attributes=stacked,
        present=torch.cat(present),
        scored=torch.cat(scored),
        grid=Grid(torch.cat(origin), torch.cat(size), torch.cat(coords), chained(voxel_samples, voxels), packed, {}),
        guide=guide,
        ids=tuple(name for names in ids for name in names),
        spacing=torch.cat(spacing),
    )


def select(batch: Batch, voxels: Tensor) -> tuple[Tensor, Batch]:
    """Cut the listed voxels out of a batch of one sample. Return their points' indices too."""
    points, members = take_voxels(batch.grid.members, voxels)
    return points, _part(batch, voxels, points, members)


def select_points(batch: Batch, slots: Tensor) -> Batch:
    """Cut out of a batch of one sample the points at these places in `grid.members.order`, with their voxels' guide."""
    members = batch.grid.members
    points = take_rows(members.order, slots)
    voxels, parent, counts = take_rows(members.parent, points).unique(return_inverse=True, return_counts=True)
    order, starts = parent.argsort(stable=True), torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    own = Members(parent.int(), order.int(), starts.int(), take_rows(members.offset, slots[order]))
    return _part(batch, voxels, points, own)


def _part(batch: Batch, voxels: Tensor, points: Tensor, members: Members) -> Batch:
    grid = batch.grid._replace(
        coords=take_rows(batch.grid.coords, voxels),
        samples=beside(batch.samples, [0, len(voxels)]),
        members=members,
        plans={},
    )
    per_point: dict[str, Any] = {
        name: take_rows(values, points)
        for name in ("xyz", "rgb", "attributes", "scored")
        if (values := getattr(batch, name)) is not None
    }
    guide = batch.guide and PooledGuide(*(take_rows(values, voxels) for values in batch.guide))
    return batch._replace(samples=beside(batch.samples, [0, len(points)]), grid=grid, guide=guide, **per_point)
