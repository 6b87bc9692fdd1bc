"""NumPy archives. Writing one back keeps its names, shapes, types and other arrays."""

import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from common.cloud import Cloud, stored_colors
from common.errors import InputError
from common.io.columns import meanings
from common.io.fields import color_fields, decode_colors, named, same
from common.io.request import Request, Source
from common.units import parse_crs

_POSITIONS = "xyz", "points", "positions", "pos", "coords", "coord", "vertices", "verts"
_COLORS = "rgb", "colors", "color", "colours", "colour", "rgba"
_CRS = "crs"
_MOST_COMPRESSION = 1040  # that deflate can reach
Place = tuple[str, int | None]  # an array's name, and a place along its last axis unless it is one column


@dataclass
class _Source(Source):
    """What an archive held."""

    arrays: dict[str, np.ndarray]
    shape: tuple[int, ...]  # of the points: their count, or an image's rows and columns
    axes: list[Place]
    channels: list[Place]
    others: dict[str, Place]

    def column(self, place: Place) -> np.ndarray:
        name, index = place
        values = self.arrays[name] if index is None else self.arrays[name][..., index]
        return values.reshape(-1, *values.shape[len(self.shape) :])

    @property
    def loose(self) -> list[str]:
        """The arrays that are not by point."""
        used = {name for name, _ in (*self.axes, *self.channels, *self.others.values())}
        return [name for name in self.arrays if name not in used and name != _CRS]

    @property
    def extras(self) -> list[str]:
        return [f"the array {name!r}" for name in self.loose] + ["the image rows"] * (len(self.shape) > 1)


def _load(path: Path) -> dict[str, np.ndarray]:
    """NumPy would allocate whatever an array's header promises."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                shape, _, kind = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                    file
                )
                if kind.hasobject:
                    raise InputError(f"{name!r} holds Python objects, whose loading could run code; save plain arrays")
                if math.prod(shape) * kind.itemsize > min(member.file_size, _MOST_COMPRESSION * path.stat().st_size):
                    raise InputError(f"it is cut short: {name!r} promises the shape {shape}; copy it again")
                file.seek(0)
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def _first(names: list[str], wanted: tuple[str, ...]) -> str:
    return next((found[0] for name in wanted if (found := named(names, [name]))), "")


def _arranged(arrays: dict[str, np.ndarray]) -> _Source:
    names = list(arrays)
    table = _first(names, _POSITIONS) or (names[0] if len(names) == 1 else "")
    if (
        table
        and arrays[table].ndim >= 2
        and arrays[table].shape[-1] >= 3
        and not arrays[table].shape[0] == 3 < 16 < arrays[table].shape[-1]
    ):
        source = _Source(arrays, arrays[table].shape[:-1], [(table, index) for index in range(3)], [], {})
    elif axes := named(names, "xyz"):
        source = _Source(arrays, arrays[axes[0]].shape, [(axis, None) for axis in axes], [], {})
    else:
        held = ", ".join(f"{name} {values.shape}" for name, values in list(arrays.items())[:6])
        raise InputError(f"it has no (N, 3) array of positions, only {held}; save them as xyz, and colors as rgb")
    if colors := _first(names, _COLORS):
        if arrays[colors].shape not in ((*source.shape, 3), (*source.shape, 4)):
            raise InputError(f"{colors!r} has the shape {arrays[colors].shape}; give three values for each point")
        source.channels = [(colors, index) for index in range(3)]
        source.others |= {"alpha": (colors, 3)} if arrays[colors].shape[-1] == 4 else {}
    else:
        source.channels = [(name, None) for name in color_fields(names)]
    if source.axes[0][1] is not None:
        places = [(table, index) for index in range(arrays[table].shape[-1])]
        found = dict(
            zip(meanings([source.column(place) for place in places], not source.channels), places, strict=True)
        )
        source.channels = source.channels or [found[name] for name in color_fields(list(found))]
        source.others |= {name: place for name, place in found.items() if place not in source.axes + source.channels}
    by_point = (name for name in source.loose if arrays[name].shape[: len(source.shape)] == source.shape)
    source.others |= {name: (name, None) for name in list(by_point)}
    return source


def read(path: Path, colors: bool = True) -> Cloud:
    source = _arranged(_load(path))
    xyz = np.stack([source.column(axis) for axis in source.axes], 1, dtype=np.float64)
    channels = [source.column(place) for place in source.channels]
    rgb = decode_colors(channels, xyz) if colors and channels and len(xyz) else None
    attributes = {name: source.column(place).copy() for name, place in source.others.items()}
    return Cloud(xyz, rgb, attributes, parse_crs(str(source.arrays.get(_CRS, ""))), source)


def _recolored(source: _Source, rgb: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that hold the colors, in the type and range that they had."""
    changed = {name: source.arrays[name].copy() for name, _ in source.channels}
    old = np.stack([source.column(place) for place in source.channels])
    top = np.nanmax(old, initial=0)
    if old.dtype.kind != "f" or top > 4:
        rgb = stored_colors(rgb, np.uint16 if top > 1024 else np.uint8)
    for (name, index), channel in zip(source.channels, rgb.T, strict=True):
        changed[name][..., slice(None) if index is None else index] = channel.reshape(source.shape)
    return changed


def write(file: BinaryIO, cloud: Cloud, request: Request) -> None:
    source, attributes = cloud.source, dict(cloud.attributes)
    arrays = {"xyz": cloud.xyz} | ({} if cloud.rgb is None else {"rgb": cloud.rgb})
    if isinstance(source, _Source) and request.faithful:
        now = [*cloud.xyz.T, *(attributes.get(name, np.empty(0)) for name in source.others)]
        unchanged = all(map(same, now, map(source.column, [*source.axes, *source.others.values()]), strict=True))
        if unchanged and (cloud.rgb is not None or not source.channels):
            colors = {} if cloud.rgb is None else {"rgb": cloud.rgb.reshape(*source.shape, 3)}
            arrays = source.arrays | (
                _recolored(source, cloud.rgb) if source.channels and cloud.rgb is not None else colors
            )
            attributes = {name: values for name, values in attributes.items() if name not in source.others}
        else:
            arrays |= {name: source.arrays[name] for name in source.loose}
    arrays.pop(_CRS, None)
    arrays |= {_CRS: np.array(parse_crs(cloud.crs).to_wkt())} if cloud.crs else {}
    for name, values in attributes.items():
        if np.asarray(values).dtype.hasobject:
            request.dropped.append(f"the field {name!r}")
            continue
        while name in arrays or name.lower() in (*_POSITIONS[:1], *_COLORS, _CRS):
            name += "_"
        arrays[name] = np.asarray(values)
    with zipfile.ZipFile(file, "w") as archive:  # `savez` would take an array named "file" for its own argument
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
