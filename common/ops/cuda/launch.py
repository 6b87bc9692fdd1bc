"""What the Triton kernels share."""

import logging
from functools import cache
from typing import Any

import torch
import triton
from torch import Tensor

LEAST = 16  # the shortest side that `tl.dot` takes


def check_gpu() -> None:
    """Raise an error unless Triton works here, on a GPU that has the tensor cores for TF32 and bfloat16."""
    target = triton.runtime.driver.active.get_current_target()
    if target.backend != "cuda" or target.arch < 80:
        raise RuntimeError("the kernels need an NVIDIA GPU of compute capability 8.0 or above")
    knobs = triton.knobs.compilation
    knobs.listener = knobs.listener or _listen


def _listen(src: Any, cache_hit: bool, **_: Any) -> None:
    if not cache_hit and getattr(src, "fn", src).__module__.startswith("common."):
        _say_why_it_pauses()


@cache
def _say_why_it_pauses() -> None:
    logging.getLogger("pointcolor").warning("Note: compiling kernels for this GPU, which later runs reuse.")


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: Any) -> None:
    """Run a kernel on its first argument's device, which need not be the current one."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *arguments, **{"enable_fp_fusion": True} | options)


def block(size: int, most: int = 1 << 30, least: int = LEAST) -> int:
    """Return the power of two that holds a size, within bounds."""
    return min(max(1 << (size - 1).bit_length(), least), most)


def programs(items: int, each: int) -> int:
    """Do as `triton.cdiv` does, which takes microseconds outside a kernel."""
    return -(-items // each)


def precision() -> str:
    """Return how tensor cores multiply float32: in three passes, nearly exactly, unless TF32 is allowed."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"


def floats(*tensors: Tensor) -> list[Tensor]:
    return [tensor.float().contiguous() for tensor in tensors]
