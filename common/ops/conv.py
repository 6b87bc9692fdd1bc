"""Submanifold sparse convolution, with bias, bound, gate, skip connection and ReLU fused."""

import math

import torch
from torch import Tensor

from common.ops.backends import implementation


def conv(
    x: Tensor,
    table: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    bound: float = math.inf,
    gate: Tensor | None = None,
    skip: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Return sums * gate[v] + skip[v], then ReLU if asked.

    sums is the bias plus the sum over k of x[table[v, k]] @ weight[k], clamped to +-bound.
    x is (V, C_in), or (V, 3, C_in) to run three signals through the same weights (K, C_in, C_out) and gate.
    gate is (V, C_out) or (V, 1); skip has the result's shape. table is (V, K), from `neighbor_table`,
    or None for a per-voxel linear layer with K = 1. Only the reference differentiates twice.
    """
    return implementation("conv", x.device)(x, table, weight, bias, bound, gate, skip, relu)


def reference(
    x: Tensor,
    table: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    bound: float,
    gate: Tensor | None,
    skip: Tensor | None,
    relu: bool,
) -> Tensor:
    """Gather, multiply and scatter, one offset at a time."""
    center = len(weight) // 2
    out = x @ weight[center]
    for k, column in enumerate(() if table is None else table.T):
        if k != center:
            rows = torch.nonzero(column >= 0)[:, 0]
            out.index_add_(0, rows, x.index_select(0, column[rows]) @ weight[k])
    return finish(out if bias is None else out + bias, bound, gate, skip, relu)


def finish(out: Tensor, bound: float, gate: Tensor | None, skip: Tensor | None, relu: bool) -> Tensor:
    if bound < math.inf:
        out = torch.nn.functional.hardtanh(out, -bound, bound)
    if gate is not None:
        out = out * (gate if out.ndim == 2 else gate[:, None])
    if skip is not None:
        out = out + skip
    return out.relu() if relu else out
