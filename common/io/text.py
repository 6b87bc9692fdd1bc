"""XYZ, PTS, CSV and TXT clouds. Writing one back keeps the very characters of all but its colors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from common.cloud import Cloud, stored_colors
from common.io.columns import axes_in, bare, meanings
from common.io.dialect import Dialect, Table, columns_of, decoded, not_a_number, parse
from common.io.fields import COLOR_NAMES, color_fields, decode_colors, named, plain_columns, same
from common.io.request import Request, Source
from common.io.rows import spelled, write_rows

_FORMULA = tuple("=+-@\t\r")  # a spreadsheet runs a cell that begins with one of these


@dataclass
class _Source(Source):
    """What a text file held."""

    table: Table
    suffix: str
    columns: list[np.ndarray]
    names: list[str]
    axes: list[int]
    channels: list[int]

    @property
    def attributes(self) -> dict[str, np.ndarray]:
        """A separator at the end of each line makes a column with no name and no values."""
        found: dict[str, np.ndarray] = {}
        for at, (name, values) in enumerate(zip(self.names, self.columns, strict=True)):
            if at not in self.axes + self.channels and not (at + 1 == len(self.names) and self.trailing):
                found[name if name and name not in found else f"column_{at + 1}"] = _narrowed(values)
        return found

    @property
    def trailing(self) -> bool:
        last = self.columns[-1]
        return (
            last.dtype.kind == "f"
            and not self.table.names[-1:] > [""]
            and not self.table.dialect.cells(self.table.lines[0])[-1]
            and bool(np.isnan(last).all())
        )


def _narrowed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.strings.decode(values, errors="backslashreplace")
    whole = values.dtype.kind == "f" and (np.abs(values) <= 2**53).all() and np.array_equal(values, values.round())
    return values.astype(np.int64 if whole else values.dtype)


def read(path: Path, colors: bool = True) -> Cloud:
    table, suffix = parse(path.read_bytes()), path.suffix.lower()
    columns, axes = columns_of(table), axes_in(table.names) or [0, 1, 2]
    source = _Source(table, suffix, columns, table.names, axes, [])

    def numbers(places: list[int]) -> list[np.ndarray]:
        for at in places:
            if columns[at].dtype.kind == "S":
                raise not_a_number(table, columns[at])
        return [columns[at].astype(np.float64, copy=False) for at in places]

    xyz = np.stack(numbers(axes), 1)
    if not table.names:
        first = table.dialect.cells(table.lines[0])
        numbers([at for at, cell in enumerate(first) if cell[:1].isdigit() and cell.replace(b".", b"").isdigit()])
        filled = columns[: len(columns) - source.trailing]
        source.names = meanings(filled, intensity_first=suffix == ".pts") + [""] * source.trailing
    words = list(map(bare, source.names))
    source.channels = [words.index(word) for word in color_fields(words)]
    rgb = decode_colors(numbers(source.channels), xyz) if colors and source.channels else None
    return Cloud(xyz, rgb, source.attributes, source=source)


def _channels(rgb: np.ndarray, top: float = 255) -> list[np.ndarray]:
    """Return colors in the range that the file had. Whole numbers up to 1 would read as floats."""
    stored = stored_colors(rgb, np.uint16 if top > 1024 else np.uint8)
    return list((rgb if 0 < top <= 1.05 or stored.max(initial=0) == 1 else stored).T)


def _cells(values: np.ndarray, dialect: Dialect) -> list[bytes]:
    if values.dtype.kind in "US":
        return [_quoted(one if isinstance(one, str) else decoded(one), dialect) for one in values.tolist()]
    cells = spelled(values)
    if dialect.comma and values.dtype.kind == "f":
        return [(b'"%s"' if dialect.separator == b"," else b"%s") % cell.replace(b".", b",") for cell in cells]
    return cells


def _quoted(text: str, dialect: Dialect) -> bytes:
    text = "'" * (text.startswith(_FORMULA) and dialect.separator is not None) + " ".join(text.splitlines())
    return (text if text.replace("_", "a").isalnum() else '"{}"'.format(text.replace('"', '""'))).encode(
        errors="replace"
    )


def write(file: BinaryIO, cloud: Cloud, request: Request) -> None:
    source = cloud.source
    if isinstance(source, _Source) and request.faithful and source.suffix == request.suffix and cloud.rgb is not None:
        now, before = [*cloud.xyz.T, *cloud.attributes.values()], source.attributes
        old = [*(source.columns[at] for at in source.axes), *before.values()]
        if list(before) == list(cloud.attributes) and all(map(same, now, old, strict=True)):
            _recolor(file, source, cloud.rgb, request)
            return
    dialect = Dialect(b"," if request.suffix == ".csv" else None)
    columns = dict(zip("xyz", cloud.xyz.T, strict=True))
    colors = {} if cloud.rgb is None else dict(zip(COLOR_NAMES, _channels(cloud.rgb), strict=True))
    if request.suffix == ".pts":  # its columns are fixed, and have no names
        kept = [name for name in named(list(cloud.attributes), ["intensity"]) if np.ndim(cloud.attributes[name]) == 1]
        request.dropped += [f"the field {name!r}" for name in cloud.attributes if name not in kept]
        columns |= plain_columns({name: cloud.attributes[name] for name in kept}, [], request.dropped) | colors
        file.write(b"%d\n" % len(cloud))
    else:
        columns |= colors | plain_columns(cloud.attributes, [*columns, *COLOR_NAMES], request.dropped, "biufSU")
        if dialect.separator or cloud.attributes:
            file.write(b"# " * (not dialect.separator) + _header(list(columns), dialect) + b"\n")
    arrays = list(columns.values())
    write_rows(file, len(cloud), lambda rows: [_cells(one[rows], dialect) for one in arrays], dialect.separator or b" ")


def _header(names: Sequence[str], dialect: Dialect) -> bytes:
    return (dialect.separator or b" ").join(_quoted(name, dialect) for name in names)


def _recolor(file: BinaryIO, source: _Source, rgb: np.ndarray, request: Request) -> None:
    table, dialect, separator = source.table, source.table.dialect, source.table.dialect.separator or b" "
    old = [source.columns[at] for at in source.channels if source.columns[at].dtype.kind != "S"]
    channels = _channels(rgb, max((np.fmax.reduce(values, initial=0) for values in old), default=255))
    heading, width = list(table.heading), len(source.columns) - source.trailing
    # PTS has its colors right after the intensity. Elsewhere new ones go last.
    place = min(width, 4) if request.suffix == ".pts" and not table.names and width != 6 else width
    if table.counted:
        heading[-1] = b"%d" % len(rgb)
        request.dropped += ["the division into scans"] * (table.counted > 1)
    if not source.channels and table.header is not None:
        heading[table.header] = (
            heading[table.header].rstrip(separator + b" ") + separator + _header(COLOR_NAMES, dialect)
        )
    elif not source.channels and width > 3 and request.suffix != ".pts":  # or the colors could not be found again
        names = _header([*source.names[:width], *COLOR_NAMES], dialect)
        heading.insert(len(heading) - bool(table.counted), b"# " * (separator == b" ") + names)
    file.writelines(line + b"\n" for line in heading)

    def columns(rows: slice) -> Sequence[Sequence[bytes]]:
        cells: list[Sequence[bytes]] = [*zip(*map(dialect.split, table.lines[rows]), strict=True)]
        del cells[width:]
        new = [_cells(channel[rows], dialect) for channel in channels]
        if not source.channels:
            return [*cells[:place], *new, *cells[place:]]
        for at, channel in zip(source.channels, new, strict=True):
            cells[at] = channel
        return cells[:width] + [[b""] * len(new[0])] * source.trailing

    write_rows(file, len(rgb), columns, separator)
