"""Time each CPU kernel against its PyTorch reference, on the largest arguments that ordinary work gives it.

OMP_NUM_THREADS=1 gives one thread, and NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma turns AVX-512 off for ours.
"""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import races
import torch
from harness import guided, race, row, table
from limits import tensors

import pointcolor
from common.ops import backends
from common.tiling import predict
from cunet_lightning.network import CUNet


def work() -> None:
    inputs = races.Inputs(200_000, 0)
    for _, _, make in (*races.methods(inputs), *races.training(inputs)):
        make()[1]()
    predict(CUNet().eval(), guided(inputs.cloud.xyz, inputs.cloud.rgb, 4), limit=2000)
    pointcolor.read(inputs.mesh(".glb"))


def largest_calls() -> dict[str, tuple]:
    load, sizes, calls = backends._load, {}, {}

    def watched(name: str, *where: str) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            if (size := sum(tensors(arguments).values())) > sizes.get(name, -1):
                sizes[name], calls[name] = size, arguments
            return load(name, *where)(*arguments)

        return run

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), patch.object(backends, "_load", watched):
        work()
    return calls


def main() -> None:
    calls = largest_calls()
    table("Operation", "Reference, ms", "Kernel, ms", "Speed")
    for name in backends.OPERATIONS:
        with torch.no_grad():
            both = (partial(backends._load(name, "cpu", backend), *calls[name]) for backend in ("reference", "numba"))
            plain, ours = race(*both, rounds=3)
        row(name, f"{1e3 * plain:,.1f}", f"{1e3 * ours:,.2f}", f"{plain / ours:.1f}x")


if __name__ == "__main__":
    main()
