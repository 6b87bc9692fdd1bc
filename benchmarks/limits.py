"""Where a call's time goes, and how far each operation is from this machine's arithmetic and memory limits."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from harness import race, task
from numba import prange
from torch import Tensor

import pointcolor
from common.ops import backends
from common.ops.cpu.jit import Array, Kernel, threads
from common.ops.cpu.memory import empty
from common.ops.cpu.simd import LANES, fma, load, store

_CALLS = 15


@Kernel
def _multiply(values: Array, turns: int) -> None:
    """Ten independent chains, enough to keep AVX-512's multipliers busy."""
    for part in prange(len(values)):
        row = values[part]
        x, a, b, c, d, e = load(row, 0), load(row, 1), load(row, 2), load(row, 3), load(row, 4), load(row, 5)
        f, g, h, i, j = load(row, 6), load(row, 7), load(row, 8), load(row, 9), load(row, 10)
        for _ in range(turns):
            a, b, c, d, e = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d), fma(x, x, e)
            f, g, h, i, j = fma(x, x, f), fma(x, x, g), fma(x, x, h), fma(x, x, i), fma(x, x, j)
        store(row, 2 * LANES, a + b + c + d + e + f + g + h + i + j)


def machine() -> tuple[float, float]:
    """Return the peak FLOP/s, and the bytes a second that a large copy reads and writes."""
    values, turns = np.full((threads(), 4 * LANES), 1e-3, np.float32), 10**7
    source, target = empty(1 << 26).fill_(1), empty(1 << 26)
    multiplying, copying = race(lambda: _multiply(values, turns), lambda: target.copy_(source))
    return 2 * 10 * LANES * turns * threads() / multiplying, 2 * source.nbytes / copying


def tensors(value: Any) -> dict[int, int]:
    """Return the sizes of the distinct tensors in nested arguments, by address."""
    if isinstance(value, Tensor):
        return {value.data_ptr(): value.nbytes}
    return {at: size for part in value for at, size in tensors(part).items()} if isinstance(value, tuple | list) else {}


def flops(x: Tensor, voxels: Any, weight: Tensor, *_: Any) -> int:
    """Count a convolution's work on the neighbors that exist."""
    pairs = int((voxels.neighbors(len(weight)) >= 0).sum()) if voxels else len(x)
    return 2 * pairs * x[0].numel() * weight.shape[2]


def profile(call: Callable[[], object]) -> dict[str, np.ndarray]:
    """Return each operation's median seconds, bytes and FLOPs in a call."""
    load_operation, counting = backends._load, True
    runs: list[dict[str, np.ndarray]] = []

    def watched(name: str, *where: str) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            if name == "conv" and arguments[1]:  # it reads the table alone
                seen = (arguments[0], arguments[1].neighbors(len(arguments[2])), *arguments[2:])
            else:
                seen = arguments
            start = time.perf_counter()
            result = load_operation(name, *where)(*arguments)
            seconds = time.perf_counter() - start
            label = name if name != "conv" else "conv, linear" if arguments[1] is None else "conv, spatial"
            work = flops(*arguments) if counting and name == "conv" else 0
            runs[-1][label] += seconds, sum(tensors((seen, result)).values()) if counting else 0, work
            return result

        return run

    with patch.object(backends, "_load", watched):
        for _ in range(_CALLS):
            runs.append(defaultdict(lambda: np.zeros(3)))
            start = time.perf_counter()
            call()
            runs[-1]["checks and conversions"][0] = (
                time.perf_counter() - start - sum(row[0] for row in runs[-1].values())
            )
            counting = False
    return {name: np.array([np.median([run[name][0] for run in runs[1:]]), *row[1:]]) for name, row in runs[0].items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a voxelized colored cloud")
    parser.add_argument("--ratio", type=int, default=2)
    options = parser.parse_args()
    cloud, upsampler = pointcolor.read(options.file), pointcolor.Upsampler(device="cpu")
    arrays = task(cloud.xyz - cloud.xyz.min(0), cloud.rgb, options.ratio)
    peak, bandwidth = machine()
    print(f"Limits: {peak / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n")
    print("| Operation | ms | MB | GFLOP | Floor, ms | Share of the limit |")
    print("|---" * 6 + "|")
    rows = profile(lambda: upsampler(*arrays, voxel_size=options.ratio))
    rows = {name: np.append(row, max(row[1] / bandwidth, row[2] / peak)) for name, row in rows.items()}
    for name, (seconds, size, work, floor) in (rows | {"whole call": sum(rows.values())}).items():
        figures = (
            f"{1e3 * seconds:.1f} | {size / 1e6:.0f} | {work / 1e9:.1f} | {1e3 * floor:.1f} | {floor / seconds:.0%}"
        )
        print(f"| {name} | {figures} |")


if __name__ == "__main__":
    main()
