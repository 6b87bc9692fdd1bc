"""PLY clouds. Writing one back changes only the fields that changed; faces pass through as bytes."""

import codecs
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError, PlyProperty

from common.cloud import Cloud, stored_colors
from common.errors import InputError, one_line
from common.io.fields import COLOR_NAMES, color_fields, decode_colors, named

_NOTES = (b"comment", b"obj_info")
_NOTE = b"comment pointcolor: "
_TEXT_ROWS = 1 << 16  # rewritten at a time


@dataclass
class _Source:
    """What a PLY file held."""

    layout: PlyData  # its elements; they hold data only if `rest` is None
    notes: list[bytes] = field(default_factory=list)  # comment lines, in whatever encoding they came
    records: np.ndarray = field(default_factory=lambda: np.empty(0, []))  # the vertices; text is parsed as float64
    lines: list[bytes] | None = None  # the vertices as text
    rest: bytes | None = b""  # the elements after the vertices; None for the rare layouts that plyfile reads whole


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
    try:
        source = _parse(path.read_bytes())
        records = source.records
        if len(records) == 0:
            return Cloud(np.empty((0, 3)))
        names = records.dtype.names or ()
        axes, channels = named(names, "xyz"), color_fields(names)
        if not axes:
            raise InputError("its points have no x, y and z; export it with positions")
        xyz = np.stack([records[axis] for axis in axes], 1, dtype=np.float64)
        rgb = decode_colors([records[name] for name in channels], xyz) if channels and colors else None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (PlyParseError, ValueError, OverflowError) as error:
        reason = one_line(error).split("; use `usecols`")[0]
        raise InputError(f"{path}: it is damaged or cut short ({reason}); export it again") from None
    others = (name for name in names if name not in axes + channels)
    attributes = {name: records[name].astype(records[name].dtype.newbyteorder("=")) for name in others}
    return Cloud(xyz, rgb, attributes, source=source)


def _fields(cloud: Cloud, source: _Source) -> dict[str, np.ndarray | None]:
    """Return the fields to write, in the source's order. One that is as the source has it is None."""
    names = source.records.dtype.names or ()
    axes, channels = named(names, "xyz") or ("x", "y", "z"), color_fields(names)
    new = dict(zip(axes, cloud.xyz.T, strict=True))
    if cloud.rgb is not None:  # viewers expect these names, and 8 bits
        new |= zip(COLOR_NAMES, stored_colors(cloud.rgb).T, strict=True)
    new |= cloud.attributes
    renamed = dict(zip(channels, COLOR_NAMES, strict=False))
    fields: dict[str, np.ndarray | None] = {}
    for name in dict.fromkeys([*(renamed.get(name, name) for name in names), *new]):
        if name in names and name in new and name not in COLOR_NAMES and _same(new[name], source.records[name]):
            fields[name] = None
        elif name in axes:
            fields[name] = new[name].astype(np.float32) if _same(cloud.xyz, cloud.xyz.astype(np.float32)) else new[name]
        elif name in new:
            fields[name] = _storable(name, new[name])
    return fields


def _same(new: np.ndarray, old: np.ndarray) -> bool:
    if old.dtype == object:
        return len(new) == len(old) and all(map(np.array_equal, new, old))
    return np.array_equal(new, old) or np.array_equal(new, old, equal_nan=True)


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    """PLY has no booleans, half floats or 64-bit integers."""
    values = np.asarray(values)
    if values.ndim == 1 and values.dtype.kind in "biuf" and re.fullmatch(r"[!-~]+", name):
        if values.dtype.str[1:] in ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"):
            return values
        for dtype in {"b": ["u1"], "f": ["f4"]}.get(values.dtype.kind, ["i4", "f8"]):
            if _same(values.astype(dtype).astype(values.dtype), values):
                return values.astype(dtype)
    raise InputError(f"PLY cannot hold the attribute {name!r}; give it one number a point and a plain one-word name")


def write(file: BinaryIO, cloud: Cloud, text: bool = False, note: str = "") -> None:
    source = cloud.source
    if not isinstance(source, _Source) or len(source.records) != len(cloud):  # faces would point at other points
        source = _Source(PlyData([PlyElement("vertex", [], 0)], text, "<"))
    notes = [line for line in source.notes if not (note and line.startswith(_NOTE))]
    notes += [_NOTE + note.encode()] * bool(note)
    layout, fields = source.layout, _fields(cloud, source)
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
    names, small = source.records.dtype.names or (), np.array([b"%d" % value for value in range(256)], object)
    for first in range(0, count, _TEXT_ROWS):
        part = slice(first, first + _TEXT_ROWS)
        words, columns = b" ".join((source.lines or [])[part]).split(), []
        for name, values in fields.items():
            if values is None:
                columns.append(words[names.index(name) :: len(names)])
            else:
                columns.append((small[values[part]] if values.dtype == np.uint8 else values[part].astype("S")).tolist())
        file.write(b"\n".join(map(b" ".join, zip(*columns, strict=True))) + b"\n")
