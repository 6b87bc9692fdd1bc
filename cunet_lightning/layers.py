"""The one kind of layer that CU-Net is made of."""

import math

import torch
from torch import Tensor, nn

from common.grid import Grid
from common.ops.conv import conv, finish

GATED_BOUND = 2.0  # on both factors of a product: a chain of unbounded ones explodes on unusual input
_NEGLIGIBLE = 1e-12


class Conv(nn.Module):
    """A submanifold convolution over a stencil of 1, 7, 19 or 27 voxels; with 1, a linear layer."""

    def __init__(
        self, inputs: int, outputs: int, stencil: int = 1, bias: bool = True, gain: float = 1.0, bound: float = math.inf
    ) -> None:
        super().__init__()
        self.bound, spread = bound, gain / math.sqrt(stencil * inputs)
        self.kernel = nn.Parameter(torch.empty(stencil, inputs, outputs).uniform_(-spread, spread))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-spread, spread)) if bias else None

    def forward(
        self, x: Tensor, grid: Grid, gate: Tensor | None = None, skip: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        return conv(x, grid.voxels, self.kernel, self.bias, bound=self.bound, gate=gate, skip=skip, relu=relu)


class Gate(Conv):
    """A linear layer whose outputs start near 1, to multiply another layer's."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, gain=0.3, bound=GATED_BOUND)
        self.bias = nn.Parameter(torch.ones(outputs))


class NormedConv(Conv):
    """A convolution and its batch norm."""

    bias: nn.Parameter

    def __init__(self, inputs: int, outputs: int, stencil: int) -> None:
        super().__init__(inputs, outputs, stencil)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(
        self, x: Tensor, grid: Grid, gate: Tensor | None = None, skip: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        return finish(self.norm(super().forward(x, grid)), self.bound, gate, skip, relu)

    def folded(self) -> tuple[Tensor, Tensor]:
        """Return the kernel and bias that do both, with the running statistics."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        # Weight decay leaves dead channels at values so small that their products would be denormal, and slow.
        kernel = nn.functional.hardshrink(self.kernel * scale, _NEGLIGIBLE)
        return kernel, nn.functional.hardshrink((self.bias - norm.running_mean) * scale + norm.bias, _NEGLIGIBLE)
