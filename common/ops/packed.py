"""Helpers for packed samples, where sample b owns rows bounds[b]:bounds[b + 1]. They seldom make a GPU wait."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_PAIRS = 1 << 24  # of points, compared at a time


def beside(tensor: Tensor, values: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Do as `tensor.new_tensor(values)` does, without waiting for the device to finish its work."""
    return torch.tensor(values, dtype=dtype or tensor.dtype).to(tensor.device, non_blocking=True)


def owners(bounds: Tensor, rows: int) -> Tensor:
    """Return each row's sample."""
    return torch.repeat_interleave(bounds.diff(), output_size=rows)


def sample_sums(values: Tensor, bounds: Tensor) -> Tensor:
    """Return (B,) float32: the sum of everything in each sample's rows."""
    totals = torch.nn.functional.pad(values.float().reshape(len(values), -1).sum(1).double().cumsum(0), (1, 0))
    return totals.index_select(0, bounds).diff().float()


def padded_rows(bounds: Tensor) -> tuple[Tensor, Tensor]:
    """Return (B, longest): each sample's rows, padded with 0, and which of them are its own."""
    rows = bounds[:-1, None] + torch.arange(int(bounds.diff().max()), device=bounds.device)
    own = rows < bounds[1:, None]
    return rows * own, own


def blocks(bounds: Tensor, other_bounds: Tensor) -> Iterator[tuple[slice, slice]]:
    """Yield each sample's rows with a run of its rows in another packing, short enough to compare all with all."""
    for (begin, end), (first, last) in zip(*map(pairwise, torch.stack([bounds, other_bounds]).tolist()), strict=True):
        step = _PAIRS // max(end - begin, 1) + 1
        for start in range(first, last if end > begin else first, step):
            yield slice(begin, end), slice(start, min(start + step, last))


def squared_distances(one: Tensor, other: Tensor) -> Tensor:
    """Return (..., M, N) for (..., M, 3) and (..., N, 3), summed in every back end's order, so all break ties alike."""
    x, y, z = ((one[..., None, axis] - other[..., None, :, axis]).square_() for axis in range(3))
    return x.add_(y).add_(z)
