"""Airborne LiDAR as training data: which ground a file contributes, and where its true colors come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common import lidar
from common.box import Box
from common.cloud import Cloud
from common.errors import InputError, naming
from common.io import formats
from common.units import in_meters, parse_crs


@dataclass(frozen=True)
class Surveying:
    """How LAS and LAZ files are read.

    Args:
        photos: A folder of aerial photos to take the true colors from, in place of the files' own.
        crs: The CRS of the files that state none.
        units: `H` or `H,V`, each m, ft or us-ft, in place of the CRS's. With neither, meters.
    """

    photos: str = ""
    crs: str = ""
    units: str = ""


class Survey(NamedTuple):
    """How one file is read."""

    settings: Surveying = Surveying()
    photos: tuple[Path, ...] = ()
    inside: Box | None = None
    outside: tuple[Box, ...] = ()


def held_out(splits: Mapping[str, Sequence[Path]], settings: Surveying) -> dict[Path, tuple[Box, ...]]:
    """Return, for each file, the bounds of the files in later splits that overlap it in the same known CRS."""
    from common.io.streams import LasStream

    fallback, later, found = parse_crs(settings.crs), [], {}  # type: ignore[var-annotated]
    for paths in reversed(list(splits.values())):
        prints = [(tile.crs or fallback, tile.box) for tile in map(LasStream, paths)]
        for path, (crs, own) in zip(paths, prints, strict=True):
            found[path] = tuple(box for other, box in later if own.meets(box) and crs and crs == other)
        later += prints
    return found


def read_survey(path: Path, survey: Survey) -> Cloud:
    """Return the file's colored points on its own ground, in meters, with the attributes that models read."""
    cloud = formats.read(path, colors=not survey.photos)
    crs, rgb = cloud.crs or parse_crs(survey.settings.crs), cloud.rgb
    kept = survey.inside.holds(cloud.xyz) if survey.inside else np.ones(len(cloud), bool)
    for box in survey.outside:
        kept &= ~box.holds(cloud.xyz)
    attributes = lidar.attributes_of(cloud.attributes)
    kept &= ~lidar.is_noise(attributes["classification"])
    if not kept.any():
        raise InputError(f"{path}: all its points are noise, or lie off its tile or on another split's; remove it")
    if survey.photos:
        from common.io.photos import photo_colors

        rgb, covered = photo_colors(survey.photos, cloud.xyz[:, :2], crs)
        kept &= covered
        if not kept.any():
            raise InputError(
                f"{path}: none of the {len(survey.photos)} photos covers it; add its photo, or check its CRS"
            )
    if rgb is None:
        raise InputError(f"{path}: it has no colors; give its aerial photos as --data.surveying.photos")
    with naming(path):
        xyz = in_meters(cloud.xyz[kept], crs, survey.settings.units)
    attributes = lidar.scaled(attributes, lidar.intensity_scale(lidar.tally(attributes)))
    return Cloud(xyz, rgb[kept], {name: values[kept] for name, values in attributes.items()})
