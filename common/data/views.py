"""Varied voxelizations of one mesh, so that a few meshes stand for many scans."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from common.io.mesh import Part, sample_surface, texel_size, to_voxels

_AREAS = 40_000, 400_000  # of the surface, in squared voxels
_TEXELS_A_VOXEL = 0.7, 3.0  # finer than this range, a texture has no more detail to give
_SAMPLES_A_VOXEL = 3.0, 10.0  # from a surface with pinholes to a closed one
_SPARSE_SAMPLES_A_VOXEL = 0.6, 3.0


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def random_view(parts: list[Part], random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return voxels and colors at a random rotation, resolution and density."""
    area = sum(part.areas.sum() for part in parts)
    texel = texel_size(parts) or 0.0
    size = np.clip(texel * log_uniform(random, *_TEXELS_A_VOXEL), *np.sqrt(area / np.array(_AREAS[::-1])))
    sparse = random.random() < 0.15  # as the paper samples a head: gaps, and one unfiltered color a voxel
    density = log_uniform(random, *(_SPARSE_SAMPLES_A_VOXEL if sparse else _SAMPLES_A_VOXEL))
    xyz, rgb = sample_surface(parts, int(density * area / size**2), random)
    turned = xyz @ torch.from_numpy(Rotation.from_quat(random.normal(size=4)).as_matrix())
    return to_voxels(turned, rgb, float(size), average=not sparse and random.random() < 0.75)
