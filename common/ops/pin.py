"""Pull points toward the color of a sample that lies very near."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.voxelize import Members

RADIUS = 0.12  # voxels: a sample this far away weighs as much as the color that the point had
MOST = 256  # samples of a voxel, evenly picked: without a bound, a crowded voxel would take quadratic time
TOUCHING = 1e-6  # squared voxels


def pin(colors: Tensor, members: Members, rgb: Tensor, samples: Members) -> Tensor:
    """Return the (N, 3) colors of the members, each blended with the (M, 3) colors of the samples in its voxel.

    A sample weighs (RADIUS / distance)^4, so a point at its very place takes its color. It passes no gradient.
    """
    return implementation("pin", colors.device)(colors.detach(), members, rgb, samples)


def reference(colors: Tensor, members: Members, rgb: Tensor, samples: Members) -> Tensor:
    voxel = members.voxel_of_slot
    first, count = samples.starts[voxel], samples.counts[voxel]
    stride, sums, total = (count - 1) // MOST + 1, colors[members.order], torch.ones_like(colors[:, :1])
    for rank in range(min(int(count.max()), MOST)):
        slot = (first + rank * stride).clamp(max=len(rgb) - 1)
        squared = (samples.offset[slot] - members.offset).square().sum(1) + TOUCHING
        weight = ((RADIUS**2 / squared).square() * (rank * stride < count))[:, None]
        sums, total = sums + weight * rgb[samples.order[slot]], total + weight
    return members.unsort(sums / total)
