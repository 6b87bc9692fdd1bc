"""Read a survey's file a part at a time, and write it again with colors. Only LAS and LAZ need not fit in memory."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import laspy
import numpy as np

from common import lidar
from common.box import Box
from common.cloud import MAX_POINTS, Cloud
from common.errors import InputError, naming
from common.io import formats, las
from common.io.atomic import atomic_output
from common.io.fields import COLOR_NAMES
from common.io.las_crs import read_crs
from common.io.unpack import unpacking

PART = 1_000_000  # points
_IN_MEMORY = 2  # parts
_WITNESSES = 1000  # points


class Stream:
    """A cloud that is already in memory."""

    def __init__(self, cloud: Cloud, name: object, y_up: bool = False) -> None:
        self._y_up = y_up
        self._cloud, self.name, self.count, self.crs = cloud, name, len(cloud), cloud.crs
        self.holds_colors = cloud.rgb is not None  # it has room for them, if only zeros
        self.remarks: list[str] = []  # what a user should know about the recolored file
        self._check_size()

    def _check_size(self) -> None:
        if self.count > MAX_POINTS:
            raise InputError(f"{self.name}: its {self.count:,} points are over the limit of {MAX_POINTS:,}; split it")

    @contextmanager
    def held(self, scratch: IO[bytes]) -> Iterator[None]:
        """Make reading it several times inside the block cheap, with the help of an empty file."""
        yield

    def parts(self, colors: bool) -> Iterator[Cloud]:
        """Yield the points in order, with `lidar.ATTRIBUTES`, and with their colors if asked and not all zero."""
        xyz, rgb, attributes = self._cloud.xyz, self._cloud.rgb, lidar.attributes_of(self._cloud.attributes)
        xyz = xyz[:, [0, 2, 1]] * (1, -1, 1) if self._y_up else xyz
        for rows in (slice(first, first + PART) for first in range(0, self.count, PART)):
            shown = rgb[rows] if colors and rgb is not None and rgb[rows].any() else None
            yield Cloud(xyz[rows], shown, {name: values[rows] for name, values in attributes.items()})

    def recolor(self, output: Path, rgb: np.ndarray, note: str) -> None:
        """Write all that was read, with (N, 3) uint16 colors and a note of where they came from."""
        formats.write(output, self._cloud.with_rgb(rgb), note=note, say=self.remarks.append)


class LasStream(Stream):
    """A LAS or LAZ file, of which only the header is held."""

    def __init__(self, path: Path) -> None:
        formats.check_readable(path)
        self._stamp = formats.stamp(path)
        self._held: Callable[[int], np.ndarray] | None = None
        with las.reading(path) as reader:
            self.path, self.name, self._header = path, path, reader.header
            self.count, self.crs = reader.header.point_count, read_crs(reader.header)
            self.holds_colors = "red" in reader.header.point_format.standard_dimension_names
        self.remarks = []
        if any(record.user_id == "copc" for record in self._header.vlrs):
            self.remarks.append("COPC is written without its index, which the new colors would make stale.")
        if set(COLOR_NAMES) <= {name.lower() for name in self._header.point_format.extra_dimension_names}:
            self.remarks.append("Extra bytes named like the colors are kept, and PDAL shows them in their place.")
        if not self.count:
            raise formats.pointless(path)
        self._check_size()

    @cached_property
    def corners(self) -> np.ndarray:
        """The bounding box, as (2, 3). Some headers state a wrong one, so the first points must bear it out."""
        stated = np.array([self._header.mins, self._header.maxs])
        with las.reading(self.path) as reader:
            points = reader.read_points(_WITNESSES)
        xy, slack = np.column_stack([points.x, points.y]), 2 * self._header.scales[:2].max()
        if Box.round(stated).grown(slack).holds(xy).all():
            return stated
        ends = np.array([[part.xyz.min(0), part.xyz.max(0)] for part in self.parts(colors=False)])
        return np.array([ends.min((0, 1)), ends.max((0, 1))])

    @cached_property
    def box(self) -> Box:
        return Box.round(self.corners)

    @contextmanager
    def held(self, scratch: IO[bytes]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(setattr, self, "_held", None)
            if self.count <= _IN_MEMORY * PART:
                self._held = [points.array for points in self._records()].__getitem__
            elif self._header.are_points_compressed and hasattr(os, "pread"):
                self._held = stack.enter_context(unpacking(self.path, PART, self._header.point_format.dtype(), scratch))
            yield

    def _records(self) -> Iterator[laspy.PackedPointRecord]:
        with las.reading(self.path) as reader:
            for index, first in enumerate(range(0, self.count, PART)):
                raw = self._held(index) if self._held else reader.read_points(PART).array
                if len(raw) != min(PART, self.count - first) or formats.stamp(self.path) != self._stamp:
                    raise InputError("it changed while it was being read; wait until it is whole")
                yield laspy.PackedPointRecord(raw, self._header.point_format)

    def parts(self, colors: bool) -> Iterator[Cloud]:
        colors, brightest = colors and self.holds_colors, 0
        for points in self._records():
            xyz, rgb = np.empty((len(points), 3)), None
            for axis, name in enumerate("XYZ"):
                np.add(points.array[name] * self._header.scales[axis], self._header.offsets[axis], out=xyz[:, axis])
            if colors and (top := max(int(points.array[name].max()) for name in COLOR_NAMES)):
                brightest = max(brightest, top)  # many files keep 8-bit colors in their 16 bits
                rgb = np.stack([points.array[name] for name in COLOR_NAMES], 1)
                rgb = rgb.astype(np.uint8) if brightest < 256 else rgb
            fields: dict[str, Any] = {name: points[name] for name in (*lidar.ATTRIBUTES, "withheld")}
            yield Cloud(xyz, rgb, lidar.attributes_of(fields))

    def recolor(self, output: Path, rgb: np.ndarray, note: str) -> None:
        def colored() -> Iterator[laspy.PackedPointRecord]:
            for first, records in zip(range(0, self.count, PART), self._records(), strict=True):
                points = las.copied(records.array, header)
                for name, channel in zip(COLOR_NAMES, rgb[first : first + PART].T, strict=True):
                    points.array[name] = channel
                yield points

        with naming(self.path):
            header, waveforms = las.writable(self._header, True), las.trailing_waveforms(self.path, self._header)
        with atomic_output(output) as file:
            las.write_parts(file, header, colored(), waveforms, output.suffix.lower() == ".laz", note)


def open_stream(path: Path, colors: bool = True, whole: bool = False) -> Stream:
    """Open any cloud. Without `colors` its own are never read; with `whole`, it can be written in any format."""
    if formats.is_survey(path) and not whole:
        return LasStream(path)
    return Stream(formats.read(path, colors=colors, vertices=True), path, path.suffix.lower() in (".glb", ".gltf"))
