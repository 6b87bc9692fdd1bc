"""Gather rows by index."""

from torch import Tensor

from common.ops.backends import implementation


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return values[rows] for (n,) rows that are all in range. It passes no gradient."""
    return implementation("take_rows", values.device)(values.detach(), rows)


def reference(values: Tensor, rows: Tensor) -> Tensor:
    return values.index_select(0, rows)
