"""PLY clouds. Writing one back changes only the fields that changed; faces pass through as bytes."""

import codecs
import io
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyProperty

from common.cloud import Cloud, stored_colors
from common.errors import InputError
from common.io.fields import COLOR_NAMES, color_fields, compact, decode_colors, named, plain_columns, same
from common.io.request import Request, Source
from common.io.rows import spelled, write_rows

_NOTES = (b"comment", b"obj_info")
_NOTE = b"comment pointcolor: "
_SPLAT = "f_dc_0", "f_dc_1", "f_dc_2"  # a Gaussian splat's color is 0.5 + _HARMONIC * these
_HARMONIC = 0.28209479177387814


@dataclass
class _Source(Source):
    """What a PLY file held."""

    layout: PlyData  # its elements; they hold data only if `rest` is None
    notes: list[bytes] = field(default_factory=list)  # comment lines, in whatever encoding they came
    records: np.ndarray = field(default_factory=lambda: np.empty(0, []))  # the vertices; text is parsed as float64
    lines: list[bytes] | None = None  # the vertices as text
    rest: bytes | None = b""  # the elements after the vertices; None for the rare layouts that plyfile reads whole

    @property
    def extras(self) -> list[str]:
        return [f"{one.count:,} {one.name} rows" for one in self.layout if one.count and one.name != "vertex"]


def with_faces(cloud: Cloud, faces: np.ndarray) -> Cloud:
    """Return a cloud that PLY writes with these (F, 3) triangles."""
    rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    rows["count"], rows["corners"] = 3, faces
    face = PlyElement("face", [PlyListProperty("vertex_indices", "uchar", "int")], len(faces))
    layout = PlyData([PlyElement("vertex", [], len(cloud)), face], False, "<")
    return replace(cloud, source=_Source(layout, rest=rows.tobytes()))


def _cut_short(element: PlyElement) -> InputError:
    return InputError(f"it is cut short: its header promises {element.count:,} {element.name} rows; copy it again")


def _parse(content: bytes) -> _Source:
    content = content.removeprefix(codecs.BOM_UTF8)
    start = re.match(rb"ply[ \t]*(\r\n|\n|\r)", content)
    if not start:
        raise InputError("it does not begin as a PLY file does; export it as PLY")
    end = re.search(rb"[\r\n]end_header[ \t]*(?:" + start[1] + rb"|\r?\n|\Z)", content)
    if not end:
        raise InputError("it is cut short: its header never ends; copy it again")
    lines = [line.strip() for line in content[: end.end()].splitlines()]
    header = b"".join(line + b"\n" for line in lines if line and not line.startswith(_NOTES))
    source = _Source(PlyData._parse_header(io.BytesIO(header)), [line for line in lines if line.startswith(_NOTES)])
    layout, body = source.layout, memoryview(content)[end.end() :]
    if "vertex" not in layout:
        raise InputError("it holds no points; export it again")
    rows = [row for row in bytes(body).splitlines() if row.strip()] if layout.text else []
    needed = 0
    for element in layout:
        needed += element.count * (1 if layout.text else _least_size(element))
        if element.count < 0 or needed > len(rows if layout.text else body):
            raise _cut_short(element)
    if layout.text and needed < len(rows):
        raise InputError(f"it has {len(rows):,} rows, but its header promises {needed:,}; correct the header's count")
    vertex = layout["vertex"]
    if vertex is not layout.elements[0] or any(isinstance(one, PlyListProperty) for one in vertex.properties):
        source.layout = PlyData.read(io.BytesIO(header + (b"\n".join(rows) if layout.text else body)))
        source.records, source.rest = source.layout["vertex"].data, None
    elif layout.text:
        source.lines, source.rest = rows[: vertex.count], b"".join(row + b"\n" for row in rows[vertex.count :])
        if vertex.count:
            source.records = _parse_rows(source.lines, vertex)
    else:
        source.records = np.frombuffer(body, vertex.dtype(layout.byte_order), vertex.count)
        source.rest = bytes(body[source.records.nbytes :])
    return source


def _least_size(element: PlyElement) -> int:
    """Return the fewest bytes that a binary row can take. A face has three corners or more."""
    size = 0
    for one in element.properties:
        values = np.dtype(one.val_dtype).itemsize
        if isinstance(one, PlyListProperty):
            values = np.dtype(one.len_dtype).itemsize + 3 * values * one.name.startswith("vertex_ind")
        size += values
    return size


def _parse_rows(lines: list[bytes], vertex: PlyElement) -> np.ndarray:
    if len(lines[-1].split()) < len(vertex.properties) <= len(lines[0].split()):
        raise _cut_short(vertex)
    # Positions keep every digit that the text gives, even if the header calls them float.
    table = np.loadtxt(lines, [(one.name, np.float64) for one in vertex.properties], comments=None, ndmin=1)
    records = np.empty(
        len(table), [(p.name, "f8" if p.name.lower() in "xyz" else p.dtype()) for p in vertex.properties]
    )
    for one in vertex.properties:
        with np.errstate(invalid="ignore", over="ignore"):
            records[one.name] = table[one.name]
        if records[one.name].dtype.kind != "f" and not np.array_equal(records[one.name], table[one.name]):
            raise InputError(f"{one.name!r} has values that do not fit the header's type; export it again")
    return records


