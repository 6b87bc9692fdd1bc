"""Voxelization: one sort of both clouds by voxel, one running sum that numbers voxels and slots, and one wait."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import launch, programs
from common.ops.cuda.packed import own_rows
from common.ops.packed import beside
from common.ops.voxelize import MAX_COORDINATE, Members, Triple, reference

_POINTS = 256
_BITS = tl.constexpr(19)  # of a key, for the brick along each axis
_HOME = tl.constexpr(1 << _BITS.value - 1)
_FARTHEST = tl.constexpr(MAX_COORDINATE)
# A mark counts voxels in its low bits, then the second cloud's points, then says that some point has no key.
_SECOND, _KEYLESS = tl.constexpr(32), tl.constexpr(62)


@triton.jit
def _scaled(xyz: tensor, frame: tensor, point: tensor) -> Any:
    """Return (points, 4) positions in voxels, and the cells that they lie in. The last column is padding."""
    axis = tl.minimum(tl.arange(0, 4), 2)[None, :]
    scaled = (tl.load(xyz + 3 * point + axis) - tl.load(frame + axis)) / tl.load(frame + 3)
    return scaled, tl.floor(scaled).to(tl.int64)


@triton.jit(do_not_specialize=["points"])
def _keys(xyz: tensor, frame: tensor, keys: tensor, points: tensor, POINTS: constexpr) -> None:
    """Number the voxels in their order, counting bricks from the first point's. One too far from that gets -1."""
    point, axis = own_rows(points, POINTS)[:, None], tl.arange(0, 4)[None, :]
    scaled, cells = _scaled(xyz, frame, point)
    _, home = _scaled(xyz, frame, 0)
    bricks, later = (cells >> 2) - (home >> 2) + _HOME, tl.maximum(2 - axis, 0).to(tl.int64)
    digits = tl.where(axis < 3, (bricks << (6 + _BITS * later)) | ((cells & 3) << (2 * later)), 0)
    fits = tl.min(((tl.abs(scaled) < _FARTHEST) & (bricks >> _BITS == 0)).to(tl.int32), 1, keep_dims=True)
    tl.store(keys + point, tl.where(fits != 0, tl.sum(digits, 1, keep_dims=True), -1))


@triton.jit(do_not_specialize=["first", "points"])
def _marks(keys: tensor, ranked: tensor, marks: tensor, first: tensor, points: tensor, POINTS: constexpr) -> None:
    rank = own_rows(points, POINTS)[:, None]
    key, second = tl.load(keys + rank), tl.load(ranked + rank) >= first
    new = key != tl.load(keys + rank - 1, rank > 0, -2)
    keyless = new & (key < 0)
    tl.store(marks + rank, new.to(tl.int64) + (second.to(tl.int64) << _SECOND) + (keyless.to(tl.int64) << _KEYLESS))


@triton.jit(do_not_specialize=["first", "points", "voxels"])
def _members(
    xyz: tensor,
    frame: tensor,
    ranked: tensor,
    totals: tensor,
    coords: tensor,
    parent: tensor,
    order: tensor,
    starts: tensor,
    offset: tensor,
    first: tensor,
    points: tensor,
    voxels: tensor,
    POINTS: constexpr,
) -> None:
    rank, axis = own_rows(points, POINTS)[:, None], tl.arange(0, 4)[None, :]
    point, total, before = tl.load(ranked + rank), tl.load(totals + rank), tl.load(totals + rank - 1, rank > 0, 0)
    voxel, seconds = total.to(tl.int32).to(tl.int64) - 1, before >> _SECOND
    slot = tl.where(point < first, rank - seconds, first + seconds)
    scaled, cells = _scaled(xyz, frame, point)
    tl.store(parent + point, voxel)
    tl.store(order + slot, tl.where(point < first, point, point - first))
    tl.store(offset + 3 * slot + axis, scaled - cells - 0.5, axis < 3)
    new, cloud = total.to(tl.int32) != before.to(tl.int32), tl.arange(0, 2)[None, :]
    tl.store(coords + 3 * voxel + axis, cells, new & (axis < 3))
    bounds = starts + cloud * (voxels + 1) + voxel
    tl.store(bounds, tl.where(cloud == 0, rank - seconds, seconds), new)
    tl.store(bounds + 1, tl.where(cloud == 0, first, points - first), rank == points - 1)


def voxelize(clouds: Sequence[Tensor], origin: Triple, size: float) -> tuple[Tensor, list[Members]]:
    if len(clouds) > 2:
        return reference(clouds, origin, size)
    xyz, lengths = torch.cat(list(clouds)), [len(cloud) for cloud in clouds]
    frame, points = beside(xyz, [*origin, size]), sum(lengths)
    grid, marks = (programs(points, _POINTS),), xyz.new_empty(points, dtype=torch.int64)
    launch(_keys, grid, xyz, frame, marks, points, _POINTS)
    keys, ranked = marks.sort(stable=True)
    launch(_marks, grid, keys, ranked, marks, lengths[0], points, _POINTS)
    totals, offset = marks.cumsum(0), torch.empty_like(xyz, dtype=torch.float32)
    parent, order = (torch.empty_like(marks, dtype=torch.int32) for _ in range(2))
    total = int(totals[-1])
    if total >> _KEYLESS.value:
        return reference(clouds, origin, size)
    voxels = total % (1 << _SECOND.value)
    coords, starts = marks.new_empty(voxels, 3), order.new_empty(2, voxels + 1)
    results = coords, parent, order, starts, offset
    launch(_members, grid, xyz, frame, ranked, totals, *results, lengths[0], points, voxels, _POINTS)
    parts = parent.split(lengths), order.split(lengths), starts, offset.split(lengths)
    return coords, list(map(Members, *parts, strict=False))
