"""The voxels' descriptions, from their points' moments. Blocks are (voxels, 4 channels, 32 columns)."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.grid import Kind, PooledGuide
from common.ops import describe as plain
from common.ops.cuda.launch import floats, launch, programs
from common.ops.cuda.packed import own_rows
from common.ops.cuda.voxel_mean import voxel_mean
from common.ops.packed import beside
from common.ops.voxelize import Members

_VOXELS = 4
_NONE, _MEAN, _SAMPLE = (tl.constexpr(int(kind)) for kind in (Kind.NONE, Kind.MEAN, Kind.SAMPLE))
_COLUMNS, _TRAITS, _SLOPE = map(tl.constexpr, (plain.COLUMNS, plain.TRAITS, plain.SLOPE.start))
_SOFTENING, _RIDGE = tl.constexpr(plain.SOFTENING), tl.constexpr(plain.RIDGE)
_NOISE_FLOOR, _USUAL = tl.constexpr(plain.NOISE_FLOOR), tl.constexpr(plain.USUAL_LOG_CONTRAST)


@triton.jit
def _anchor(moments: tensor, offset: tensor, kinds: tensor, voxel: tensor, axis: tensor) -> Any:
    sampled = tl.load(kinds + voxel) == _SAMPLE
    return tl.where(sampled, tl.load(offset + 3 * voxel + axis), tl.load(moments + 9 * voxel + axis))


@triton.jit
def _sum(values: tensor) -> Any:
    return tl.sum(values, 2, keep_dims=True)


@triton.jit
def _fit(x: tensor, y: tensor, z: tensor, weight: tensor) -> Any:
    """Return each neighbor's share in the least-squares slope along each axis, by Cramer's rule."""
    xx, yy, zz = _sum(weight * x * x) + _RIDGE, _sum(weight * y * y) + _RIDGE, _sum(weight * z * z) + _RIDGE
    xy, yz, zx = _sum(weight * x * y), _sum(weight * y * z), _sum(weight * z * x)
    a, b, c = yy * zz - yz * yz, zz * xx - zx * zx, xx * yy - xy * xy
    ab, bc, ca = yz * zx - xy * zz, zx * xy - yz * xx, xy * yz - zx * yy
    scale = weight / (xx * a + xy * ab + zx * ca)
    return scale * (a * x + ab * y + ca * z), scale * (ab * x + b * y + bc * z), scale * (ca * x + bc * y + c * z)


@triton.jit(do_not_specialize=["voxels"])
def _describe(
    moments: tensor,
    color: tensor,
    offset: tensor,
    kinds: tensor,
    starts: tensor,
    table: tensor,
    scales: tensor,
    differences: tensor,
    traits: tensor,
    contrasts: tensor,
    voxels: tensor,
    VOXELS: constexpr,
) -> None:
    voxel = own_rows(voxels, VOXELS)[:, None, None]
    channel, column = tl.arange(0, 4)[None, :, None], tl.arange(0, _COLUMNS)[None, None, :]
    near = tl.load(table + 27 * voxel + column, (column < 27) & (column != 13), -1).to(tl.int64)
    present, near = near >= 0, tl.where(near >= 0, near, voxel)
    x = _anchor(moments, offset, kinds, near, 0) - _anchor(moments, offset, kinds, voxel, 0) + (column % 3 - 1)
    y = _anchor(moments, offset, kinds, near, 1) - _anchor(moments, offset, kinds, voxel, 1) + (column // 3 % 3 - 1)
    z = _anchor(moments, offset, kinds, near, 2) - _anchor(moments, offset, kinds, voxel, 2) + (column // 9 - 1)
    squared = x * x + y * y + z * z + _SOFTENING
    weight = tl.where(present, 1 / (squared * squared), 0.0)
    shares = _fit(x, y, z, weight)
    weight /= tl.maximum(_sum(weight), 1e-6)
    change = tl.load(color + 3 * near + channel, channel < 3, 0.0)
    change -= tl.load(color + 3 * voxel + channel, channel < 3, 0.0)
    contrast = tl.sqrt(tl.sum(_sum(weight * change * change), 1, keep_dims=True) / 3) + _NOISE_FLOOR
    found = tl.where(column == _SLOPE + 3, _sum(weight * change), change)
    for axis in tl.static_range(3):
        found = tl.where(column == _SLOPE + axis, _sum(shares[axis] * change), found)
    tl.store(differences + (3 * voxel + channel) * _COLUMNS + column, found / contrast, channel < 3)
    tl.store(contrasts + voxel, contrast)

    count, kind = tl.load(starts + voxel + 1) - tl.load(starts + voxel), tl.load(kinds + voxel)
    own, along = moments + 9 * voxel, (column + 2) % 3
    centroid = tl.load(own + along)
    trait = tl.load(own + column - 1, (column >= 1) & (column < 10), 0.0)
    trait -= tl.where(column >= 4, centroid * tl.load(own + tl.where(column < 7, along, column % 3)), 0.0)
    trait = tl.where(column >= 10, _anchor(moments, offset, kinds, voxel, along) - centroid, trait)
    trait = tl.where((column == 0) & (count > 0), tl.rsqrt(tl.maximum(count, 1).to(tl.float32)), trait)
    trait = tl.where(column == 13, tl.log(contrast) - _USUAL, trait)
    trait = tl.where(column == 14, (kind != _MEAN).to(tl.float32), trait)
    trait = tl.where(column == 15, (kind == _SAMPLE).to(tl.float32) - (kind == _NONE).to(tl.float32), trait)
    tl.store(traits + _TRAITS * voxel + column, trait * tl.load(scales + column % _TRAITS), column < _TRAITS)


def describe(members: Members, guide: PooledGuide, table: Tensor) -> plain.Description:
    moments, voxels = voxel_mean(members.offset, members, True, moments=True), len(table)
    seen = plain.Description(*(moments.new_empty(voxels, *row) for row in ((3, plain.COLUMNS), [plain.TRAITS], [1])))
    given = *floats(guide.color, guide.offset), guide.kind.contiguous(), members.starts, table.contiguous()
    scales = beside(moments, plain.TRAIT_SCALES)
    launch(_describe, (programs(voxels, _VOXELS),), moments, *given, scales, *seen, voxels, _VOXELS)
    return seen
