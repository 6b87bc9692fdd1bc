"""Read a raster at points."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import beside


def bilinear(raster: Tensor, place: Tensor) -> Tensor:
    """Return (N, C): an (H, W, C) raster, blended between its cells' centers. Edges are repeated.

    place is (N, 2) or wider: x and y in cells from the raster's corner. It gets no gradient.
    """
    return implementation("bilinear", raster.device)(raster.float(), place.detach())


def reference(raster: Tensor, place: Tensor) -> Tensor:
    height, width, channels = raster.shape
    last, centered = beside(place, [width - 1, height - 1]), place[:, :2] - 0.5
    out = raster.new_zeros(len(place), channels)
    for step in beside(place, [[0, 0], [0, 1], [1, 0], [1, 1]]):
        corner = centered.floor() + step
        column, row = torch.minimum(corner.clamp(min=0), last).int().T
        weight = (1 - (centered - corner).abs()).prod(1, keepdim=True)
        out = out.addcmul(raster.flatten(0, 1).index_select(0, row * width + column), weight)
    return out
