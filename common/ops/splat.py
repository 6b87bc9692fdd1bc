"""Differentiable rendering of points as soft discs, composited front to back."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.mix import SparseMap
from common.ops.packed import beside, owners

Renderer = Callable[[Tensor], Tensor]


def splat(view: Tensor, samples: Tensor, pixels: int, radius: float, k: int) -> Renderer:
    """Rasterize once, and return the map from (N, C) values at the points to (B * pixels^2, C), by rows from the top.

    view is (N, 3): right and up, from -1 to 1 across the picture, and a depth of 0 or more. A pixel takes its k
    nearest points in depth among those within `radius`, each with opacity 1 - d^2 / radius^2, over a background of 0.
    """
    return implementation("splat", view.device)(view.detach().float(), samples, pixels, radius, k)


def reference(view: Tensor, samples: Tensor, pixels: int, radius: float, k: int) -> Renderer:
    reach = math.ceil(radius * pixels / 2)
    steps = torch.arange(-reach, reach + 1, device=view.device)
    points = view[:, 2].argsort(stable=True)
    place = view[points, :2] * beside(view, [1, -1])
    cells = ((place + 1) * pixels / 2).floor().long()[:, None] + torch.cartesian_prod(steps, steps)
    squared = (place[:, None] - ((2 * cells + 1) / pixels - 1)).square().sum(2)
    hit = (squared < radius**2) & ((cells >= 0) & (cells < pixels)).all(2)
    point, cell = hit.nonzero().T
    (column, row), count = cells[point, cell].T, (len(samples) - 1) * pixels**2
    pixel, order = ((owners(samples, len(view))[points[point]] * pixels + row) * pixels + column).sort(stable=True)
    rank = torch.arange(len(pixel), device=view.device) - torch.searchsorted(pixel, pixel)
    kept = (rank < k).nonzero()[:, 0]
    point, cell, pixel, rank = point[order[kept]], cell[order[kept]], pixel[kept], rank[kept]
    opacity = 1 - squared[point, cell] / radius**2
    clear = view.new_ones(count, k + 1).index_put_((pixel, rank + 1), 1 - opacity).cumprod(1)
    return SparseMap(pixel.int(), points[point].int(), opacity * clear[pixel, rank], (count, len(view)))
