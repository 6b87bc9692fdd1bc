"""The front door for arrays: NumPy or torch in, the same kind out."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.cloud import MAX_POINTS, unit_colors
from common.errors import InputError, one_line

_TOPS = {torch.uint8: 255, torch.uint16: 65535}
_STAGED = range(1 << 20, 1 << 28)  # bytes: PyTorch keeps pinned memory for reuse
_GUIDE = "the guide's colors"


def choose_device(name: str | torch.device) -> torch.device:
    """Return a device that works. Positions need float64, which Apple's MPS lacks, so `auto` is CUDA or the CPU."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"the device {str(name)!r} cannot be used ({one_line(error, 80)}); choose cpu") from None
    return device


def _shared(array: np.ndarray) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # about read-only arrays, which we only read
        return torch.from_numpy(array)


def _moved(values: Tensor, device: torch.device) -> Tensor:
    """Cross to or from a GPU through pinned memory, which all cores fill. The driver would use one."""
    if {values.device.type, device.type} != {"cpu", "cuda"} or values.nbytes not in _STAGED:
        return values.to(device)
    pinned = torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values)
    if device.type == "cuda":
        return pinned.to(device, non_blocking=True)
    return torch.from_numpy(np.empty_like(pinned.numpy())).copy_(pinned)  # NumPy asks for huge pages


def positions(xyz: Any, name: str, device: torch.device) -> tuple[Tensor, Tensor | None]:
    """Return the finite rows as (n, 3) float64; and which rows they are, unless they are all."""
    if np.ndim(xyz) != 2 or np.shape(xyz)[1] != 3:
        raise InputError(f"{name} have shape {tuple(np.shape(xyz))}; pass an (N, 3) array")
    if len(xyz) > MAX_POINTS:
        raise InputError(f"{name} number {len(xyz):,}, over the limit of {MAX_POINTS:,}; split the cloud")
    tensor = xyz.detach() if isinstance(xyz, Tensor) else _shared(np.ascontiguousarray(xyz, np.float64))
    tensor = _moved(tensor, device).double().contiguous()
    if math.isfinite(tensor.sum()):
        return tensor, None
    kept = tensor.isfinite().all(1)
    return tensor[kept], kept


def colors(rgb: Any, kept: Tensor | None, count: int, device: torch.device) -> Tensor:
    """Return the colors of the `count` positions that `positions` kept, as float32 in [0, 1]."""
    if rgb is None:
        raise InputError("the guide has no colors; pass the colored cloud first")
    rgb, rows = rgb.detach() if isinstance(rgb, Tensor) else np.asarray(rgb), count if kept is None else len(kept)
    if rgb.shape[:1] != (rows,):
        raise InputError(
            f"the guide has {rows:,} points but colors of shape {tuple(rgb.shape)}; give one for each point"
        )
    if isinstance(rgb, Tensor) and rgb.device.type == "cpu":
        rgb = (rgb.float() if rgb.is_floating_point() else rgb).numpy()
    if isinstance(rgb, Tensor):  # it stays on its device, and only its range is checked on the host
        unit = rgb.to(device).float() / _TOPS.get(rgb.dtype, 1)
        unit = unit if kept is None else unit[kept]
        ends = torch.stack(unit.aminmax(dim=0)).cpu()
        unit_colors((ends if rgb.is_floating_point() else ends.to(rgb.dtype)).numpy(), _GUIDE)
        return unit.clamp_(0, 1)
    return _shared(np.ascontiguousarray(unit_colors(rgb if kept is None else rgb[kept.cpu().numpy()], _GUIDE))).to(
        device
    )


def like(rgb: Tensor, kept: Tensor | None, given_rgb: Any, given_xyz: Any) -> Any:
    """Return colors in the depth of the colors given, as the kind of array that the positions were.

    A point with no position is black.
    """
    if kept is not None:
        rgb = rgb.new_zeros(len(kept), 3).masked_scatter_(kept[:, None], rgb)
    depth = getattr(torch, str(getattr(given_rgb, "dtype", "")).removeprefix("torch."), None)
    if depth in _TOPS:
        rgb = rgb.mul_(_TOPS[depth]).round_().to(depth)
    if isinstance(given_xyz, Tensor):
        return _moved(rgb, given_xyz.device)
    return _moved(rgb, torch.device("cpu")).numpy()
