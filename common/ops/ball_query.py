"""The points within a radius of each center."""

from itertools import pairwise

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.farthest_points import squared_distances


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    """Return (M, k) int32: the first k rows of its own sample that lie nearer than `radius` to each center, then -1."""
    return implementation("ball_query", xyz.device)(
        xyz.detach().float(), samples, centers.detach().float(), center_samples, radius, k
    )


def reference(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    table = torch.full((len(centers), k), -1, dtype=torch.int32, device=xyz.device)
    for (begin, end), (first, last) in zip(pairwise(samples.tolist()), pairwise(center_samples.tolist()), strict=True):
        inside = squared_distances(centers[first:last], xyz[begin:end]) < radius**2
        rank = inside.cumsum(1, dtype=torch.int32) - 1
        center, point = (inside & (rank < k)).nonzero().T
        table[first + center, rank[center, point]] = (begin + point).int()
    return table
