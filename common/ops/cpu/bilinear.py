"""Bilinear reads, a vector of channels at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats, helper, padded
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, splat, store


@helper
def _within(index: Any, count: int) -> int:
    return max(min(index, count - 1), 0)


@helper
def corners(raster: Array, x: Any, y: Any) -> Any:
    """Return where the channels of the four cells round a place begin, and the cells' weights."""
    height, width, channels = raster.shape
    x, y, one = x - np.float32(0.5), y - np.float32(0.5), np.float32(1)
    column, row = np.int64(np.floor(x)), np.int64(np.floor(y))
    east, north = x - np.float32(column), y - np.float32(row)
    left, right = _within(column, width) * channels, _within(column + 1, width) * channels
    below, above = _within(row, height) * width * channels, _within(row + 1, height) * width * channels
    weights = (one - east) * (one - north), east * (one - north), (one - east) * north, east * north
    return (below + left, below + right, above + left, above + right), weights


@helper
def read(raster: Array, starts: Any, weights: Any, channel: int) -> Any:
    """Return a vector of channels, blended from `corners`."""
    total = splat(0)
    for corner in range(4):
        total = fma(splat(weights[corner]), load(raster, starts[corner] + channel), total)
    return total


@Kernel
def _read(raster: Array, place: Array, out: Array) -> None:
    channels = raster.shape[2]
    for index in prange(len(out)):
        point = np.int64(index)
        starts, weights = corners(raster, place[point, 0], place[point, 1])
        for channel in range(0, channels, LANES):
            store(out, point * channels + channel, read(raster, starts, weights, channel))


@Kernel
def _spread(raster: Array, place: Array, gradient: Array) -> None:
    channels = raster.shape[2]
    for point in range(len(gradient)):
        starts, weights = corners(raster, place[point, 0], place[point, 1])
        for channel in range(0, channels, LANES):
            value = load(gradient, point * channels + channel)
            for corner in range(4):
                at = starts[corner] + channel
                store(raster, at, fma(splat(weights[corner]), value, load(raster, at)))


class _Bilinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, raster: Tensor, place: Tensor) -> Tensor:
        ctx.shape, ctx.place, out = raster.shape, place, empty(len(place), raster.shape[2])
        _read(raster, place, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        raster = empty(*ctx.shape).zero_()
        _spread(raster, ctx.place, floats(gradient))
        return raster, None


def bilinear(raster: Tensor, place: Tensor) -> Tensor:
    out = _Bilinear.apply(padded(raster, LANES), floats(place))
    return out if out.shape[1] == raster.shape[2] else out[:, : raster.shape[2]]
