"""Work out what a table's columns are: from a header's names, or with none from the values."""

import re
from collections.abc import Sequence

import numpy as np

from common.errors import InputError
from common.io.fields import COLOR_NAMES

_AXES = {
    "x": ("x", "easting", "east", "longitude", "lon"),
    "y": ("y", "northing", "north", "latitude", "lat"),
    "z": ("z", "elevation", "height", "altitude", "alt"),
}
_NORMALS = "nx", "ny", "nz"
_MANY = 20  # rows, below which chance explains any pattern
_REMEDY = "name the columns, as in a header row of x y z intensity red green blue"


def bare(name: str) -> str:
    """Return a header's name without its unit or letter case."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", name).lower()


def axes_in(names: Sequence[str]) -> list[int]:
    """Return the places of x, y and z among a header's names; nothing unless it has all three."""
    words = list(map(bare, names))
    found = [next((words.index(word) for word in spellings if word in words), -1) for spellings in _AXES.values()]
    return found if min(found) >= 0 else []


def meanings(columns: Sequence[np.ndarray], colored: bool = True, intensity_first: bool = False) -> list[str]:
    """Name columns that begin with x, y and z. Refuse to guess between two readings."""
    names = [*"xyz", *(f"column_{index + 1}" for index in range(3, len(columns)))]
    if len(columns) == 3:
        return names
    placed = np.isfinite(columns[0])
    first = columns[0][placed]
    if len(first) > 2 and first[0] in (0, 1) and (np.diff(first) == 1).all() and not _line(columns[1:3]):
        raise InputError(f"its first column counts the rows, so it may not be x; {_REMEDY}")
    numeric = [column.dtype.kind in "iuf" for column in columns]
    triples = {
        at: np.stack([one[placed] for one in columns[at : at + 3]])
        for at in range(3, len(columns) - 2)
        if all(numeric[at : at + 3])
    }
    if normals := [at for at, values in triples.items() if _are_normals(values)]:
        names[normals[0] : normals[0] + 3] = _NORMALS
    free = [at for at in triples if colored and not (normals and abs(at - normals[0]) < 3) and _are_colors(triples[at])]
    if intensity_first and len(columns) in (4, 7):
        names[3], free = "intensity", [at for at in triples if at == 4]
    if len(free) > 1:  # an opaque alpha, or a label, has little in common with the channels beside it
        tops = {at: triples[at].max(1) for at in free}
        alike = [at for at in free if np.ptp(triples[at], axis=1).all() and tops[at].min() > tops[at].max() / 4]
        free = alike if len(alike) == 1 and placed.sum() >= _MANY else free
    if len(free) > 1:
        raise InputError(f"its colors may begin at column {' or '.join(str(at + 1) for at in free)}; {_REMEDY}")
    for at in free:
        if _are_returns(triples[at]):
            raise InputError(f"columns {at + 1} to {at + 3} may be colors, or intensity and returns; {_REMEDY}")
        names[at : at + 3] = COLOR_NAMES
    return names


def _line(columns: Sequence[np.ndarray]) -> bool:
    return all(column.dtype.kind in "iuf" and not np.diff(column, 2).any() for column in columns)


def _are_normals(values: np.ndarray) -> bool:
    """Pure red, green and blue are unit vectors too."""
    values = values[:, :: values.shape[1] // 20_000 + 1]
    lengths = np.hypot.reduce(values, dtype=np.float64)
    given = lengths[lengths > 0]
    return bool(len(given) and (np.abs(given - 1) < 0.02).mean() > 0.95 and not np.isin(values, (0, 1)).all())


def _are_colors(values: np.ndarray) -> bool:
    if not values.size or not values.min() >= 0:
        return False
    tops, whole = values.max(1), (values == values.round()).all(1)
    if tops.max() <= 1:
        return True
    return bool(
        (whole.all() or not whole.any())
        and (tops.max() <= 255 or (255 < tops.min() <= tops.max() < 2**16 and whole.all()))
    )


def _are_returns(values: np.ndarray) -> bool:
    return bool(values.shape[1] >= _MANY and values[0].max() > 31 and 1 <= values[1].min() <= values[1:].max() <= 31)
