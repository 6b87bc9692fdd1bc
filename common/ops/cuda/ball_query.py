"""Ball query. A program runs a few centers past their sample's points, in order."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import launch, programs
from common.ops.cuda.packed import own_rows, spans, squared_distances

_CENTERS, _POINTS = 16, 128  # in a block


@triton.jit(do_not_specialize=["wanted", "count", "k"])
def _balls(
    xyz: tensor,
    samples: tensor,
    centers: tensor,
    center_samples: tensor,
    table: tensor,
    wanted: tensor,
    count: tensor,
    limit: tensor,
    k: tensor,
    CENTERS: constexpr,
    POINTS: constexpr,
) -> None:
    center = own_rows(wanted, CENTERS)[:, None]
    begin, end = spans(center, center_samples, samples, count)
    last, found = tl.max(end), tl.zeros((CENTERS, 1), tl.int32)
    for first in range(tl.min(begin), last, POINTS):
        rows = first + tl.arange(0, POINTS)[None, :]
        squared = squared_distances(xyz, rows, rows < last, centers, center)
        inside = (squared < limit) & (rows >= begin) & (rows < end)
        rank = found + tl.cumsum(inside.to(tl.int32), 1) - 1
        tl.store(table + center * k + rank, rows, inside & (rank < k))
        found += tl.sum(inside.to(tl.int32), 1, keep_dims=True)


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    table = xyz.new_full((len(centers), k), -1, dtype=torch.int32)
    given = (one.contiguous() for one in (xyz, samples, centers, center_samples))
    sizes = len(centers), len(samples) - 1, float(radius**2), k, _CENTERS, _POINTS
    launch(_balls, (programs(len(centers), _CENTERS),), *given, table, *sizes, enable_fp_fusion=False)
    return table
