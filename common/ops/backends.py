"""The table that maps an operation, a device and a back end to a function."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch

from common.errors import InputError, one_line

OPERATIONS = (
    "ball_query",
    "bilinear",
    "conv",
    "describe",
    "farthest_points",
    "max_linear",
    "mix",
    "nearest_points",
    "neighbor_table",
    "pin",
    "point_mlp",
    "put_voxels",
    "raster_mlp",
    "rasterize",
    "recenter",
    "retouch",
    "ridge_field",
    "roughness",
    "sample_faces",
    "splat",
    "spread",
    "take_rows",
    "take_voxels",
    "voxel_mean",
    "voxelize",
)
_WITH_TRITON = (
    "ball_query",
    "conv",
    "describe",
    "farthest_points",
    "nearest_points",
    "neighbor_table",
    "point_mlp",
    "ridge_field",
    "voxel_mean",
    "voxelize",
)
ANY_DEVICE = "*"
TABLE: dict[tuple[str, str, str], str] = {
    **{(name, ANY_DEVICE, "reference"): f"common.ops.{name}:reference" for name in OPERATIONS},
    **{(name, "cpu", "numba"): f"common.ops.cpu.{name}:{name}" for name in OPERATIONS},
    **{(name, ANY_DEVICE, "triton"): f"common.ops.cuda.{name}:{name}" for name in _WITH_TRITON},
    **{
        (name, ANY_DEVICE, package): f"common.ops.adapters.{package.replace('-', '_')}:{name}"
        for package, names in {
            "pytorch3d": ("ball_query", "farthest_points", "splat"),
            "torch-points-kernels": ("ball_query", "farthest_points"),
            "torchsparse": ("conv",),
        }.items()
        for name in names
    },
}

_chosen: ContextVar[str] = ContextVar("backend", default="auto")


def check_backend(backend: str, device: str) -> None:
    """Refuse a back end, or several joined by +, that is unknown, not installed, or not for this type of device."""
    usable = {"auto"} | {name for _, where, name in TABLE if where in (device, ANY_DEVICE)}
    for name in backend.split("+"):
        if name not in usable:
            raise InputError(f"there is no back end {name!r} for {device}; choose from {', '.join(sorted(usable))}")
        if name in ("auto", "reference", "numba"):
            continue
        if find_spec(name.replace("-", "_")) is None:
            raise InputError(f"the back end {name!r} is not installed; install it for your torch, or choose auto")
        if name == "triton" and device != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise InputError("the back end 'triton' needs a CUDA device; choose auto, or set TRITON_INTERPRET=1")
        try:
            if name == "triton" and device == "cuda":
                import_module("common.ops.cuda.launch").check_gpu()
            _load(next(operation for operation, _, own in TABLE if own == name), device, name)
        except Exception as error:  # each fails in its own way, if it was built for another torch or needs a GPU
            raise InputError(
                f"the back end {name!r} does not load ({one_line(error, 120)}); build it for this torch and device"
            ) from None


@contextmanager
def use_backend(backend: str) -> Iterator[None]:
    """Run the operations inside the block on the first back end named that has each, or else on the fastest."""
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def implementation(operation: str, device: torch.device) -> Callable[..., Any]:
    """Return the function that runs an operation on a device under the current back end."""
    return _load(operation, device.type, _chosen.get())


@cache
def _fastest(device: str) -> str:
    return "numba" if device == "cpu" else "reference"  # Triton's kernels join once they have passed on a real GPU


@cache
def _load(operation: str, device: str, backend: str) -> Callable[..., Any]:
    choices = product((*backend.split("+"), _fastest(device), "reference"), (device, ANY_DEVICE))
    module, name = next(filter(None, (TABLE.get((operation, where, name)) for name, where in choices))).split(":")
    with torch.inference_mode(False):  # a module's constant tensors serve training too
        return getattr(import_module(module), name)
