"""The k nearest neighbors, within patches of some thousands of points."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import blocks, squared_distances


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
    for own, part in blocks(samples, wanted_samples):
        distances = squared_distances(wanted[part], xyz[own])
        for rank in range(min(k, distances.shape[1])):
            squared[part, rank], nearest = distances.min(1)
            table[part, rank] = own.start + nearest
            distances.scatter_(1, nearest[:, None], torch.inf)
    return table, squared
