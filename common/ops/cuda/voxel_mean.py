"""Means by voxel. A program walks a few voxels' points in order, so every run gives the same bits."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import block, launch, programs
from common.ops.voxelize import Members

_VALUES = 2048  # in a block


@triton.jit(do_not_specialize=["values", "order", "starts", "voxels"])
def _means(
    values: tensor,
    order: tensor,
    starts: tensor,
    out: tensor,
    voxels: tensor,
    COLUMNS: constexpr,
    MOMENTS: constexpr,
    VOXELS: constexpr,
    POINTS: constexpr,
    WIDTH: constexpr,
) -> None:
    voxel = (tl.program_id(0) * VOXELS + tl.arange(0, VOXELS)).to(tl.int64)[:, None, None]
    live, column = voxel < voxels, tl.arange(0, WIDTH)[None, None, :]
    begin, end = tl.load(starts + voxel, live, 0).to(tl.int64), tl.load(starts + voxel + 1, live, 0).to(tl.int64)
    sums = tl.zeros((VOXELS, POINTS, WIDTH), values.dtype.element_ty)
    for done in range(0, tl.max(end - begin), POINTS):
        slot = begin + done + tl.arange(0, POINTS)[None, :, None]
        real = (slot < end) & (column < COLUMNS)
        point = slot if order is None else tl.load(order + slot, slot < end, 0).to(tl.int64)
        if MOMENTS:
            other = tl.load(values + 3 * point + (column + column // 6) % 3, real & (column >= 3), 1.0)
            sums += tl.load(values + 3 * point + column % 3, real, 0.0) * other
        else:
            sums += tl.load(values + COLUMNS * point + column, real, 0.0)
    means = tl.sum(sums, 1, keep_dims=True) / tl.maximum(end - begin, 1).to(sums.dtype)
    tl.store(out + COLUMNS * voxel + column, means, live & (column < COLUMNS))


def voxel_mean(values: Tensor, members: Members, by_voxel: bool, moments: bool = False) -> Tensor:
    """With `moments`, the values are x, y and z, and the means of xx, yy, zz, xy, yz and zx follow theirs."""
    voxels, columns = len(members.starts) - 1, 9 if moments else values.shape[1]
    out, width, points = (
        values.new_empty(voxels, columns),
        block(columns, least=1),
        2 if len(values) < 8 * voxels else 16,
    )
    sizes = columns, moments, max(_VALUES // (points * width), 1), points, width
    arguments = values.contiguous(), None if by_voxel else members.order, members.starts, out, voxels
    launch(_means, (programs(voxels, sizes[2]),), *arguments, *sizes)
    return out
