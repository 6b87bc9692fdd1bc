"""Read the .pth files that CU-Net's authors published."""

import re
from pathlib import Path

import torch

from common.model import Model
from common.weights import reading, restore
from cunet_lightning.network import CUNet

_HEAD = {"0": "first", "2": "middle", "4": "last"}


def _our_name(theirs: str) -> str:
    """Their blocks are sequences: convolution, batch norm, ReLU, convolution, batch norm."""
    if found := re.fullmatch(r"color_block\.(\d+)\.main\.(\d)\.(\w+)", theirs):
        second, is_norm = divmod(int(found[2]), 3)
        return f"trunk.convs.{2 * int(found[1]) + second}.{'norm.' * is_norm}{found[3]}"
    _, layer, name = theirs.split(".")
    return f"head.{_HEAD[layer]}.{name}"


def load_published(path: Path) -> Model:
    with reading(path):
        theirs = torch.load(path, map_location="cpu", weights_only=True)
        state = {_our_name(name): values for name, values in theirs.items()}
        kernels = [values for name, values in state.items() if name.endswith(".kernel")]
        return restore(CUNet(width=kernels[0].shape[2], depth=len(kernels) // 2), state)
