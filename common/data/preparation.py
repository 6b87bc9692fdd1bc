"""Turn a cloud or mesh into arrays that load at once."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from common.cloud import stored_colors
from common.data.surveys import Survey, read_survey
from common.data.views import random_view
from common.io import formats, mesh
from common.ops.voxelize import voxelize
from common.patches import SURVEY_SPACING
from common.spacing import base_spacing, is_voxelized, low_corner


@dataclass(frozen=True)
class Preparation:
    """How files become clouds. The defaults are the CU-Net paper's.

    Args:
        resolution: Voxels along a mesh's longest side.
        points: Random samples of a mesh's surface, before voxelization.
        reduction: Coarsen the cloud by this factor, keeping each voxel's first color. Surveys are left as they are.
        views: If above 0, voxelize each mesh this many times, at random rotations, resolutions and densities.
    """

    resolution: int = mesh.PAPER_RESOLUTION
    points: int = mesh.PAPER_POINTS
    reduction: int = 1
    views: int = 0


def prepare(source: Path, names: Sequence[str], settings: Preparation, survey: Survey | None) -> Iterator[np.ndarray]:
    """Yield the records of each of a file's clouds, in `voxelize`'s order. A view's name seeds it.

    They hold `xyz` in base spacings from the low corner, `rgb` as uint8, and a survey's attributes.
    """
    if survey:
        cloud = read_survey(source, survey)
        yield _records(torch.from_numpy(cloud.xyz), torch.as_tensor(cloud.rgb), SURVEY_SPACING, 1, cloud.attributes)
    elif formats.is_mesh(source) and settings.views:
        parts = mesh.read_parts(source)
        if not mesh.painted(parts):
            raise formats.colorless(source)
        for name in names:
            coords, rgb = random_view(parts, np.random.default_rng(zlib.crc32(name.encode())))
            yield _records(coords.double(), rgb, 1, settings.reduction, {})
    else:
        cloud = formats.read_colored(source, resolution=settings.resolution, points=settings.points)
        xyz = torch.from_numpy(cloud.xyz)
        yield _records(xyz, torch.as_tensor(cloud.rgb), base_spacing(xyz), settings.reduction, {})


def _records(xyz: Tensor, rgb: Tensor, spacing: float, reduction: int, others: dict[str, np.ndarray]) -> np.ndarray:
    xyz = (xyz - xyz.new_tensor(low_corner(xyz))).div_(spacing)
    if reduction > 1:
        coords, rgb = mesh.to_voxels(xyz, rgb, reduction)
        xyz = coords.double()
    compact = is_voxelized(xyz) and xyz.max() < 2**16 and xyz.equal(xyz.round())
    columns = {"xyz": xyz.numpy().astype(np.uint16 if compact else np.float64, copy=False)}
    columns |= {"rgb": stored_colors(rgb.numpy()), **others}
    records = np.empty(len(xyz), [(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
    for name, values in columns.items():
        for axis in np.ndindex(values.shape[1:]):  # NumPy is slow over a last axis of 3
            records[name][:, *axis] = values[:, *axis]
    return records.take(voxelize([xyz], (0, 0, 0), 1)[1][0].order.numpy())
