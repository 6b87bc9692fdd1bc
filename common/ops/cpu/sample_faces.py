"""Surface sampling in one pass, which reads the texture as the bytes that it came in."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, helper
from common.ops.cpu.memory import empty


@helper
def _texels(value: float, count: int, flipped: bool) -> tuple[int, int, float]:
    """Return the two pixels beside a texture coordinate, and the second's weight."""
    value = value if 0 <= value <= 1 else value - np.floor(value)
    place = (1 - value if flipped else value) * count - 0.5
    place = min(place, count - 1.0) if place > 0 else 0.0
    return int(place), min(int(place) + 1, count - 1), place - int(place)


@Kernel
def _sample(corners: Array, paint: Array, texture: Array, starts: Array, draws: Array, xyz: Array, rgb: Array) -> None:
    height, width = texture.shape[:2]
    for face in prange(len(corners)):
        at, own = corners[face], paint[face]
        for point in range(starts[face], starts[face + 1]):
            root = np.sqrt(draws[0, point])
            a, b, c = 1 - root, root * (1 - draws[1, point]), root * draws[1, point]
            for axis in range(3):
                xyz[point, axis] = a * at[0, axis] + b * at[1, axis] + c * at[2, axis]
            if height == 0:
                for channel in range(3):
                    rgb[point, channel] = a * own[0, channel] + b * own[1, channel] + c * own[2, channel]
                continue
            left, right, across = _texels(a * own[0, 0] + b * own[1, 0] + c * own[2, 0], width, False)
            top, bottom, down = _texels(a * own[0, 1] + b * own[1, 1] + c * own[2, 1], height, True)
            for channel in range(3):
                upper = texture[top, left, channel] * (1 - across) + texture[top, right, channel] * across
                lower = texture[bottom, left, channel] * (1 - across) + texture[bottom, right, channel] * across
                rgb[point, channel] = (upper + (lower - upper) * down) * (1 / 255)


def sample_faces(
    corners: Tensor, paint: Tensor, texture: Tensor | None, counts: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor]:
    xyz, rgb = empty(draws.shape[1], 3, dtype=np.float64), empty(draws.shape[1], 3)
    texture = torch.empty(0, 0, 3, dtype=torch.uint8) if texture is None else texture.contiguous()
    starts = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    _sample(corners.contiguous(), paint.contiguous(), texture, starts, draws.contiguous(), xyz, rgb)
    return xyz, rgb
