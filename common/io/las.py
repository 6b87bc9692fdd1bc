"""LAS and LAZ clouds. Writing one back changes only the fields that changed."""

import copy
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from common.cloud import Cloud, stored_colors
from common.errors import InputError, one_line
from common.io.fields import COLOR_NAMES, decode_colors, plain_columns, same
from common.io.las_crs import WKT_RECORD, read_crs
from common.io.request import Request, Source
from common.units import parse_crs

_WITH_RGB = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats
_WAVEFORM_POINTER = 227  # its place in the header
_WAVEFORM_RECORD = "LASF_Spec", 65535
_NOTE_RECORD = "pointcolor", 1
_VLR_HEADER, _EVLR_HEADER, _NAME_BYTES = 54, 60, 32
_HEADER = struct.Struct("<4s20xBB74xI139xI")  # signature, version, and the counts of VLRs and EVLRs
_MOST_POINTS_A_BYTE = 2000  # LAZ packs copies of one point less tightly than this
_STEPS = 2**30  # across a new file's longest side: int32 holds twice as many


@dataclass
class _Source(Source):
    """What a LAS file held."""

    las: laspy.LasData
    crs: Any
    waveforms: bytes

    @property
    def extras(self) -> list[str]:
        records = [*self.las.header.vlrs, *(self.las.header.evlrs or [])]
        waves = self.waveforms or any((one.user_id, one.record_id) == _WAVEFORM_RECORD for one in records)
        return ["the waveforms"] * bool(waves) + ["the header's records"] * bool(records)


def _check_header(path: Path) -> None:
    """laspy would read any version, and go on making empty records for as long as the header says."""
    header = np.fromfile(path, np.uint8, _HEADER.size).tobytes().ljust(_HEADER.size, b"\0")
    signature, major, minor, vlrs, evlrs = _HEADER.unpack(header)
    if signature == b"LASF" and (major > 1 or minor > 4):
        raise InputError(f"its version is {major}.{minor}; export it as LAS 1.4 or earlier")
    if not major or (vlrs + evlrs * (minor == 4)) * _VLR_HEADER > path.stat().st_size:
        raise ValueError("its header does not fit its size")


def _room(path: Path, header: laspy.LasHeader) -> int:
    """Return the most points that the file can hold."""
    size = path.stat().st_size - header.offset_to_point_data
    if not header.are_points_compressed:
        return size // header.point_format.size
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data))
    return min(sum(points for points, _ in chunks), size * _MOST_POINTS_A_BYTE)


@contextmanager
def reading(path: Path) -> Iterator[laspy.LasReader]:
    """Open a file, and turn whatever a damaged one trips into one line."""
    try:
        _check_header(path)
        with laspy.open(path) as reader:
            header = reader.header
            if header.point_count and header.point_count > _room(path, header):
                raise InputError(f"it is cut short: its header promises {header.point_count:,} points; copy it again")
            yield reader
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: it is damaged, cut short or not LAS ({one_line(error)}); copy it again") from None


def _colors(las: laspy.LasData, xyz: np.ndarray) -> np.ndarray | None:
    """Files that have room for colors but none hold zeros."""
    channels = [las.points.array[name] for name in COLOR_NAMES if name in las.point_format.standard_dimension_names]
    return decode_colors(channels, xyz) if any(channel.any() for channel in channels) else None


def trailing_waveforms(path: Path, header: laspy.LasHeader) -> bytes:
    """LAS 1.3 keeps waveforms after the points, where laspy does not look."""
    start = header.version.minor == 3 and header.start_of_waveform_data_packet_record
    return np.fromfile(path, np.uint8, offset=start).tobytes() if start else b""


def read(path: Path, colors: bool = True) -> Cloud:
    with reading(path) as reader:
        las = reader.read()
        xyz, crs = las.xyz, read_crs(las.header)
        others = (name for name in las.point_format.dimension_names if name not in ("X", "Y", "Z", *COLOR_NAMES))
        attributes = {name: np.asarray(las[name]) for name in others}
        source = _Source(las, crs, trailing_waveforms(path, las.header))
        return Cloud(xyz, _colors(las, xyz) if colors else None, attributes, crs, source)


def writable(source: laspy.LasHeader, colored: bool) -> laspy.LasHeader:
    """Return the same header in a version and point format that can be written, and can hold colors if asked."""
    header = copy.deepcopy(source)
    if header.version.minor < 2:
        header.version = laspy.header.Version(1, 2)
    for records in (header.vlrs, header.evlrs or []):  # these describe bytes that are about to change
        records[:] = [record for record in records if record.user_id not in ("copc", "laszip encoded")]
    if colored and header.point_format.id in _WITH_RGB:
        wider, records = laspy.PointFormat(_WITH_RGB[header.point_format.id]), list(header.vlrs)
        if taken := set(COLOR_NAMES) & set(header.point_format.extra_dimension_names):
            raise InputError(f"the extra bytes {', '.join(sorted(taken))} are named like LAS's colors; rename them")
        wider.dimensions.extend(header.point_format.extra_dimensions)
        header.point_format = wider
        header.vlrs[:] = records  # laspy has just rewritten the one that describes the extra bytes
    return header


def copied(records: np.ndarray, header: laspy.LasHeader) -> laspy.PackedPointRecord:
    """Return a copy of raw records in a header's point format, which may have more fields."""
    points = laspy.PackedPointRecord.zeros(len(records), header.point_format)
    old, new = (array.view(np.uint8).reshape(len(records), array.itemsize) for array in (records, points.array))
    added = new.shape[1] - old.shape[1]
    split = header.point_format.dtype().fields["red"][1] if added else 0  # the new fields lie together, from there
    new[:, :split], new[:, split + added :] = old[:, :split], old[:, split:]  # field by field is several times slower
    return points


