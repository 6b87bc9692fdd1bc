"""PointNet++'s layers."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from common.ops.max_linear import max_linear
from point2color_lightning.geometry import Grouping, Level


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Return a layer that keeps its inputs' scale through a ReLU: there is no batch norm to restore it."""
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    return layer


def mlp(widths: Sequence[int], norm: bool) -> nn.Sequential:
    """Return layers with ReLU, and perhaps layer norm, from widths[0] channels to widths[-1]."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [linear(inputs, outputs), *[nn.LayerNorm(outputs)] * norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Pool(nn.Module):
    """Layers on each row, then the maximum over each group. The last bias and ReLU commute with it, and come after."""

    def __init__(self, widths: Sequence[int], norm: bool) -> None:
        super().__init__()
        self.inner, self.last = mlp(widths[:-1], False), linear(*widths[-2:])
        self.norm = nn.LayerNorm(widths[-1]) if norm else nn.Identity()

    def forward(self, x: Tensor, starts: Tensor) -> Tensor:
        return self.norm(max_linear(self.inner(x), self.last.weight.T, starts) + self.last.bias).relu()


class SetAbstraction(nn.Module):
    """A PointNet on each ball's features and offsets, in radii.

    The first layer is linear, so it runs once on each point and center, before they are gathered into balls.
    """

    def __init__(self, inputs: int, level: Level, norm: bool) -> None:
        super().__init__()
        self.first, self.pool = linear(inputs + 3, level.widths[0]), Pool(level.widths, norm)
        self.scale = nn.Buffer(torch.tensor([1, 1, level.relief]) / level.radius, persistent=False)

    def forward(self, x: Tensor, grouping: Grouping) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # offsets are small differences of large positions
            at_points = self.first(torch.cat([x.float(), grouping.points.xyz * self.scale], 1))
            at_centers = grouping.centers.xyz * self.scale @ self.first.weight[:, -3:].T
        return self.pool(grouping.members(torch.cat([at_points, at_centers])).relu_(), grouping.starts)
