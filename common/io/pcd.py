"""PCL's PCD clouds. Writing one back keeps its encoding, rows, viewpoint and other fields.

pypcd4 would scramble a compressed field of several values, and print colors that are packed in floats as zero.
"""

import io
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import lzf
import numpy as np

from common.cloud import Cloud, stored_colors
from common.errors import InputError
from common.io.fields import color_fields, compact, decode_colors, named, plain_columns, same
from common.io.request import Request, Source
from common.io.rows import spelled, write_rows

_AT_ORIGIN = "0 0 0 1 0 0 0"
_PADDING = "_"
_MOST_COMPRESSION = 90  # that LZF can reach
_OPAQUE = 0xFF000000


@dataclass
class _Source(Source):
    """What a PCD file held."""

    fields: dict[str, np.ndarray]  # packed colors are uint32, whatever the file calls them
    types: dict[str, tuple[str, int]]  # each field's TYPE and SIZE
    height: int = 1
    viewpoint: str = _AT_ORIGIN
    encoding: str = "binary"

    @property
    def extras(self) -> list[str]:
        return ["the image rows"] * (self.height > 1) + ["the viewpoint"] * (self.viewpoint != _AT_ORIGIN)


def _packed(names: list[str]) -> str:
    return next((found[0] for name in ("rgb", "rgba") if (found := named(names, [name]))), "")


def _parse(content: bytes) -> _Source:
    end = re.search(rb"(?im)^[ \t]*DATA[ \t]+(ascii|binary|binary_compressed)[ \t]*(?:\r?\n|\Z)", content)
    if not end:
        raise InputError("it has no DATA line, so it is cut short or not PCD; export it again")
    lines = [line.split() for line in content[: end.start()].decode("utf-8-sig", "replace").splitlines()]
    header, body = {words[0].upper(): words[1:] for words in lines if words}, memoryview(content)[end.end() :]
    names, encoding = header.get("FIELDS") or header["COLUMNS"], end[1].decode().lower()
    widths, (height,) = list(map(int, header.get("COUNT", ["1"] * len(names)))), map(int, header.get("HEIGHT", ["1"]))
    count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * height
    kinds = [np.dtype(f"<{kind.lower()}{size}") for kind, size in zip(header["TYPE"], header["SIZE"], strict=True)]
    listed = [one for one in zip(names, kinds, widths, strict=True) if one[0] != _PADDING or encoding == "binary"]
    least = sum(width * (2 if encoding == "ascii" else kind.itemsize) for _, kind, width in listed)
    if not 0 <= count * least <= (len(body) + 1) * (_MOST_COMPRESSION if encoding == "binary_compressed" else 1):
        raise InputError(f"it is cut short: its header promises {count:,} points; copy it again")
    layout = np.dtype([(f"f{at}", kind, (width,) * (width != 1)) for at, (_, kind, width) in enumerate(listed)])
    columns = _DECODERS[encoding](body, layout, count) if count else [np.empty(0)] * len(listed)
    fields = {name: column for (name, *_), column in zip(listed, columns, strict=True) if name != _PADDING}
    viewpoint = " ".join(f"{float(word):.17g}" for word in header.get("VIEWPOINT", _AT_ORIGIN.split()))
    if count and (packed := _packed(names)):
        fields[packed] = _bits(fields[packed])
    types = {name: (kind.kind.upper(), kind.itemsize) for name, kind, _ in listed}
    return _Source(fields, types, height if height > 0 and count % height == 0 else 1, viewpoint, encoding)


def _bits(packed: np.ndarray) -> np.ndarray:
    """Under the type F, text holds the float with a color's bits; or, from PCL 1.8 on, those bits as an integer."""
    if packed.dtype == np.float64:
        whole = np.array_equal(packed, packed.round()) and 0 <= packed.min() <= packed.max() < 2**32
        # A float with a color's bits is tiny. The old files whose floats are large print them to six digits.
        rounded = whole and packed.max() < 2**24 and packed.min() >= 1e6 and not (packed % 10).any()
        packed = packed.astype(np.uint32 if whole and not rounded else np.float32)
    if packed.ndim != 1 or packed.itemsize != 4:
        raise InputError("its rgb field is not four bytes a point; export it with PCL's packed colors")
    return packed.view(np.uint32)


def _from_text(body: memoryview, layout: np.dtype, count: int) -> list[np.ndarray]:
    """Floats keep every digit that the text gives."""
    wide = [
        (name, "f8" if layout[name].base.kind == "f" else layout[name].base, layout[name].shape) for name in _of(layout)
    ]
    records = np.loadtxt(io.BytesIO(body), wide, ndmin=1)
    if len(records) != count:
        raise InputError(f"it has {len(records):,} rows, but its header promises {count:,}; copy it again")
    return [records[name] for name in _of(layout)]


