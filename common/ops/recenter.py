"""Bring float64 positions near zero, where float32 can hold them."""

from torch import Tensor

from common.ops.backends import implementation
from common.ops.packed import beside
from common.ops.voxelize import Triple


def recenter(xyz: Tensor, center: Triple) -> Tensor:
    """Return xyz - center as (N, 3) float32, subtracted in float64."""
    return implementation("recenter", xyz.device)(xyz, center)


def reference(xyz: Tensor, center: Triple) -> Tensor:
    return (xyz - beside(xyz, center)).float()
