"""LAS and LAZ clouds. Writing one back changes only the fields that changed."""

import copy
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from common.cloud import Cloud, stored_colors
from common.errors import InputError, one_line
from common.io.fields import COLOR_NAMES, decode_colors
from common.io.las_crs import WKT_RECORD, read_crs
from common.units import parse_crs

_WITH_RGB = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats
_WAVEFORM_POINTER = 227  # its place in the header
_WAVEFORM_RECORD = "LASF_Spec", 65535
_VLR_HEADER, _EVLR_HEADER = 54, 60
_HEADER = struct.Struct("<4s20xBB74xI139xI")  # signature, version, and the counts of VLRs and EVLRs
_STEPS = 2**30  # across a new file's longest side: int32 holds twice as many


class _Source(NamedTuple):
    """What a LAS file held."""

    las: laspy.LasData
    crs: Any
    waveforms: bytes  # LAS 1.3 keeps them after the points, where laspy does not look


def _check_header(path: Path) -> None:
    """laspy would read any version, and go on making empty records for as long as the header says."""
    header = np.fromfile(path, np.uint8, _HEADER.size).tobytes().ljust(_HEADER.size, b"\0")
    signature, major, minor, vlrs, evlrs = _HEADER.unpack(header)
    if signature == b"LASF" and (major > 1 or minor > 4):
        raise InputError(f"its version is {major}.{minor}; export it as LAS 1.4 or earlier")
    if not major or (vlrs + evlrs * (minor == 4)) * _VLR_HEADER > path.stat().st_size:
        raise ValueError("its header does not fit its size")


@contextmanager
def _reading(path: Path) -> Iterator[laspy.LasReader]:
    try:
        _check_header(path)
        with laspy.open(path) as reader:
            yield reader
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: it is damaged, cut short or not LAS ({one_line(error)}); copy it again") from None


def footprint(path: Path) -> tuple[Any, tuple[float, float, float, float]]:
    """Return a file's CRS, and the west, south, east and north of its points, from its header alone."""
    with _reading(path) as reader:
        (west, south, _), (east, north, _) = reader.header.mins.tolist(), reader.header.maxs.tolist()
        return read_crs(reader.header), (west, south, east, north)


def _colors(las: laspy.LasData, xyz: np.ndarray) -> np.ndarray | None:
    """Files that have room for colors but none hold zeros."""
    channels = [las.points.array[name] for name in COLOR_NAMES if name in las.point_format.standard_dimension_names]
    return decode_colors(channels, xyz) if any(channel.any() for channel in channels) else None


def read(path: Path, colors: bool = True) -> Cloud:
    with _reading(path) as reader:
        header = reader.header
        needed = header.offset_to_point_data + header.point_count * header.point_format.size
        if not header.are_points_compressed and needed > path.stat().st_size:
            raise InputError(f"it is cut short: its header promises {header.point_count:,} points; copy it again")
        las, waveforms = reader.read(), b""
        if header.version.minor == 3 and header.start_of_waveform_data_packet_record:
            waveforms = np.fromfile(path, np.uint8, offset=header.start_of_waveform_data_packet_record).tobytes()
        xyz, crs = las.xyz, read_crs(las.header)
        others = (name for name in las.point_format.dimension_names if name not in ("X", "Y", "Z", *COLOR_NAMES))
        attributes = {name: np.asarray(las[name]) for name in others}
        return Cloud(xyz, _colors(las, xyz) if colors else None, attributes, crs, _Source(las, crs, waveforms))


def _copy(source: laspy.LasData, colored: bool) -> laspy.LasData:
    """Return the same records in a version and point format that can be written, and can hold colors if asked."""
    header = copy.deepcopy(source.header)
    if header.version.minor < 2:
        header.version = laspy.header.Version(1, 2)
    for records in (header.vlrs, header.evlrs or []):  # COPC's index describes bytes that are about to move
        records[:] = [record for record in records if record.user_id != "copc"]
    if not colored or header.point_format.id not in _WITH_RGB:
        return laspy.LasData(header, laspy.PackedPointRecord(source.points.array.copy(), header.point_format))
    wider, records = laspy.PointFormat(_WITH_RGB[header.point_format.id]), list(header.vlrs)
    if taken := set(COLOR_NAMES) & set(header.point_format.extra_dimension_names):
        raise InputError(f"the extra bytes {', '.join(sorted(taken))} are named like LAS's colors; rename them")
    wider.dimensions.extend(header.point_format.extra_dimensions)
    header.point_format = wider
    header.vlrs[:] = records  # laspy has just rewritten the one that describes the extra bytes
    array = np.zeros(len(source.points), wider.dtype())
    array[list(source.points.array.dtype.names)] = source.points.array
    return laspy.LasData(header, laspy.PackedPointRecord(array, wider))


