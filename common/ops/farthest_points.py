"""Farthest-point sampling."""

from itertools import pairwise

import torch
from torch import Tensor

from common.ops.backends import implementation


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor) -> Tensor:
    """Return rows of the packed (N, 3) positions: sample b's, in the order chosen, at picks[b]:picks[b + 1].

    Sample b owns xyz[samples[b]:samples[b + 1]], and must have as many points as it picks. The first pick is its
    first point, ties go to the lowest index, and no point is picked twice.
    """
    if (picks.diff() > samples.diff()).any():
        raise ValueError("a sample has fewer points than picks")
    return implementation("farthest_points", xyz.device)(xyz.detach().float(), samples, picks)


def squared_distances(one: Tensor, other: Tensor) -> Tensor:
    """Return (M, N) for (M, 3) and (N, 3), summed in the order that every back end uses, so all break ties alike."""
    x, y, z = ((one[:, None, axis] - other[:, axis]).square() for axis in range(3))
    return x + y + z


def reference(xyz: Tensor, samples: Tensor, picks: Tensor) -> Tensor:
    chosen = picks.new_empty(int(picks[-1]))
    for (begin, end), (first, last) in zip(pairwise(samples.tolist()), pairwise(picks.tolist()), strict=True):
        points = xyz[begin:end]
        distance = torch.full_like(points[:, 0], torch.inf)
        for slot in range(first, last):
            pick = distance.argmax(0, keepdim=True)
            chosen[slot] = begin + pick[0]
            distance = distance.minimum(squared_distances(points[pick], points)[0]).index_fill_(0, pick, -1)
    return chosen
