"""Varied voxelizations of one mesh, so that a few meshes stand for many scans."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from common.io.mesh import Part, sample_surface, texel_size, to_voxels

_AREAS = 40_000, 400_000  # of the surface, in squared voxels
_TEXELS_A_VOXEL = 0.7, 3.0  # finer than this range, a texture has no more detail to give
_SAMPLES_A_VOXEL = 3.0, 10.0  # from a surface with pinholes to a closed one
_SPARSE_SAMPLES_A_VOXEL = 0.6, 3.0
_THIN_SAMPLES_A_VOXEL = 10.0, 16.0
_THIN_RADII = 0.52, 0.65  # in voxels


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def random_view(parts: list[Part], random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return voxels and colors at a random rotation, resolution and density."""
    area = sum(part.areas.sum() for part in parts)
    texel = texel_size(parts) or 0.0
    size = np.clip(texel * log_uniform(random, *_TEXELS_A_VOXEL), *np.sqrt(area / np.array(_AREAS[::-1])))
    # Sparse is as the paper samples a head: gaps, and one unfiltered color a voxel. Thin is as a volumetric
    # capture does: only voxels whose center is near the surface, colored by what lies round that center.
    style = str(random.choice(["sparse", "thin", "thick"], p=[0.15, 0.4, 0.45]))
    densities = {"sparse": _SPARSE_SAMPLES_A_VOXEL, "thin": _THIN_SAMPLES_A_VOXEL, "thick": _SAMPLES_A_VOXEL}
    xyz, rgb = sample_surface(parts, int(log_uniform(random, *densities[style]) * area / size**2), random)
    xyz = xyz @ torch.from_numpy(Rotation.from_quat(random.normal(size=4)).as_matrix() / size)
    if style == "thin":
        near = (xyz - xyz.round()).norm(dim=1) < random.uniform(*_THIN_RADII)
        return to_voxels(xyz[near].round(), rgb[near], 1, average=True)
    return to_voxels(xyz, rgb, 1, average=style == "thick" and random.random() < 0.75)
