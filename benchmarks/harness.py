"""What the benchmarks share: a generated scan of any size, and a timer."""

import math
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from common.tasks import downsample, grid_origin


def scan(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about this many voxels of a rolling surface, and their colors."""
    x, y = np.indices((math.isqrt(points),) * 2, np.float64).reshape(2, -1)
    xyz = np.column_stack([x, y, np.floor(24 * np.sin(x / 31) + 29 * np.cos(y / 37 + x / 400))])
    return xyz, (0.5 + 0.4 * np.sin(xyz / [5, 7, 3])).astype(np.float32)


def task(xyz: np.ndarray, rgb: np.ndarray, ratio: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an upsampler's three arguments."""
    dense = torch.from_numpy(xyz)
    guide = downsample(dense, torch.from_numpy(rgb), grid_origin(dense, ratio), ratio)
    return guide.xyz.numpy().copy(), guide.rgb.numpy().copy(), xyz


def race(*calls: Callable[[], object], rounds: int = 7) -> list[float]:
    """Return each call's median warm time in seconds. They take turns, so a busy moment costs them all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]
