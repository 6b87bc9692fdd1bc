"""Time and peak memory from 1 to 10 million dense points. Memory is read from /proc, so it needs Linux."""

import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from harness import race, scan, task

import pointcolor


def resident(field: str) -> float:
    """Return a figure of this process's memory, in GB."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def measure(paths: list[Path], weights: str) -> tuple[float, float, float]:
    """In a new process, return both clouds' seconds, and the peak above idle, which counts the inputs too."""
    upsampler = pointcolor.Upsampler(weights=weights, device="cpu")
    upsampler(*task(*scan(10_000), 2))
    idle, seconds = resident("VmRSS"), []
    for path in paths * 3:  # by turns, so that a busy moment does not fall on one size
        seconds += race(partial(upsampler, *np.load(path).values()), rounds=3 if weights == "default" else 1)
    return median(seconds[::2]), median(seconds[1::2]), resident("VmHWM") - idle


def main() -> None:
    print("| Weights | Ratio | 1M points, ms | 10M points, ms | Growth | Peak above idle, GB |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "small.npz"), Path(folder, "large.npz")]
        for ratio in (2, 4, 8):
            for path, points in zip(paths, (1_000_000, 10_004_569), strict=True):
                np.savez(path, *task(*scan(points), ratio))
            for weights in sys.argv[1:] or ("default", "best"):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    small, large, peak = pool.submit(measure, paths, weights).result()
                row = f"{1e3 * small:.0f} | {1e3 * large:.0f} | {large / small:.1f}x | {peak:.2f}"
                print(f"| {weights} | {ratio} | {row} |", flush=True)


if __name__ == "__main__":
    main()
