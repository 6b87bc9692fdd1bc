"""What the points in each square cell of the ground add up to."""

from typing import NamedTuple

import torch
from torch import Tensor

from common.ops.backends import implementation

MOMENTS = "1", "x", "y", "z", "xx", "xy", "yy", "xz", "yz", "zz"


class Raster(NamedTuple):
    """Totals by cell. Rows run along y, and columns along x."""

    low: Tensor  # (B, H, W) float32: the least z; inf in an empty cell
    high: Tensor  # (B, H, W) float32: the greatest; -inf in an empty cell
    moments: Tensor  # (10, B, H, W) float64: the sums of MOMENTS
    sums: Tensor  # (C, B, H, W) float32: of the values


def rasterize(place: Tensor, cell: Tensor, values: Tensor, shape: tuple[int, int, int]) -> Raster:
    """Total (N, 3) positions and (C, N) values over B rasters of H by W cells. It passes no gradient.

    cell is (N,) int32: each point's flat index into (B, H, W), or -1 to leave the point out.
    """
    totals = implementation("rasterize", place.device)(place.detach(), cell, values.detach(), torch.Size(shape).numel())
    return Raster(*(total.unflatten(-1, shape) for total in totals))


def reference(place: Tensor, cell: Tensor, values: Tensor, cells: int) -> tuple[Tensor, ...]:
    index, (x, y, z) = cell.long() % (cells + 1), place.double().T  # -1 becomes a spare cell
    low = place.new_full([cells + 1], torch.inf).scatter_reduce_(0, index, place[:, 2], "amin")
    high = place.new_full([cells + 1], -torch.inf).scatter_reduce_(0, index, place[:, 2], "amax")
    terms = torch.stack([torch.ones_like(x), x, y, z, x * x, x * y, y * y, x * z, y * z, z * z])
    sums = (rows.new_zeros(len(rows), cells + 1).index_add_(1, index, rows) for rows in (terms, values))
    return tuple(total[..., :cells] for total in (low, high, *sums))
