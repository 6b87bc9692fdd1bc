"""Sampling and grouping on torch-points-kernels, which takes no samples of unequal sizes together."""

import torch
import torch_points_kernels as kernels
from torch import Tensor

from common.ops.adapters.picks import distinct
from common.ops.packed import blocks


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    found = [picks[:0]]
    for points, first, wanted in zip(xyz.split(samples.diff().tolist()), samples, picks.diff().tolist(), strict=False):
        if not wanted:
            continue
        if xyz.is_cuda:  # that kernel passes over the points within 0.03 of the origin
            chosen = kernels.furthest_point_sample((points - points.amin(0).floor() + 1)[None], wanted)
        else:  # the public function starts at a random point
            chosen = kernels.points_cpu.fps(points[None].contiguous(), wanted, False)
        found.append(first + distinct(chosen.long(), len(points))[0, :wanted])
    return torch.cat(found)


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    """On the CPU it keeps a random k of a crowded ball, so there it is asked for all."""
    table = torch.full((len(centers), k), -1, dtype=torch.int32, device=xyz.device)
    for own, part in blocks(samples, center_samples):
        clouds = xyz[None, own].contiguous(), centers[None, part].contiguous()
        found, squared = kernels.ball_query(radius, k if xyz.is_cuda else 0, *clouds)
        rows = (own.start + found[0]).where(squared[0] >= 0, own.stop).sort().values[:, :k]
        table[part, : rows.shape[1]] = rows.where(rows < own.stop, -1)
    return table
