"""Implicit heads: from a voxel's feature and a point's place in it to the point's color."""

import torch
from torch import Tensor, nn

from common.batch import Batch
from common.ops import voxel_mean
from common.ops.conv import conv
from common.ops.describe import COLUMNS, Description
from common.ops.packed import owners
from common.ops.point_mlp import point_mlp
from common.ops.ridge_field import ridge_field
from cunet_lightning.layers import Conv, Gate
from cunet_lightning.settings import Settings


def paper_offsets(batch: Batch) -> Tensor:
    """Return the paper's Eq. 2, which puts a voxel's outermost points at +-1. At ratio 1 it is 0."""
    ratio = batch.ratio
    stretch = torch.where(ratio > 1, 2 * ratio / (ratio - 1), 0).float()[:, None]
    if len(stretch) > 1:
        stretch = stretch[owners(batch.samples, len(batch.xyz))]
    return (batch.grid.members.offset * stretch).clamp_(-1, 1)


class MLPHead(nn.Module):
    """The paper's: K + 3 to K/2 to K/4 to 3, added to the voxel's color."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.first = nn.Linear(width + 3, width // 2)
        self.middle = nn.Linear(width // 2, width // 4)
        self.last = nn.Linear(width // 4, 3)

    def forward(self, features: Tensor, batch: Batch, seen: Description | None, centered: Tensor | None) -> Tensor:
        members, base, first = batch.grid.members, batch.pooled.color, self.first.weight.T
        code = conv(features, None, first[None, :-3], self.first.bias)
        middle, last = ((layer.weight.T, layer.bias) for layer in (self.middle, self.last))
        colors = point_mlp(code, first[-3:], middle, last, members._replace(offset=paper_offsets(batch)), base)
        if centered is None:
            return colors
        return colors + ((base - voxel_mean.reference(colors, members, False)) * centered[:, None])[members.parent]


class FieldHead(nn.Module):
    """Each voxel predicts a few planes, and the color that grows with the distance beyond each.

    With blends, those colors are linear in the guide's color differences, and all three channels share the weights:
    the trunk only decides how to mix. So hues never appear from nowhere, and a flat color stays flat.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, ridges, stencil, blends = settings.width, settings.ridges, settings.stencil, settings.blends
        self.planes = Conv(width, 4 * ridges)
        self.planes.bias = nn.Parameter(torch.cat([1.5 * torch.randn(3 * ridges), torch.zeros(ridges)]))
        shapes = [(COLUMNS, ridges, 1), *[(ridges, ridges, stencil)] * (blends - 1)] if blends else []
        self.blends = nn.ModuleList(Conv(*shape, bias=False) for shape in shapes)
        self.gates = nn.ModuleList(Gate(width, ridges) for _ in shapes)
        self.basis = (
            Conv(ridges, ridges, stencil, bias=False, gain=0.1) if blends else Conv(width, 3 * ridges, gain=0.01)
        )
        self.chroma = Conv(ridges, ridges, stencil, bias=False, gain=0.1) if blends and settings.chroma else None
        self.chroma_gate = Gate(width, ridges) if self.chroma else None

    def forward(self, features: Tensor, batch: Batch, seen: Description | None, centered: Tensor | None) -> Tensor:
        grid, mixed = batch.grid, features
        for index, (blend, gate) in enumerate(zip(self.blends, self.gates, strict=True)):
            if index == 0:
                assert seen is not None
                mixed = blend(seen.differences, grid, gate=gate(features, grid, gate=seen.contrast))
            else:
                mixed = blend(mixed, grid, gate=gate(features, grid), skip=mixed)
        hues = None
        if self.chroma and self.chroma_gate:
            hues = self.chroma(mixed - mixed.mean(1, keepdim=True), grid, gate=self.chroma_gate(features, grid))
        basis = self.basis(mixed, grid, skip=hues).reshape(len(features), 3, -1)
        planes = self.planes(features, grid).reshape(len(features), 4, -1)
        centered = torch.zeros_like(batch.pooled.kind, dtype=torch.bool) if centered is None else centered
        return ridge_field(planes, basis, grid.members, batch.pooled.color, centered)