def _place(las: laspy.LasData, xyz: np.ndarray) -> None:
    """Store positions on the finest decimal step that spans them."""
    if len(xyz):
        axes = np.ascontiguousarray(xyz.T)  # NumPy is slow along rows of three
        step = 10 ** np.ceil(np.log10(np.maximum(np.ptp(axes, axis=1), 1) / _STEPS))
        las.header.scales = las.points.scales = step
        las.header.offsets = las.points.offsets = np.floor(axes.min(1))
        las.X, las.Y, las.Z = np.rint((axes - las.header.offsets[:, None]) / step[:, None])


def _set(las: laspy.LasData, name: str, values: np.ndarray) -> None:
    """Store a field. If LAS's own of that name cannot hold it, such as a float intensity, it becomes extra bytes."""
    if name in las.point_format.dimension_names:
        before = np.array(las[name])
        if same(values, before):
            return
        with suppress(laspy.LaspyException, ValueError, TypeError, OverflowError), np.errstate(invalid="ignore"):
            las[name] = values.astype(before.dtype)
            if same(values, np.asarray(las[name])):
                return
            las[name] = before
    while name[-_NAME_BYTES:] in las.point_format.dimension_names:
        name += "_"
    las.add_extra_dim(laspy.ExtraBytesParams(name[-_NAME_BYTES:], values.dtype))
    las[name[-_NAME_BYTES:]] = values


def write(file: BinaryIO, cloud: Cloud, request: Request) -> None:
    source, count, cloud = cloud.source, len(cloud), cloud.finite()
    if lost := count - len(cloud):
        request.dropped.append(f"{lost:,} point{'s' * (lost > 1)} with no position")
    if isinstance(source, _Source) and request.faithful and not lost:
        header = writable(source.las.header, cloud.rgb is not None)
        las = laspy.LasData(header, copied(source.las.points.array, header))
        if not np.array_equal(las.xyz, cloud.xyz):
            _place(las, cloud.xyz)
    else:
        header = laspy.LasHeader(version="1.4", point_format=6 if cloud.rgb is None else 7)
        header.generating_software = "pointcolor"
        las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(cloud), header.point_format))
        las.return_number = las.number_of_returns = np.ones(len(cloud), np.uint8)
        source = _Source(las, None, b"")
        _place(las, cloud.xyz)
    held = {name: las[name] for name in cloud.attributes if name in las.point_format.dimension_names}
    kept = [name for name, values in held.items() if same(np.asarray(cloud.attributes[name]), np.asarray(values))]
    others = {name: values for name, values in cloud.attributes.items() if name not in kept}
    for name, values in plain_columns(others, [*"xyz", *COLOR_NAMES], request.dropped).items():
        _set(las, name, values)
    if cloud.crs is not source.crs:
        _set_crs(las, cloud.crs)
    if "red" in las.point_format.standard_dimension_names:
        las.red, las.green, las.blue = (
            np.zeros((3, len(cloud))) if cloud.rgb is None else stored_colors(cloud.rgb, np.uint16).T
        )
    write_parts(file, las.header, [las.points], source.waveforms, request.suffix == ".laz", request.note)


def write_parts(
    file: BinaryIO,
    header: laspy.LasHeader,
    parts: Iterable[laspy.PackedPointRecord],
    waveforms: bytes,
    compress: bool,
    note: str,
) -> None:
    """Write a `writable` header, its points, and all that follows them. A note replaces any earlier one."""
    kept = (one for one in header.vlrs if not (note and (one.user_id, one.record_id) == _NOTE_RECORD))
    # As plain bytes, or laspy would rewrite the ranges that describe the extra bytes.
    header.vlrs[:] = [laspy.VLR(one.user_id, one.record_id, one.description, one.record_data_bytes()) for one in kept]
    if note:
        header.vlrs.append(laspy.VLR(*_NOTE_RECORD, "Where the colors came from", note.encode()))
    try:
        with laspy.LasWriter(file, header, compress, closefd=False, encoding_errors="ignore") as writer:
            for points in parts:
                writer.write_points(points)
            if header.evlrs:
                writer.write_evlrs(VLRList(header.evlrs))
    except lazrs.LazrsError as error:  # it hides the file's own error
        raise OSError(f"the disk may be full: {error}") from None
    _place_waveforms(file, header, writer.header.start_of_first_evlr, waveforms)


def _set_crs(las: laspy.LasData, crs: Any) -> None:
    for records in (las.header.vlrs, las.evlrs or []):
        records[:] = [one for one in records if one.user_id != "LASF_Projection" and one.record_id != WKT_RECORD]
    if crs:
        las.header.add_crs(parse_crs(crs))


def _place_waveforms(file: BinaryIO, header: laspy.LasHeader, place: int, trailing: bytes) -> None:
    """Point the header at the waveforms inside the file. The points count their offsets from there."""
    start = 0
    for record in header.evlrs or []:
        if (record.user_id, record.record_id) == _WAVEFORM_RECORD:
            start = place
        place += _EVLR_HEADER + len(record.record_data_bytes())
    if trailing:
        start = file.seek(0, 2)
        file.write(trailing)
    if start:
        file.seek(_WAVEFORM_POINTER)
        file.write(struct.pack("<Q", start))
