"""The points within a radius of each center."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import blocks, squared_distances


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    """Return (M, k) int32: the first k rows of its own sample that lie nearer than `radius` to each center, then -1."""
    return implementation("ball_query", xyz.device)(
        xyz.detach().float(), samples, centers.detach().float(), center_samples, radius, k
    )


def reference(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    table = torch.full((len(centers), k), -1, dtype=torch.int32, device=xyz.device)
    ranks = torch.arange(1, k + 1, dtype=torch.int32, device=xyz.device)
    for own, part in blocks(samples, center_samples):
        counts = (squared_distances(centers[part], xyz[own]) < radius**2).cumsum(1, dtype=torch.int32)
        rows = own.start + torch.searchsorted(counts, ranks.repeat(len(counts), 1))
        table[part] = rows.where(rows < own.stop, -1)
    return table
