"""The table that maps an operation, a device and a back end to a function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch

from common.errors import InputError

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
ANY_DEVICE = "*"
TABLE: dict[tuple[str, str, str], str] = {
    **{(name, ANY_DEVICE, "reference"): f"common.ops.{name}:reference" for name in OPERATIONS},
    **{(name, "cpu", "numba"): f"common.ops.cpu.{name}:{name}" for name in OPERATIONS},
    ("splat", ANY_DEVICE, "pytorch3d"): "common.ops.with_pytorch3d:splat",
}
FASTEST = {"cpu": "numba"}
OPTIONAL = ("pytorch3d",)  # back ends that need a package of their name

_chosen: ContextVar[str] = ContextVar("backend", default="auto")


def check_backend(backend: str, device: str) -> None:
    """Refuse a back end that is unknown, or that has nothing for this type of device."""
    usable = {"auto"} | {name for _, where, name in TABLE if where in (device, ANY_DEVICE)}
    if backend not in usable:
        raise InputError(f"there is no back end {backend!r} for {device}; choose from {', '.join(sorted(usable))}")
    if backend in OPTIONAL and find_spec(backend) is None:
        raise InputError(
            f"the back end {backend!r} is not installed; build that package for your torch, or choose auto"
        )


@contextmanager
def use_backend(backend: str) -> Iterator[None]:
    """Run the operations inside the block on one back end; those that it lacks run on the fastest."""
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def implementation(operation: str, device: torch.device) -> Callable[..., Any]:
    """Return the function that runs an operation on a device under the current back end."""
    return _load(operation, device.type, _chosen.get())


@cache
def _load(operation: str, device: str, backend: str) -> Callable[..., Any]:
    choices = product((backend, FASTEST.get(device, "reference"), "reference"), (device, ANY_DEVICE))
    module, name = next(filter(None, (TABLE.get((operation, where, name)) for name, where in choices))).split(":")
    with torch.inference_mode(False):  # a module's constant tensors serve training too
        return getattr(import_module(module), name)
