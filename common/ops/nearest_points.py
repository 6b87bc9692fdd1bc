"""The k nearest neighbors, within patches of some thousands of points."""

from itertools import pairwise

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.farthest_points import squared_distances

_PAIRS = 1 << 24  # compared at a time


def nearest_points(
    xyz: Tensor, samples: Tensor, wanted: Tensor, wanted_samples: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Return (M, k) int32 rows of its own sample for each wanted position, nearest first, and their squared distances.

    Ties go to the lowest index. Past a sample's last point, rows are -1 and distances infinite.
    """
    return implementation("nearest_points", xyz.device)(
        xyz.detach().float(), samples, wanted.detach().float(), wanted_samples, k
    )


def reference(xyz: Tensor, samples: Tensor, wanted: Tensor, wanted_samples: Tensor, k: int) -> tuple[Tensor, Tensor]:
    table = torch.full((len(wanted), k), -1, dtype=torch.int32, device=xyz.device)
    squared = wanted.new_full(table.shape, torch.inf)
    for (begin, end), (first, last) in zip(pairwise(samples.tolist()), pairwise(wanted_samples.tolist()), strict=True):
        step = _PAIRS // max(end - begin, 1) + 1
        for part in (slice(start, min(start + step, last)) for start in range(first, last, step)):
            distances = squared_distances(wanted[part], xyz[begin:end])
            for rank in range(min(k, end - begin)):
                squared[part, rank], nearest = distances.min(1)
                table[part, rank] = begin + nearest
                distances.scatter_(1, nearest[:, None], torch.inf)
    return table, squared