def _from_records(body: memoryview, layout: np.dtype, count: int) -> list[np.ndarray]:
    records = np.frombuffer(body, layout, count)
    return [records[name] for name in _of(layout)]


def _from_compressed(body: memoryview, layout: np.dtype, count: int) -> list[np.ndarray]:
    """Each field's values lie together."""
    stored, size = struct.unpack_from("<II", body)
    plain = lzf.decompress(bytes(body[8 : 8 + stored]), size) if size == count * layout.itemsize else None
    if plain is None or len(plain) != size:
        raise ValueError("the compressed points do not match the header")
    starts = np.cumsum([0, *(layout[name].itemsize * count for name in _of(layout))])
    return [np.frombuffer(plain, layout[name], count, start) for name, start in zip(_of(layout), starts, strict=False)]


def _of(layout: np.dtype) -> tuple[str, ...]:
    return layout.names or ()


_DECODERS = {"ascii": _from_text, "binary": _from_records, "binary_compressed": _from_compressed}


def read(path: Path, colors: bool = True) -> Cloud:
    source = _parse(path.read_bytes())
    fields, names = source.fields, list(source.fields)
    axes, packed = named(names, "xyz"), _packed(names)
    if not axes:
        raise InputError("its points have no x, y and z; export it with positions")
    xyz, rgb = np.stack([fields[axis] for axis in axes], 1, dtype=np.float64), None
    channels = (packed,) if packed else color_fields(names)
    if colors and channels and len(xyz):
        parts = [(fields[packed] >> shift).astype(np.uint8) for shift in (16, 8, 0)] if packed else None
        rgb = decode_colors(parts or [fields[name] for name in channels], xyz)
    return Cloud(xyz, rgb, {name: fields[name].copy() for name in names if name not in axes + channels}, source=source)


def write(file: BinaryIO, cloud: Cloud, request: Request) -> None:
    source = cloud.source if isinstance(cloud.source, _Source) and request.faithful else _Source({}, {})
    old, encoding = source.fields, "ascii" if request.text else source.encoding
    axes, packed = named(list(old), "xyz") or ("x", "y", "z"), _packed(list(old)) or "rgb"
    kept = {name: values for name, values in cloud.attributes.items() if name in old and same(values, old[name])}
    unmoved = old and all(same(column, old[axis]) for axis, column in zip(axes, cloud.xyz.T, strict=True))
    new = {axis: old[axis] for axis in axes} if unmoved else dict(zip(axes, compact(cloud.xyz).T, strict=True))
    if cloud.rgb is not None:
        red, green, blue = stored_colors(cloud.rgb).astype(np.uint32).T
        alpha = old[packed] & _OPAQUE if packed in old else 0
        new[packed] = red << 16 | green << 8 | blue | alpha
    others = {name: values for name, values in cloud.attributes.items() if name not in kept}
    new |= kept | plain_columns(others, [*new, *kept, "rgb", "rgba", _PADDING], request.dropped)
    fields = {name: new[name] for name in (*old, *new) if name in new}
    kinds = {name: (values.dtype.kind.upper(), values.itemsize) for name, values in fields.items()}
    kinds |= {name: source.types[name] for name in fields if name in kept or fields[name] is old.get(name)}
    if packed in fields:
        kinds[packed] = ("U", 4) if encoding == "ascii" else source.types.get(packed, ("F", 4))
    widths = [int(np.prod(values.shape[1:])) for values in fields.values()]
    header: dict[str, list[Any]] = {
        "# .PCD v0.7": ["-", f"pointcolor: {request.note}" if request.note else "Point Cloud Data file format"],
        "VERSION": ["0.7"],
        "FIELDS": list(fields),
        "SIZE": [size for _, size in kinds.values()],
        "TYPE": [kind for kind, _ in kinds.values()],
        "COUNT": widths,
        "WIDTH": [len(cloud) // source.height],
        "HEIGHT": [source.height],
        "VIEWPOINT": [source.viewpoint],
        "POINTS": [len(cloud)],
        "DATA": [encoding],
    }
    file.write("".join(f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()).encode())
    if encoding == "ascii":
        columns = [
            column.astype(np.float64) if name in axes else column  # a reader may take every digit
            for (name, values), width in zip(fields.items(), widths, strict=True)
            for column in values.reshape(-1, width).T
        ]
        write_rows(file, len(cloud), lambda rows: [spelled(column[rows]) for column in columns])
    elif encoding == "binary":
        layout = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
        file.write(np.rec.fromarrays(list(fields.values()), layout).data)
    else:
        plain = b"".join(values.tobytes() for values in fields.values())
        stored = lzf.compress(plain, len(plain) + len(plain) // 16 + 64)
        file.write(struct.pack("<II", len(stored), len(plain)) + stored)
