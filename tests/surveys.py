"""A generated town as LiDAR and as an aerial photo."""

from types import SimpleNamespace

import laspy
import numpy as np
import pyproj
import rasterio
from lightning import Trainer

from pointcolor import Cloud

CORNER = np.array([271460.0, 3289689.0, 0.0])
GRASS, ROOF = (60, 140, 50), (200, 60, 40)


def is_roof(x, y):
    return (x % 16 < 7) & (y % 12 < 6)


def town(side=40, density=2, seed=0, corner=CORNER):
    """Return positions in meters and 8-bit colors: red roofs 6 m above grass."""
    random = np.random.default_rng(seed)
    x, y = corner[:2, None] + random.uniform(0, side, (2, int(side**2 * density))).round(2)
    roof = is_roof(x, y)
    z = corner[2] + 6 * roof + random.normal(0, 0.03, len(x)).round(2)
    return np.column_stack([x, y, z]), np.where(roof[:, None], ROOF, GRASS).astype(np.uint8)


def write_las(path, xyz, rgb=None, crs=None):
    header = laspy.LasHeader(version="1.4", point_format=6 if rgb is None else 7)
    header.offsets, header.scales = xyz.min(0).round(), np.full(3, 0.001)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    las.intensity, las.classification = np.arange(len(xyz)) % 900, np.where(xyz[:, 2] > 3, 6, 2)
    if rgb is not None:
        las.red, las.green, las.blue = rgb.T.astype(np.uint16) * 257
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def write_photo(path, bands, west, north, step=1.0, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    transform = rasterio.Affine(step, 0, west, 0, -step, north)
    with rasterio.open(path, "w", dtype=bands.dtype, transform=transform, **shape, **profile) as photo:
        photo.write(bands)
    return path


def town_photo(path, west, south, side, **profile):
    x, y = np.meshgrid(west + np.arange(side) + 0.5, south + side - np.arange(side) - 0.5)
    bands = np.where(is_roof(x, y), *np.array([ROOF, GRASS], np.uint8)[..., None, None])
    return write_photo(path, bands, west, south + side, **profile)


def part(cloud, rows):
    attributes = {name: values[rows] for name, values in cloud.attributes.items()}
    return Cloud(cloud.xyz[rows], None if cloud.rgb is None else cloud.rgb[rows], attributes, cloud.crs)


def cutting(datamodule, patching):
    """Attach a datamodule to a trainer whose model asks for these patches."""
    datamodule.trainer = Trainer(accelerator="cpu", logger=False)
    datamodule.trainer.strategy.connect(SimpleNamespace(patching=patching))
    return datamodule
