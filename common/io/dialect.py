"""Split a text cloud into its heading and its columns, as people, spreadsheets and scanners save it."""

import codecs
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from common.errors import InputError
from common.io.columns import axes_in

_PROBES = 200  # lines
_PART = 1 << 16
_COMMENTS = b"#", b"//", b"%"
_COMMENT = re.compile(rb"\s*(?:#(?![A-Z/0]+[!?]|N/A)|//|%)")  # a spreadsheet's #DIV/0! is a damaged point
_PADDING = b" \t,;|\x1a"
_NUMBER = re.compile(rb"[-+]?(?:[\d.,]*\d[.,]?(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GROUPED = re.compile(rb"-?[1-9]\d{0,2}[.,]\d{3}")
_SWAP = bytes.maketrans(b",.", b".,")


class Dialect(NamedTuple):
    separator: bytes | None = None  # None for any run of white space
    comma: bool = False  # is the decimal mark

    def split(self, line: bytes) -> list[bytes]:
        """Return a line's cells as they are written."""
        if b'"' not in line:
            return line.split(self.separator)
        if not self.separator:
            return re.findall(rb'(?:"[^"]*"|\S)+', line)
        return re.findall(rb'((?:"[^"]*"|[^%s])*)[%s]' % (self.separator, self.separator), line + self.separator)

    def cells(self, line: bytes) -> list[bytes]:
        return [_unquoted(cell) for cell in self.split(line)]


def _unquoted(cell: bytes) -> bytes:
    cell = cell.strip()
    return cell[1:-1].replace(b'""', b'"') if len(cell) > 1 and cell[0] == cell[-1] == ord('"') else cell


def decoded(cell: bytes) -> str:
    return cell.decode(errors="backslashreplace")


@dataclass
class Table:
    """A text file, less its blank lines."""

    content: bytes
    dialect: Dialect
    heading: list[bytes]  # the lines above the points
    header: int | None  # which of them names the columns
    names: list[str]
    lines: list[bytes]  # one for each point
    counted: int  # lines that only give a count of points, as PTS has before each scan

    def where(self, line: bytes) -> str:
        return f"line {self.content.splitlines().index(line) + 1:,}"


def _numbers(cells: list[bytes]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in cells]


def _separator(line: bytes) -> bytes | None:
    """Return the first that gives three numbers. A comma is last, because it may be a decimal mark."""
    for separator in (b";", b"|", b"\t", None, b","):
        cells = Dialect(separator).cells(line)
        marks = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        if len(marks) >= 3 and not (separator is None and any(cell.endswith(b",") for cell in cells)):
            return separator
    return b""


def parse(content: bytes) -> Table:
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\0" in content[:4096]:
        raise InputError("it is UTF-16 or not text; save it as UTF-8")
    lines = [line for line in content.splitlines() if line.strip(_PADDING)]
    early = [line for line in lines[:_PROBES] if not _COMMENT.match(line)]
    typical = next((line for line in reversed(early) if _separator(line) != b""), None)
    if typical is None:
        raise InputError(
            "it has no line of three numbers; give x, y and z on each, between spaces, commas or semicolons"
        )
    dialect = Dialect(_separator(typical))
    first = next(at for at, line in enumerate(lines) if line is typical or _is_point(line, typical, dialect))
    table = Table(content, dialect, lines[:first], None, [], lines[first:], 0)
    if any(content.find(mark[:1], content.index(lines[first])) >= 0 for mark in _COMMENTS):
        table.lines = [line for line in table.lines if not _COMMENT.match(line)]
    _check_counts(table)
    _find_header(table, dialect.cells(typical))
    table.dialect = dialect._replace(comma=_decimal_comma(table))
    return table


def _is_point(line: bytes, typical: bytes, dialect: Dialect) -> bool:
    """A damaged first point must not pass for a title."""
    cells, usual = dialect.cells(line), _numbers(dialect.cells(typical))
    numeric = _numbers(cells)
    if _COMMENT.match(line):
        return False
    return numeric == usual or (
        sum(numeric) >= 2 and 2 * sum(numeric) > sum(map(bool, cells)) and (numeric[0] or len(cells) == len(usual))
    )


def _check_counts(table: Table) -> None:
    counts = [line for line in table.heading[-1:] if line.strip(_PADDING).isdigit()]
    if counts and int(counts[0].strip(_PADDING)) < len(table.lines):
        counts += [line for line in table.lines if line.strip().isdigit()]
        table.lines = [line for line in table.lines if not line.strip().isdigit()]
    promised, table.counted = sum(int(line.strip(_PADDING)) for line in counts), len(counts)
    if counts and promised != len(table.lines):
        raise InputError(
            f"it has {len(table.lines):,} points, but {table.where(counts[0])} promises {promised:,}; "
            "copy it again, or delete that line"
        )


def _find_header(table: Table, typical: list[bytes]) -> None:
    def names_in(line: bytes) -> list[str]:
        line = line.lstrip(b"#/% ")
        options = (dialect.cells(line) for dialect in (table.dialect, Dialect(b","), Dialect(b";"), Dialect()))
        found = [[decoded(cell) for cell in cells] for cells in options]
        return next(filter(axes_in, found), found[0])

    filled = len(typical) - (not typical[-1])  # some programs end each line with a separator
    for at, line in reversed(list(enumerate(table.heading))):
        names = names_in(line)
        if axes_in(names) and len(names) in (filled, len(typical)):
            table.header, table.names = at, names + [""] * (len(typical) - len(names))
            return
    for line in table.heading[-2:]:
        names = names_in(line)
        if axes_in(names) and not _COMMENT.match(line) and (table.dialect.separator or min(axes_in(names)) == 0):
            raise InputError(
                f"{table.where(line)} names {len(names)} columns, but the points have {len(typical)}; "
                "correct it, and with decimal commas separate the columns by semicolons"
            )
        if table.dialect.separator and len(names) == len(typical) and all(names):
            raise InputError(f"the header on {table.where(line)} has no x, y and z; give those names to the positions")


def _decimal_comma(table: Table) -> bool:
    some = table.lines[:_PROBES] + table.lines[:: len(table.lines) // _PROBES + 1]
    rows = [(line, table.dialect.cells(line)) for line in some]
    axes = axes_in(table.names) or range(3)
    places = [(line, cells[at]) for line, cells in rows for at in axes if at < len(cells)]
    for mark in (b",", b".")[: 1 + (table.dialect.separator == b";")]:
        marked = [(line, cell) for line, cell in places if mark in cell]
        whole = any(len(cell) == 3 and cell.isdigit() for _, cell in places)
        if marked and whole and all(_GROUPED.fullmatch(cell) for _, cell in marked):
            raise InputError(
                f"{decoded(marked[0][1])!r} on {table.where(marked[0][0])} may have decimals or thousands; "
                "save it without thousands separators, or with more decimals"
            )
    numbers = b" ".join(cell for _, cells in rows for cell in cells if _NUMBER.fullmatch(cell))
    return numbers.count(b",") > numbers.count(b".")


def columns_of(table: Table) -> list[np.ndarray]:
    """Return each column: as float64 if it is all numbers or blanks, and else as bytes."""
    dialect, lines = table.dialect, table.lines
    separator = dialect.separator.decode() if dialect.separator else None
    if not (dialect.comma and separator == ","):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # the slow way names the cause
            plain = (line.translate(_SWAP) for line in lines) if dialect.comma else lines
            values = np.loadtxt(plain, delimiter=separator, comments=None, quotechar='"', ndmin=2)
            if len(values) == len(lines) and not (np.abs(values[:, 3:]) > 2**53).any():
                return list(values.T)
    width, parts = len(table.names or dialect.split(lines[0])), []
    for first in range(0, len(lines), _PART):
        rows = list(map(dialect.cells, lines[first : first + _PART]))
        for line, row in zip(lines[first:], rows, strict=False):
            if len(row) != width:
                raise InputError(
                    f"{table.where(line)} has {len(row)} values where {table.where(lines[0])} has {width}; "
                    "give every point the same columns, and no other lines"
                )
        parts.append([np.array(column, "S") for column in zip(*rows, strict=True)])
    return [_typed(np.concatenate(column), dialect) for column in zip(*parts, strict=True)]


def _typed(cells: np.ndarray, dialect: Dialect) -> np.ndarray:
    plain = np.where(cells == b"", b"nan", np.strings.translate(cells, cast(str, _SWAP)) if dialect.comma else cells)
    for kind in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            return plain.astype(kind)
    return cells


def not_a_number(table: Table, cells: np.ndarray) -> InputError:
    """Return the error for a column that must be numbers."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _typed(cells[low:middle], table.dialect).dtype.kind == "S" else (middle, high)
    mark = "comma" if table.dialect.comma else "point"
    return InputError(
        f"{decoded(cells[low])[:40]!r} on {table.where(table.lines[low])} is not a number; "
        f"write it with a decimal {mark} like the others, and no unit or thousands separator"
    )
