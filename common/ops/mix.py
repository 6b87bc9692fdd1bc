"""A sparse linear map of rows. Grouping, interpolation and splatting are each one."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from common.ops.backends import implementation


@dataclass(frozen=True, eq=False)
class SparseMap:
    """A matrix, as its entries in any order. Calling it multiplies (inputs, C) values into (outputs, C)."""

    rows: Tensor  # (E,) int32
    columns: Tensor  # (E,) int32
    weights: Tensor  # (E,) float32
    shape: tuple[int, int]  # outputs, inputs
    plans: dict[Any, Any] = field(default_factory=dict)  # what back ends derive from it, built on first use

    def __call__(self, values: Tensor) -> Tensor:
        return mix(values, self)

    @classmethod
    def interpolation(cls, table: Tensor, squared: Tensor, inputs: int) -> SparseMap:
        """Weigh what `nearest_points` found by inverse squared distance, as PointNet++ does."""
        weights = squared.clamp(min=1e-16).reciprocal()
        weights /= weights.sum(1, keepdim=True)
        rows = torch.arange(len(table), dtype=torch.int32, device=table.device)[:, None].expand_as(table)
        columns = table.maximum(table[:, :1] * (table < 0))  # a missing neighbor has no weight
        return cls(rows.flatten(), columns.flatten(), weights.flatten(), (len(table), inputs))


def mix(values: Tensor, matrix: SparseMap) -> Tensor:
    """Return matrix @ values. Every back end differentiates to any order in the values, and not in the weights."""
    if values.ndim != 2 or len(values) != matrix.shape[1]:
        raise ValueError(f"a map of shape {matrix.shape} cannot take values of shape {tuple(values.shape)}")
    return implementation("mix", values.device)(values, matrix)


def reference(values: Tensor, matrix: SparseMap) -> Tensor:
    terms = values.index_select(0, matrix.columns) * matrix.weights[:, None]
    return terms.new_zeros(matrix.shape[0], values.shape[1]).index_add(0, matrix.rows, terms)
