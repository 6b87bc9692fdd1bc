"""The MLP on a raster, with each point's hidden layer kept in registers."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.bilinear import corners, read
from common.ops.cpu.jit import Array, Kernel, floats, padded
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, splat, totals, where_positive
from common.ops.point_mlp import Layer
from common.ops.raster_mlp import reference


@Kernel
def _forward(
    code: Array, place: Array, shift: Array, features: Array, first: Array, last: Array, bias: Array, out: Array
) -> None:
    """`features` is (F, N), `first` has its bias as a last row, and `last` is (3, C)."""
    width, count = code.shape[2], len(features)
    for index in prange(len(out)):
        point = np.uint64(index)
        starts, weights = corners(code, place[point, 0] + shift[0], place[point, 1] + shift[1])
        reds = greens = blues = splat(0)
        for unit in range(0, width, LANES):
            value = read(code, starts, weights, unit) + load(first, count * width + unit)
            for feature in range(count):
                value = fma(splat(features[feature, point]), load(first, feature * width + unit), value)
            value = where_positive(value, value)
            reds = fma(value, load(last, unit), reds)
            greens = fma(value, load(last, width + unit), greens)
            blues = fma(value, load(last, 2 * width + unit), blues)
        color = totals(reds, greens, blues)
        for channel in range(3):
            out[point, channel] = color[channel] + bias[channel]


def raster_mlp(code: Tensor, place: Tensor, shift: Tensor, features: Tensor, first: Layer, last: Layer) -> Tensor:
    if torch.is_grad_enabled():  # the backward pass needs the hidden layer that the kernel never stores
        return reference(code, place, shift, features, first, last)
    out, layers = empty(len(place), 3), (torch.cat([first[0], first[1][None]]), last[0].T, last[1])
    _forward(
        padded(code, LANES), *map(floats, (place, shift, features.T)), *(padded(one, LANES) for one in layers), out
    )
    return out