def _place(las: laspy.LasData, xyz: np.ndarray) -> None:
    """Store positions on the finest decimal step that spans them."""
    if not np.isfinite(xyz).all():
        raise InputError("LAS cannot hold a point with no finite position; drop those points, or write PLY")
    if len(xyz):
        step = 10 ** np.ceil(np.log10(np.maximum(np.ptp(xyz, axis=0), 1) / _STEPS))
        las.header.scales = las.points.scales = step
        las.header.offsets = las.points.offsets = np.floor(xyz.min(0))
        las.X, las.Y, las.Z = np.rint((xyz - las.header.offsets) / step).T


def _set(las: laspy.LasData, name: str, values: np.ndarray) -> None:
    try:
        if name not in las.point_format.dimension_names:
            kind = np.dtype((np.uint8 if values.dtype == bool else values.dtype, values.shape[1:]))
            las.add_extra_dim(laspy.ExtraBytesParams(name, kind))
        if not np.array_equal(las[name], values, equal_nan=True):
            las[name] = values.astype(np.asarray(las[name]).dtype)
            if not np.array_equal(las[name], values, equal_nan=True):
                raise ValueError("the field of that name has another type")
    except (laspy.LaspyException, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"LAS cannot hold the attribute {name!r} ({one_line(error, 80)}); rename it, or write PLY"
        ) from None


def write(file: BinaryIO, cloud: Cloud, compress: bool) -> None:
    source = cloud.source
    if isinstance(source, _Source) and len(source.las.points) == len(cloud):
        las = _copy(source.las, cloud.rgb is not None)
    else:
        header = laspy.LasHeader(version="1.4", point_format=6 if cloud.rgb is None else 7)
        header.generating_software = "pointcolor"
        las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(cloud), header.point_format))
        las.return_number = las.number_of_returns = np.ones(len(cloud), np.uint8)
        source = _Source(las, None, b"")
    if not np.array_equal(las.xyz, cloud.xyz):
        _place(las, cloud.xyz)
    for name, values in cloud.attributes.items():
        _set(las, name, np.asarray(values))
    if cloud.crs is not source.crs:
        _set_crs(las, cloud.crs)
    if "red" in las.point_format.standard_dimension_names:
        las.red, las.green, las.blue = (
            np.zeros((3, len(cloud))) if cloud.rgb is None else stored_colors(cloud.rgb, np.uint16).T
        )
    # As plain bytes, or laspy would rewrite the ranges that describe the extra bytes.
    las.header.vlrs[:] = [
        laspy.VLR(one.user_id, one.record_id, one.description, one.record_data_bytes()) for one in las.header.vlrs
    ]
    with laspy.LasWriter(file, las.header, compress, closefd=False, encoding_errors="ignore") as writer:
        writer.write_points(las.points)
        if las.evlrs:
            writer.write_evlrs(VLRList(las.evlrs))
    _place_waveforms(file, las, writer.header.start_of_first_evlr, source.waveforms)


def _set_crs(las: laspy.LasData, crs: Any) -> None:
    for records in (las.header.vlrs, las.evlrs or []):
        records[:] = [one for one in records if one.user_id != "LASF_Projection" and one.record_id != WKT_RECORD]
    if crs:
        las.header.add_crs(parse_crs(crs))


def _place_waveforms(file: BinaryIO, las: laspy.LasData, place: int, trailing: bytes) -> None:
    """Point the header at the waveforms inside the file. The points count their offsets from there."""
    start = 0
    for record in las.evlrs or []:
        if (record.user_id, record.record_id) == _WAVEFORM_RECORD:
            start = place
        place += _EVLR_HEADER + len(record.record_data_bytes())
    if trailing:
        start = file.seek(0, 2)
        file.write(trailing)
    if start:
        file.seek(_WAVEFORM_POINTER)
        file.write(struct.pack("<Q", start))
