"""Farthest-point sampling."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import owners, padded_rows, squared_distances

_ROUND = 256  # candidates


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor) -> Tensor:
    """Return rows of the packed (N, 3) positions: sample b's, in the order chosen, at picks[b]:picks[b + 1].

    Sample b owns xyz[samples[b]:samples[b + 1]], and must have as many points as it picks. The first pick is its
    first point, ties go to the lowest index, and no point is picked twice.
    """
    count, spare = torch.stack([picks[-1], (samples.diff() - picks.diff()).min()]).tolist()
    if spare < 0:
        raise ValueError("a sample has fewer points than picks")
    return implementation("farthest_points", xyz.device)(xyz.detach().float(), samples, picks, count)


def reference(xyz: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    """Pick in rounds, not one by one: a candidate is certain once no better one has it within its own distance.

    The distances at which points are picked only fall, so sorting by them gives the order.
    """
    rows, own = padded_rows(samples)
    points, distance = xyz[rows], torch.where(own, torch.inf, -1.0)
    picked_at = torch.full_like(distance, -1)
    while ((picked_at > distance.amax(1, keepdim=True)).sum(1) < picks.diff()).any():
        best, index = (part[:, :_ROUND] for part in distance.sort(dim=1, descending=True, stable=True))
        squared = squared_distances(points.take_along_dim(index[..., None], 1), points)
        rivals = (squared.take_along_dim(index[:, None], 2) < best[..., None]).triu(1)
        certain = (best >= 0) & ~rivals.any(1)
        picked_at.scatter_reduce_(1, index, best.where(certain, -1), "amax")
        nearest = squared.masked_fill_(~certain[..., None], torch.inf).amin(1)
        distance = distance.minimum(nearest).masked_fill_(picked_at >= 0, -1)
    return in_rows(picked_at.argsort(dim=1, descending=True, stable=True), samples, picks, count)


def in_rows(chosen: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    """Pack (B, any) indices within the samples, as `farthest_points` returns them."""
    sample = owners(picks, count)
    return samples[sample] + chosen[sample, torch.arange(count, device=picks.device) - picks[sample]]
