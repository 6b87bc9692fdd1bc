"""What the benchmarks share: generated clouds of any size, and a timer."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from common.batch import Batch, collate, make_batch
from common.tasks import downsample, grid_origin
from pointcolor.presets import presets

COMMAND = Path(sys.executable).with_name("pointcolor")
# A child starts with its parent's peak memory, so a small process starts it.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", status, time.perf_counter() - start, usage.ru_maxrss)
"""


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


def guided(xyz: np.ndarray, rgb: np.ndarray, ratio: int, device: str = "cpu") -> Batch:
    places, colors = torch.from_numpy(xyz).to(device), torch.from_numpy(rgb).to(device)
    origin = grid_origin(places, ratio)
    return make_batch(places, downsample(places, colors, origin, ratio), origin, ratio, rgb=colors)


def race(*calls: Callable[[], object], rounds: int = 7) -> list[float]:
    """Return each call's median warm time in seconds. They take turns, so a busy moment costs them all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def process(*command: object) -> tuple[float, float]:
    """Return a command's seconds, and the peak memory of its largest process in GB, on Linux."""
    run = subprocess.run([sys.executable, "-ISc", _LAUNCHER, *map(str, command)], capture_output=True, text=True)
    status, seconds, peak = map(float, run.stdout.split()[-3:])
    if status:
        sys.exit(f"{command[0]} failed: {run.stderr}")
    return seconds, peak * 1024 / 1e9


def lidar(points: int, side: float, seed: int = 0) -> np.ndarray:
    """Return a square of ground in meters, with roofs and trees, its points in random order."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, side, (2, points))
    trees = np.maximum(np.sin(x / 3 + seed) * np.sin(y / 4) - 0.5, 0) * random.uniform(0, 30, points)
    return np.column_stack([x, y, np.where((x % 27 < 9) & (y % 23 < 11), 6, trees) + random.normal(0, 0.03, points)])


def patches(count: int, points: int) -> Batch:
    """Return a batch of 30 m patches with random colors."""
    clouds = (torch.from_numpy(lidar(points, 30, seed)) for seed in range(count))
    return collate([make_batch(xyz, None, (0, 0, 0), 2, 0.5, rgb=torch.rand(points, 3)) for xyz in clouds])


def preset_module(name: str) -> Any:
    """Return the LightningModule that a preset describes."""
    from jsonargparse import ArgumentParser

    from common.training.module import ColorModule  # it imports Lightning

    parser = ArgumentParser()
    parser.add_subclass_arguments(ColorModule, "model")
    settings = parser.parse_object({"model": yaml.safe_load(presets()[name].read_text())["model"]})
    return parser.instantiate(settings).model


def table(*heads: str) -> None:
    """Begin a Markdown table."""
    print()
    row(*heads)
    print("|---" * len(heads) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
