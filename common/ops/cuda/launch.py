"""What the Triton kernels share."""

from typing import Any

import torch
import triton
from torch import Tensor

LEAST = 16  # the shortest side that `tl.dot` takes


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: Any) -> None:
    """Run a kernel on its first argument's device, which need not be the current one."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *arguments, **{"enable_fp_fusion": True} | options)


def block(size: int, most: int = 1 << 30, least: int = LEAST) -> int:
    """Return the power of two that holds a size, within bounds."""
    return min(max(triton.next_power_of_2(size), least), most)


def precision() -> str:
    """Return how tensor cores multiply float32: in three passes, nearly exactly, unless TF32 is allowed."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"


def floats(*tensors: Tensor) -> list[Tensor]:
    return [tensor.float().contiguous() for tensor in tensors]
