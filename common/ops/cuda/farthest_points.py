"""Farthest-point sampling, a program to a sample. Its first block of points stays in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from common.ops.cuda.launch import block, launch

_MOST = 4096  # points in a block


@triton.jit
def _places(xyz: tensor, rows: tensor, own: tensor) -> Any:
    return (
        tl.load(xyz + 3 * rows, own, 0.0),
        tl.load(xyz + 3 * rows + 1, own, 0.0),
        tl.load(xyz + 3 * rows + 2, own, 0.0),
    )


@triton.jit
def _nearer(distance: tensor, rows: tensor, x: tensor, y: tensor, z: tensor, xyz: tensor, pick: tensor) -> Any:
    x, y, z = x - tl.load(xyz + 3 * pick), y - tl.load(xyz + 3 * pick + 1), z - tl.load(xyz + 3 * pick + 2)
    return tl.where(rows == pick, -1.0, tl.minimum(distance, x * x + y * y + z * z))


@triton.jit
def _sample(xyz: tensor, samples: tensor, picks: tensor, spilled: tensor, out: tensor, BLOCK: constexpr) -> None:
    sample = tl.program_id(0)
    begin, end = tl.load(samples + sample), tl.load(samples + sample + 1)
    rows = begin + tl.arange(0, BLOCK)
    x, y, z = _places(xyz, rows, rows < end)
    distance, pick = tl.where(rows < end, float("inf"), -1.0), begin
    for slot in range(tl.load(picks + sample), tl.load(picks + sample + 1)):
        tl.store(out + slot, pick)
        distance = _nearer(distance, rows, x, y, z, xyz, pick)
        top, at = tl.max(distance, 0, return_indices=True)
        best = begin + at
        for first in range(begin + BLOCK, end, BLOCK):
            others = first + tl.arange(0, BLOCK)
            u, v, w = _places(xyz, others, others < end)
            theirs = _nearer(tl.load(spilled + others, others < end, -1.0), others, u, v, w, xyz, pick)
            tl.store(spilled + others, theirs, others < end)
            their_top, their_at = tl.max(theirs, 0, return_indices=True)
            best, top = tl.where(their_top > top, first + their_at, best), tl.maximum(top, their_top)
            tl.debug_barrier()  # another thread may read what this one stored
        pick = best


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    out, size = picks.new_empty(count), block(len(xyz) // (len(samples) - 1), _MOST)
    arguments = xyz.contiguous(), samples.contiguous(), picks.contiguous(), xyz.new_full([len(xyz)], torch.inf), out
    # Fused multiply-adds would round distances, and so break ties, unlike the other back ends.
    launch(
        _sample,
        (len(samples) - 1,),
        *arguments,
        BLOCK=size,
        num_warps=block(size // 256, 16, 1),
        enable_fp_fusion=False,
    )
    return out
