"""Write points as lines of text."""

from collections.abc import Callable, Sequence
from typing import BinaryIO

import numpy as np

_PART = 1 << 16  # lines at a time
_SMALL = np.array([b"%d" % value for value in range(256)], object)


def spelled(values: np.ndarray) -> list[bytes]:
    """Return the shortest text that reads back as each number."""
    if values.dtype == np.uint8:
        return _SMALL[values].tolist()
    if values.dtype.kind == "f" and (np.abs(values) < 1e7).all() and np.array_equal(values, values.round()):
        values = values.astype(np.int32)
    if values.dtype == np.float32:
        return values.astype("S").tolist()
    return " ".join(map(repr, values.tolist())).encode().split()


def write_rows(
    file: BinaryIO, count: int, columns: Callable[[slice], Sequence[Sequence[bytes]]], separator: bytes = b" "
) -> None:
    """Write `count` lines, given a function that returns the columns of some of them."""
    for first in range(0, count, _PART):
        file.write(b"\n".join(map(separator.join, zip(*columns(slice(first, first + _PART)), strict=True))) + b"\n")
