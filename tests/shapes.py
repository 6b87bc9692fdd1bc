"""Small clouds, and the paper's task worked out apart from the product."""

import numpy as np
import torch

from common.batch import make_batch
from common.tasks import downsample, grid_origin


def ball(radius=24, seed=0, frequency=0.13):
    """Return a voxelized sphere with smooth patches and sharp edges of color."""
    random = np.random.default_rng(seed)
    directions = random.normal(size=(100 * radius**2, 3))
    xyz = np.unique(np.floor(radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)), axis=0)
    waves = np.sin(xyz @ random.normal(0, frequency, (3, 3)))
    return xyz + radius, (np.round(127 + 60 * waves + 60 * np.tanh(4 * waves[:, [1, 1, 1]])) / 255).astype(np.float32)


def voxel_means(xyz, rgb, size):
    """Return the occupied cells, their mean colors, and each point's cell."""
    cells, parent = np.unique(np.floor(xyz / size), axis=0, return_inverse=True)
    sums = np.column_stack([np.bincount(parent, channel) for channel in rgb.T])
    return cells, (sums / np.bincount(parent)[:, None]).astype(np.float32), parent


def task(xyz, rgb, ratio):
    """Return an upsampler's three arguments."""
    cells, means, _ = voxel_means(xyz, rgb, ratio)
    return cells * ratio + (ratio - 1) / 2, means, xyz


def psnr(predicted, true):
    return -10 * np.log10(np.mean((np.asarray(predicted, np.float64) - true) ** 2))


def ball_batch(radius=12, ratio=3, seed=0, mix=None):
    xyz, rgb = map(torch.from_numpy, ball(radius, seed))
    origin = grid_origin(xyz, ratio)
    random = np.random.default_rng(seed)
    guide = mix.draw(xyz, rgb, origin, ratio, random) if mix else downsample(xyz, rgb, origin, ratio)
    return make_batch(xyz, guide, origin, ratio, rgb=rgb, name=f"ball{seed}@{ratio}")
