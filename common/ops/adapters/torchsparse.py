"""Sparse convolution on torchsparse 1.4 or 2.1."""

import copy
import math
from typing import Any

import torch
import torchsparse
from torch import Tensor
from torchsparse.nn.functional import conv3d

from common.errors import InputError
from common.ops.conv import finish, reference
from common.ops.neighbor_table import Voxels, in_cube
from common.ops.packed import owners

_FIRST = torchsparse.__version__.startswith("1.4")
if not _FIRST and not torchsparse.__version__.startswith("2.1"):
    raise ImportError(f"it is version {torchsparse.__version__}, not 1.4 or 2.1")


def _sparse(voxels: Voxels, training: bool) -> Any:
    """Return a tensor with no features. Its copies share one kernel map, which 2.1 builds for training or not."""
    coords, samples = voxels.coords - voxels.coords.amin(0), len(voxels.samples) - 1
    sides = (coords.amax(0) + 1).tolist()
    if max(sides) >= 2**31 - 1 or samples * math.prod(sides) >= 2**63:
        raise InputError(f"torchsparse cannot number a grid {max(sides):,} voxels across; choose another back end")
    if samples > 1 and not coords.is_cuda:
        raise InputError("torchsparse 1.4 is wrong for batches above 1 on the CPU; choose another back end")
    owner = owners(voxels.samples, len(coords))
    return torchsparse.SparseTensor(None, torch.column_stack([coords, owner] if _FIRST else [owner, coords]).int())


def conv(
    x: Tensor,
    voxels: Voxels | None,
    weight: Tensor,
    bias: Tensor | None,
    bound: float,
    gate: Tensor | None,
    skip: Tensor | None,
    relu: bool,
) -> Tensor:
    if voxels is None:
        return reference(x, None, weight, bias, bound, gate, skip, relu)
    training = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    if not x.is_cuda and (training or not _FIRST):
        lacks = "has no backward pass" if _FIRST else "does not run"
        raise InputError(f"torchsparse {torchsparse.__version__} {lacks} on the CPU; use a GPU, or another back end")
    sparse, options = copy.copy(voxels.plan(_sparse, training)), {} if _FIRST else {"training": training}
    cube = weight.new_zeros(27, *weight.shape[1:]).index_copy(0, in_cube(x, len(weight)), weight).float()
    signals = []
    with torch.autocast(x.device.type, enabled=False):  # it knows float16 alone, and would choose that
        for signal in x.unbind(1) if x.ndim == 3 else [x]:
            sparse.feats = signal.float()
            signals.append(conv3d(sparse, cube, 3, **options).feats)
    out = torch.stack(signals, 1) if x.ndim == 3 else signals[0]
    return finish(out if bias is None else out + bias, bound, gate, skip, relu)
