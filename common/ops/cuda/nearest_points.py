"""The k nearest points, a pass for each. One integer holds a distance's bits and then the row, so ties need no care."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import launch, programs
from common.ops.cuda.packed import own_rows, spans, squared_distances

_WANTED, _POINTS = 32, 64  # in a block
_NONE = tl.constexpr(0x7F800000_FFFFFFFF)  # row -1, infinitely far


@triton.jit(do_not_specialize=["places", "count", "k"])
def _nearest(
    xyz: tensor,
    samples: tensor,
    wanted: tensor,
    wanted_samples: tensor,
    table: tensor,
    distances: tensor,
    places: tensor,
    count: tensor,
    k: tensor,
    WANTED: constexpr,
    POINTS: constexpr,
) -> None:
    place = own_rows(places, WANTED)[:, None]
    begin, end = spans(place, wanted_samples, samples, count)
    last, taken = tl.max(end), tl.full((WANTED, 1), -1, tl.int64)
    for rank in range(k):
        best = tl.full((WANTED, POINTS), _NONE, tl.int64)
        for first in range(tl.min(begin), last, POINTS):
            rows = first + tl.arange(0, POINTS)[None, :]
            squared = squared_distances(xyz, rows, rows < last, wanted, place)
            key = (squared.to(tl.int32, bitcast=True).to(tl.int64) << 32) | rows
            best = tl.where((rows >= begin) & (rows < end) & (key > taken), tl.minimum(best, key), best)
        taken = tl.min(best, 1, keep_dims=True)
        tl.store(table + place * k + rank, taken.to(tl.int32))
        tl.store(distances + place * k + rank, (taken >> 32).to(tl.int32).to(tl.float32, bitcast=True))


def nearest_points(
    xyz: Tensor, samples: Tensor, wanted: Tensor, wanted_samples: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    found = xyz.new_empty(len(wanted), k, dtype=torch.int32), xyz.new_empty(len(wanted), k)
    given = (one.contiguous() for one in (xyz, samples, wanted, wanted_samples))
    sizes = len(wanted), len(samples) - 1, k, _WANTED, _POINTS
    launch(_nearest, (programs(len(wanted), _WANTED),), *given, *found, *sizes, enable_fp_fusion=False)
    return found
