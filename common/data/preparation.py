"""Turn a cloud or mesh into arrays that load at once, and keep them between runs."""

import hashlib
import zlib
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from common.cloud import stored_colors
from common.data.surveys import Survey, read_survey
from common.data.views import random_view
from common.io import formats, mesh
from common.io.atomic import atomic_output
from common.ops.voxelize import voxelize
from common.patches import SURVEY_SPACING
from common.spacing import base_spacing, is_voxelized

_LAYOUT = 2  # part of every key: raise it when preparation gives other results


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


class Prepared(NamedTuple):
    """One cached cloud."""

    name: str
    path: Path
    survey: Survey | None = None  # set for airborne LiDAR, whose z is up

    def load(self) -> np.ndarray:
        """Map its records, in `voxelize`'s order.

        They hold `xyz` in base spacings from the low corner, `rgb` as uint8, and a survey's attributes.
        """
        return _mapped(self.path)


@lru_cache(maxsize=192)  # each holds a file open, and macOS allows 256
def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def entries(source: Path, name: str, settings: Preparation, cache: Path, survey: Survey | None) -> list[Prepared]:
    """Return where a file's clouds are cached. The key covers the settings and every file that it is read from."""
    is_mesh = formats.is_mesh(source)
    read = [found for path in (source, *(survey.photos if survey else ())) for found in formats.sources(path.resolve())]
    stamps = [(str(path), *formats.stamp(path)) for path in read]
    key = hashlib.sha256(repr((_LAYOUT, stamps, asdict(settings), *(survey or ()))).encode()).hexdigest()[:24]
    names = [f"{name}#{view}" for view in range(settings.views)] if is_mesh and settings.views else [name]
    return [Prepared(label, cache / f"{key}-{index}.npy", survey) for index, label in enumerate(names)]


def prepare(source: Path, targets: list[Prepared], settings: Preparation) -> None:
    """Write a file's cached clouds. Each appears whole, so processes may race."""
    viewed = formats.is_mesh(source) and settings.views > 0
    parts = mesh.read_parts(source) if viewed else []
    for target in targets:
        attributes = {}
        if viewed:
            if all(part.paint is None for part in parts):
                raise formats.colorless(source)
            coords, rgb = random_view(parts, np.random.default_rng(zlib.crc32(target.name.encode())))
            xyz = coords.double()
        else:
            if target.survey:
                cloud = read_survey(source, target.survey)
                attributes = cloud.attributes
            else:
                cloud = formats.read_colored(source, resolution=settings.resolution, points=settings.points)
            xyz, rgb = torch.from_numpy(cloud.xyz), torch.as_tensor(cloud.rgb)
        xyz = (xyz - xyz.amin(0)) / (SURVEY_SPACING if target.survey else base_spacing(xyz))
        if settings.reduction > 1 and not target.survey:
            coords, rgb = mesh.to_voxels(xyz, rgb, settings.reduction)
            xyz = coords.double()
        compact = is_voxelized(xyz) and bool((xyz == xyz.round()).all()) and xyz.max() < 2**16
        columns = {"xyz": xyz.numpy().astype(np.uint16 if compact else np.float64, copy=False)}
        columns |= {"rgb": stored_colors(rgb.numpy()), **attributes}
        records = np.empty(len(xyz), [(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
        for name, values in columns.items():
            records[name] = values
        with atomic_output(target.path) as file:
            np.save(file, records[voxelize([xyz], (0, 0, 0), 1)[1][0].order.numpy()])
