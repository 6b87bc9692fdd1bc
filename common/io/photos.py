"""True color from georeferenced aerial photos, read a window at a time."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from common.box import Box
from common.errors import InputError, naming, one_line
from common.io.formats import check_readable, sources, stamp
from common.units import parse_crs

WINDOW = 2048  # pixels a side
_OVERVIEW = 512
_DEPTHS = 1, 8, 11, 12, 14, 16  # bits that cameras fill; 1 is for floats


def photo_colors(photos: Sequence[Path], xy: np.ndarray, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the color in [0, 1] of the pixel over each (N, 2) position, and which positions have one.

    The first photo with data there wins. If a photo or the points state no CRS, they are taken to share one.
    """
    rgb, covered, moved = np.zeros((len(xy), 3), np.float32), np.zeros(len(xy), bool), {}
    for path in photos_over(photos, Box.round(xy), crs):
        with _opened(path) as photo:
            if photo.crs not in moved:
                moved[photo.crs] = _mover(crs, photo.crs)(xy[:, 0], xy[:, 1])
            _paint(photo, moved[photo.crs], rgb, covered)
    return rgb, covered


def photos_over(photos: Sequence[Path], box: Box, crs: Any) -> list[Path]:
    """Return the photos that may show some of a box. A photo that cannot be used is refused, wherever it lies."""
    found, moved = [], {}
    lattice = np.meshgrid(np.linspace(box.west, box.east, 9), np.linspace(box.south, box.north, 9))
    for path in photos:
        check_readable(path)
        own, bounds = _outline(path, (path.resolve(), *map(stamp, sources(path))))
        if own not in moved:
            with naming(path):
                moved[own] = Box.round(np.column_stack(_mover(crs, own)(*(axis.ravel() for axis in lattice))))
        if moved[own].meets(bounds):
            found.append(path)
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            photo = rasterio.open(path)
        with photo, naming(path):
            yield photo
    except RasterioError as error:
        raise InputError(f"{path}: cannot read it as a photo ({one_line(error, 80)}); copy it again") from None


@lru_cache(maxsize=1 << 16)  # a survey asks about every photo for every part of every tile
def _outline(path: Path, stamps: tuple) -> tuple[Any, Box]:
    with _opened(path) as photo:
        if photo.transform.is_identity and (beside := sources(path)[1:]):
            raise InputError(f"{beside[0].name} does not place it; save that as six numbers in plain ASCII")
        if photo.transform.is_identity:
            raise InputError("it is not georeferenced; use a GeoTIFF, or put its world file beside it")
        _bands(photo)
        corners = np.array([(x, y, 1) for x in (0, photo.width) for y in (0, photo.height)])
        return photo.crs, Box.round(corners @ np.reshape(photo.transform, (3, 3)).T)


def _mover(source: Any, target: Any) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    systems = [parse_crs(crs).to_2d() for crs in (source, target) if crs]
    if len(systems) < 2 or not all(crs.is_projected or crs.is_geographic for crs in systems):
        return lambda x, y: (x, y)
    try:
        return Transformer.from_crs(systems[0], systems[1], always_xy=True).transform
    except ProjError as error:
        raise InputError(f"its CRS cannot be reached from the points' ({one_line(error, 80)}); reproject it") from None


def _bands(photo: Any) -> list[int]:
    named = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    if set(named) <= set(photo.colorinterp):
        return [photo.colorinterp.index(color) + 1 for color in named]
    if photo.count < 3:
        raise InputError("it has no red, green and blue bands; export it as RGB")
    return [1, 2, 3]


def _white(photo: Any, bands: list[int]) -> float:
    """Return full brightness, once for the whole photo: wide types often hold fewer bits."""
    if photo.dtypes[0] == "uint8":
        return 255
    top = np.ma.masked_invalid(photo.read(bands, out_shape=(3, _OVERVIEW, _OVERVIEW), masked=True)).filled(0).max()
    return next((2**bits - 1 for bits in _DEPTHS if top < 2**bits), float(top))


def _paint(photo: Any, places: tuple, rgb: np.ndarray, covered: np.ndarray) -> None:
    """Fill the points that are not yet covered, from the windows that hold any."""
    inverse, bands = np.reshape(~photo.transform, (3, 3))[:2], _bands(photo)
    columns, rows = (a * places[0] + b * places[1] + c for a, b, c in inverse)
    points = np.flatnonzero(~covered & (columns >= 0) & (columns < photo.width) & (rows >= 0) & (rows < photo.height))
    if len(points) == 0:
        return
    columns, rows, white = (
        columns.take(points).astype(np.int32),
        rows.take(points).astype(np.int32),
        _white(photo, bands),
    )
    parts: Any = [slice(None)]
    if max(np.ptp(rows), np.ptp(columns)) >= WINDOW:
        blocks = (rows // WINDOW).astype(np.int64) * (photo.width // WINDOW + 1) + columns // WINDOW
        order = blocks.argsort(kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)
    for part in parts:
        top, left = int(rows[part].min()), int(columns[part].min())
        down, across = rows[part] - top, columns[part] - left
        window = Window(left, top, int(across.max()) + 1, int(down.max()) + 1)
        pixels = down * np.int64(window.width) + across
        colors = photo.read(bands, window=window)
        # A pixel is missing only if every band is: where nodata is 255, a saturated red is still a color.
        valid = photo.read_masks(bands, window=window).any(0) & np.isfinite(colors).all(0)
        if ColorInterp.alpha in photo.colorinterp and photo.nodata is not None:  # nodata hides alpha from the masks
            valid &= photo.read(photo.colorinterp.index(ColorInterp.alpha) + 1, window=window) > 0
        shown = valid.take(pixels)
        pixels, targets = pixels[shown], points[part][shown]
        covered[targets] = True
        for channel, band in zip(rgb.T, colors, strict=True):
            channel[targets] = (band.take(pixels) / np.float32(white)).clip(0, 1)
