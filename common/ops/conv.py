"""Submanifold sparse convolution, with bias, bound, gate, skip connection and ReLU fused."""

import math

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.neighbor_table import Voxels


def conv(
    x: Tensor,
    voxels: Voxels | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    bound: float = math.inf,
    gate: Tensor | None = None,
    skip: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Return sums * gate[v] + skip[v], then ReLU if asked.

    sums is the bias plus the sum over k of x[voxels.neighbors(K)[v, k]] @ weight[k], clamped to +-bound.
    x is (V, C_in), or (V, 3, C_in) to run three signals through the same weights (K, C_in, C_out) and gate.
    gate is (V, C_out) or (V, 1); skip has the result's shape. With K = 1 it is a linear layer, and needs no voxels.
    Only the reference differentiates twice.
    """
    voxels = voxels if len(weight) > 1 else None
    return implementation("conv", x.device)(x, voxels, weight, bias, bound, gate, skip, relu)


def reference(
    x: Tensor,
    voxels: Voxels | None,
    weight: Tensor,
    bias: Tensor | None,
    bound: float,
    gate: Tensor | None,
    skip: Tensor | None,
    relu: bool,
) -> Tensor:
    """Gather, multiply and scatter, one offset at a time."""
    out = x @ weight[len(weight) // 2]
    for k, sources, targets in voxels.plan(_pairs, len(weight)) if voxels else ():
        out.index_add_(0, targets, x.index_select(0, sources) @ weight[k])
    return finish(out if bias is None else out + bias, bound, gate, skip, relu)


def _pairs(voxels: Voxels, stencil: int) -> list[tuple[int, Tensor, Tensor]]:
    """Return each offset but the center, with the rows that it reads and the rows that it adds to."""
    table = voxels.neighbors(stencil).T
    counts = (table >= 0).sum(1).tolist()
    offsets, targets = torch.nonzero_static(table >= 0, size=sum(counts)).T.contiguous()
    pairs = zip(range(stencil), table[offsets, targets].split(counts), targets.split(counts), strict=True)
    return [pair for pair in pairs if pair[0] != stencil // 2]


def finish(out: Tensor, bound: float, gate: Tensor | None, skip: Tensor | None, relu: bool) -> Tensor:
    if bound < math.inf:
        out = torch.nn.functional.hardtanh(out, -bound, bound)
    if gate is not None:
        out = out * (gate if out.ndim == 2 else gate[:, None])
    if skip is not None:
        out = out + skip
    return out.relu() if relu else out
