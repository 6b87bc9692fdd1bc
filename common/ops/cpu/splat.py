"""Splatting that walks the points front to back, so that a pixel needs no list of its own."""

import math

import numpy as np
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.cpu.memory import empty
from common.ops.mix import SparseMap
from common.ops.splat import Renderer


@Kernel
def _splat(view: Array, samples: Array, pixels: int, radius: float, k: int, ends: Array, weights: Array) -> int:
    centers = ((2 * np.arange(pixels) + 1) / pixels - 1).astype(np.float32)
    limit, entries = np.float32(radius * radius), 0
    for b in range(len(samples) - 1):
        clear, layers = np.ones(pixels * pixels, np.float32), np.zeros(pixels * pixels, np.int32)
        for point in samples[b] + np.argsort(view[samples[b] : samples[b + 1], 2], kind="mergesort"):
            x, y = view[point, 0], -view[point, 1]
            left, top = int(((x - radius + 1) * pixels + 1) // 2), int(((y - radius + 1) * pixels + 1) // 2)
            across = int(radius * pixels) + 1
            for row in range(max(top, 0), min(top + across, pixels)):
                for column in range(max(left, 0), min(left + across, pixels)):
                    dx, dy, pixel = x - centers[column], y - centers[row], row * pixels + column
                    if dx * dx + dy * dy < limit and layers[pixel] < k:
                        opacity = np.float32(1) - (dx * dx + dy * dy) / limit
                        ends[0, entries], ends[1, entries] = b * pixels * pixels + pixel, point
                        weights[entries] = opacity * clear[pixel]
                        clear[pixel] *= np.float32(1) - opacity
                        layers[pixel] += 1
                        entries += 1
    return entries


def splat(view: Tensor, samples: Tensor, pixels: int, radius: float, k: int) -> Renderer:
    count = (len(samples) - 1) * pixels**2
    most = min(count * k, len(view) * (math.floor(radius * pixels) + 1) ** 2)
    ends, weights = empty(2, most, dtype=np.int32), empty(most)
    entries = _splat(view.contiguous(), samples, pixels, float(radius), k, ends, weights)
    return SparseMap(ends[0, :entries], ends[1, :entries], weights[:entries], (count, len(view)))
