"""The ridge field and its gradients. A program holds a few voxels' weights, and walks their points a few at a time.

Blocks are (voxels, points, 4, ridges). The axis of 4 is x, y, z and 1, or red, green, blue and 0.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable
from triton.language import constexpr, tensor

from common.ops.cuda.launch import block, floats, launch, programs
from common.ops.voxelize import Members

_VALUES = 4096  # in a block


@triton.jit
def _weights(voxel: tensor, live: tensor, ROWS: constexpr, RIDGES: constexpr, WIDTH: constexpr) -> Any:
    """Return where the voxels' (ROWS, RIDGES) weights lie, and which of those places are real."""
    row, ridge = tl.arange(0, 4)[None, None, :, None], tl.arange(0, WIDTH)[None, None, None, :]
    return (voxel * ROWS + row) * RIDGES + ridge, live & (row < ROWS) & (ridge < RIDGES)


@triton.jit
def _points(order: tensor, offset: tensor, plane: tensor, first: tensor, end: tensor, POINTS: constexpr) -> Any:
    """Return where the points' colors lie and which are real, their places, and their ridges: 0 past a voxel's end."""
    slot, row = first + tl.arange(0, POINTS)[None, :, None, None], tl.arange(0, 4)[None, None, :, None]
    real = (slot < end) & (row < 3)
    place = tl.where((slot < end) & (row == 3), 1.0, tl.load(offset + 3 * slot + row, real, 0.0))
    heights = tl.sum(place * plane, 2, keep_dims=True)
    return 3 * tl.load(order + slot, slot < end, 0).to(tl.int64) + row, real, place, tl.where(heights < 0, 0.0, heights)


@triton.jit(do_not_specialize=["voxels"])
def _field(
    planes: tensor,
    basis: tensor,
    order: tensor,
    starts: tensor,
    offset: tensor,
    centered: tensor,
    base: tensor,
    colors: tensor,
    d_planes: tensor,
    d_basis: tensor,
    voxels: tensor,
    RIDGES: constexpr,
    VOXELS: constexpr,
    POINTS: constexpr,
    WIDTH: constexpr,
) -> None:
    """Write the colors; or with no base, read their gradient there and write the weights'."""
    voxel = (tl.program_id(0) * VOXELS + tl.arange(0, VOXELS)).to(tl.int64)[:, None, None, None]
    live, row = voxel < voxels, tl.arange(0, 4)[None, None, :, None]
    begin, end = tl.load(starts + voxel, live, 0).to(tl.int64), tl.load(starts + voxel + 1, live, 0).to(tl.int64)
    in_planes, real_planes = _weights(voxel, live, 4, RIDGES, WIDTH)
    in_basis, real_basis = _weights(voxel, live, 3, RIDGES, WIDTH)
    plane, color = tl.load(planes + in_planes, real_planes, 0.0), tl.load(basis + in_basis, real_basis, 0.0)
    longest, mean = tl.max(end - begin), tl.zeros((VOXELS, 1, 4, 1), tl.float32)
    for done in range(0, longest, POINTS):
        at, real, place, ridges = _points(order, offset, plane, begin + done, end, POINTS)
        values = tl.load(colors + at, real, 0.0) if base is None else tl.sum(color * ridges, 3, keep_dims=True)
        mean += tl.sum(values, 1, keep_dims=True)
    mean = tl.where(tl.load(centered + voxel, live, 0) != 0, mean / tl.maximum(end - begin, 1).to(tl.float32), 0.0)
    if base is not None:
        shift = tl.load(base + 3 * voxel + row, live & (row < 3), 0.0) - mean
        for done in range(0, longest, POINTS):
            at, real, place, ridges = _points(order, offset, plane, begin + done, end, POINTS)
            tl.store(colors + at, tl.sum(color * ridges, 3, keep_dims=True) + shift, real)
    else:
        d_plane, d_color = tl.zeros_like(plane), tl.zeros_like(color)
        for done in range(0, longest, POINTS):
            at, real, place, ridges = _points(order, offset, plane, begin + done, end, POINTS)
            upstream = tl.load(colors + at, real, 0.0) - mean
            d_color += tl.sum(upstream * ridges, 1, keep_dims=True)
            d_ridges = tl.where(ridges > 0, tl.sum(upstream * color, 2, keep_dims=True), 0.0)
            d_plane += tl.sum(place * d_ridges, 1, keep_dims=True)
        tl.store(d_planes + in_planes, d_plane, real_planes)
        tl.store(d_basis + in_basis, d_color, real_basis)


def _run(planes: Tensor, basis: Tensor, members: Members, *rest: Tensor | None) -> None:
    voxels, _, ridges = planes.shape
    width, points = block(ridges), block(len(members.order) // voxels, 16, 4)
    sizes: dict[str, Any] = {
        "RIDGES": ridges,
        "VOXELS": max(_VALUES // (4 * width * points), 1),
        "POINTS": points,
        "WIDTH": width,
    }
    arguments = basis, members.order, members.starts, members.offset.contiguous(), *rest, voxels
    launch(_field, (programs(voxels, sizes["VOXELS"]),), planes, *arguments, **sizes)


class _RidgeField(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, basis: Tensor, base: Tensor, members: Members, centered: Tensor) -> Tensor:
        ctx.save_for_backward(planes, basis, centered)
        ctx.members, out = members, base.new_empty(len(members.order), 3)
        _run(planes, basis, members, centered, base, out, None, None)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        planes, basis, centered = ctx.saved_tensors
        gradients = torch.empty_like(planes), torch.empty_like(basis)
        _run(planes, basis, ctx.members, centered, None, *floats(upstream), *gradients)
        return *gradients, None, None, None


def ridge_field(planes: Tensor, basis: Tensor, members: Members, base: Tensor, centered: Tensor) -> Tensor:
    return _RidgeField.apply(*floats(planes, basis, base), members, centered.byte())