def read(path: Path, colors: bool = True) -> Cloud:
    source = _parse(path.read_bytes())
    records = source.records
    if len(records) == 0:
        return Cloud(np.empty((0, 3)))
    names = records.dtype.names or ()
    axes, channels, splat = named(names, "xyz"), color_fields(names), named(names, _SPLAT)
    if not axes:
        raise InputError("its points have no x, y and z; export it with positions")
    xyz, rgb = np.stack([records[axis] for axis in axes], 1, dtype=np.float64), None
    if colors and (channels or splat):
        rgb = decode_colors([records[name] for name in channels] or [_shown(records[name]) for name in splat], xyz)
    others = (name for name in names if name not in axes + channels + splat)
    attributes = {name: records[name].astype(records[name].dtype.newbyteorder("=")) for name in others}
    return Cloud(xyz, rgb, attributes, source=source)


def _shown(coefficient: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + _HARMONIC * coefficient, 0, 1, dtype=np.float32)


def _fields(cloud: Cloud, source: _Source, dropped: list[str]) -> dict[str, np.ndarray | None]:
    """Return the fields to write, in the source's order. One that is as the source has it is None."""
    old, names = source.records, source.records.dtype.names or ()
    axes, channels, splat = named(names, "xyz") or ("x", "y", "z"), color_fields(names), named(names, _SPLAT)
    unmoved = names and all(same(column, old[axis]) for axis, column in zip(axes, cloud.xyz.T, strict=True))
    new = dict(zip(axes, [None] * 3 if unmoved else compact(cloud.xyz).T, strict=True))
    if cloud.rgb is not None and (channels or not splat):  # viewers expect these names, and 8 bits
        new |= zip(COLOR_NAMES, stored_colors(cloud.rgb).T, strict=True)
    for name, channel in zip(splat, () if cloud.rgb is None else cloud.rgb.T, strict=False):
        new[name] = None if same(channel, _shown(old[name])) else (channel - 0.5) / np.float32(_HARMONIC)
    new |= {name: None for name, values in cloud.attributes.items() if name in names and same(values, old[name])}
    others = {name: values for name, values in cloud.attributes.items() if new.get(name, 0) is not None or name in axes}
    for name, values in plain_columns(others, [*new, *COLOR_NAMES], dropped).items():
        if (storable := _storable(values)) is None:
            dropped.append(f"the field {name!r}")
        else:
            new[name] = storable
    renamed = dict(zip(channels, COLOR_NAMES, strict=False))
    return {name: new[name] for name in (*(renamed.get(name, name) for name in names), *new) if name in new}


def _storable(values: np.ndarray) -> np.ndarray | None:
    """PLY has no 64-bit integers."""
    if values.dtype.str[1:] in ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"):
        return values
    with np.errstate(invalid="ignore"):
        narrowed = (values.astype(kind) for kind in ("i4", "f8"))
        return next((one for one in narrowed if same(one.astype(values.dtype), values)), None)


def write(file: BinaryIO, cloud: Cloud, request: Request) -> None:
    source, text, note = cloud.source, request.text, request.note
    if not (isinstance(source, _Source) and request.faithful):
        source = _Source(PlyData([PlyElement("vertex", [], 0)], text, "<"))
    notes = [line for line in source.notes if not (note and line.startswith(_NOTE))]
    notes += [_NOTE + note.encode()] * bool(note)
    layout, fields = source.layout, _fields(cloud, source, request.dropped)
    properties = [
        layout["vertex"].ply_property(name) if values is None else PlyProperty(name, values.dtype.str[1:])
        for name, values in fields.items()
    ]
    vertex = PlyElement("vertex", properties, len(cloud))
    whole = PlyData([vertex if one.name == "vertex" else one for one in layout], layout.text, layout.byte_order)
    body = io.BytesIO() if source.rest is None or text > layout.text else file
    if body is file:
        _write_header(file, whole, notes)
    if layout.text and source.rest is not None:
        _write_rows(body, fields, source, len(cloud))
    else:
        vertex.data = np.empty(len(cloud), vertex.dtype(layout.byte_order))
        for name, values in fields.items():
            vertex.data[name] = source.records[name] if values is None else values
        if source.rest is not None:
            body.write(vertex.data.data)
    body.write(source.rest or b"")
    if isinstance(body, io.BytesIO) and body is not file:
        if source.rest is not None:
            whole = PlyData.read(io.BytesIO(whole.header.encode() + b"\n" + body.getvalue()))
        whole.text |= text
        _write_header(file, whole, notes)
        for element in whole:
            element._write(file, whole.text, whole.byte_order)


def _write_header(file: BinaryIO, layout: PlyData, notes: list[bytes]) -> None:
    magic, encoding, *elements = layout.header.encode().split(b"\n")
    file.writelines(line + b"\n" for line in (magic, encoding, *notes, *elements))


def _write_rows(file: BinaryIO, fields: dict[str, np.ndarray | None], source: _Source, count: int) -> None:
    """Write text, with the very characters of the fields that did not change."""
    names = source.records.dtype.names or ()

    def columns(rows: slice) -> list[list[bytes]]:
        words = b" ".join((source.lines or [])[rows]).split()
        return [
            words[names.index(name) :: len(names)]
            if values is None
            else spelled(values[rows].astype(np.float64) if name.lower() in "xyz" else values[rows])
            for name, values in fields.items()
        ]

    write_rows(file, count, columns)
