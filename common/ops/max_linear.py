"""A linear layer and the maximum over each group of its rows: how every PointNet ends."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import owners


def max_linear(x: Tensor, weight: Tensor, starts: Tensor) -> Tensor:
    """Return (M, C_out): the largest of x[starts[m]:starts[m + 1]] @ weight in each channel. No group is empty.

    x is (E, C_in) and weight (C_in, C_out). The first of equal rows takes the gradient.
    Every back end differentiates to any order.
    """
    return implementation("max_linear", x.device)(x, weight, starts)


def reference(x: Tensor, weight: Tensor, starts: Tensor) -> Tensor:
    products = x @ weight
    with torch.no_grad():
        group = owners(starts, len(x))[:, None].expand_as(products)
        shape = len(starts) - 1, weight.shape[1]
        top = products.new_full(shape, -torch.inf).scatter_reduce_(0, group, products, "amax")
        rows = torch.arange(len(x), device=x.device)[:, None].where(products == top[group[:, 0]], len(x) - 1)
        winners = rows.new_full(shape, len(x) - 1).scatter_reduce_(0, group, rows, "amin")
    return products.gather(0, winners)
