"""A two-layer MLP on each point's own features and on what a raster holds under it."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.bilinear import bilinear
from common.ops.point_mlp import Layer


def raster_mlp(code: Tensor, place: Tensor, shift: Tensor, features: Tensor, first: Layer, last: Layer) -> Tensor:
    """Return (N, 3): last(relu(bilinear(code, place + shift) + first(features))).

    code is (H, W, C), shift is (2,) and gets no gradient, and features are (N, F).
    """
    return implementation("raster_mlp", code.device)(code, place, shift, features, first, last)


def reference(code: Tensor, place: Tensor, shift: Tensor, features: Tensor, first: Layer, last: Layer) -> Tensor:
    hidden = torch.addmm(bilinear(code, place[:, :2] + shift), features, first[0]).add_(first[1])
    return torch.addmm(last[1], hidden.relu_(), last[0])
