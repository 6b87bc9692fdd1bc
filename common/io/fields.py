"""Find positions and colors among a file's per-point fields, and fit other fields to what a format can hold."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from common.errors import InputError

COLOR_NAMES = ("red", "green", "blue")
_SPELLINGS = (COLOR_NAMES, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("rf", "gf", "bf"))
# White, the least that the largest value can then be, and how far a filter may have overshot.
_INTEGER_RANGES = (255, 0, 0), (65535, 256, 0)
_FLOAT_RANGES = (1, 0, 0.05), (255, 4, 12), (65535, 1024, 0)


def named(names: Sequence[str], wanted: Iterable[str]) -> tuple[str, ...]:
    """Return the wanted fields as the file spells them, in any letter case; or nothing if one is missing."""
    spelled = {name.lower(): name for name in names} | {name: name for name in names}
    found = tuple(spelled.get(name, "") for name in wanted)
    return found if all(found) else ()


def color_fields(names: Sequence[str]) -> tuple[str, ...]:
    return next(filter(None, (named(names, spelling) for spelling in _SPELLINGS)), ())


def decode_colors(channels: Sequence[np.ndarray], xyz: np.ndarray) -> np.ndarray:
    """Return (N, 3) float32 in [0, 1]. Wider types than uint8 often hold 8-bit values, so the largest decides."""
    stored = np.stack(channels, 1)
    if stored.dtype == np.uint8:
        return stored / np.float32(255)
    low, high = stored.min(), stored.max()
    if not np.isfinite([low, high]).all():  # a point with no position need have no color
        stored = np.where(np.isfinite(xyz).all(1, keepdims=True) | np.isfinite(stored), stored, 0)
        low, high = stored.min(), stored.max()
    floats = stored.dtype.kind == "f" and not (1 < high < 256 and low >= 0 and np.array_equal(stored, stored.round()))
    for full, least, slack in _FLOAT_RANGES if floats else _INTEGER_RANGES:
        if -slack <= low and least <= high <= full + slack:
            unit = np.divide(stored, full, out=stored if stored.dtype == np.float32 else None, dtype=np.float32)
            return unit if 0 <= low <= high <= full else unit.clip(0, 1)
    raise InputError(f"its colors run from {low:g} to {high:g}; export them as 0 to 255, or as floats from 0 to 1")


def same(new: np.ndarray, old: np.ndarray) -> bool:
    if old.dtype == object:
        return len(new) == len(old) and all(map(np.array_equal, new, old, strict=True))
    return np.array_equal(new, old) or (new.dtype.kind == old.dtype.kind == "f" and np.array_equal(new, old, True))


def compact(xyz: np.ndarray) -> np.ndarray:
    """Return positions as float32 if that loses nothing."""
    with np.errstate(over="ignore"):
        single = xyz.astype(np.float32)
    return single if same(xyz, single) else xyz


def plain_columns(
    attributes: Mapping[str, np.ndarray], taken: Iterable[str], dropped: list[str], kinds: str = "biuf"
) -> dict[str, np.ndarray]:
    """Return attributes as columns of these dtype kinds, with one-word names that are not taken in any letter case.

    A vector becomes name_0, name_1 and so on. What cannot be held is added to `dropped`.
    """
    used, columns = {name.lower() for name in taken}, {}
    for name, given in attributes.items():
        values = np.asarray(given)
        if values.dtype.kind not in kinds:
            dropped.append(f"the field {name!r}")
            continue
        values = values.astype(
            {"?": "u1", "e": "f4"}.get(values.dtype.char, values.dtype.newbyteorder("=")), copy=False
        )
        word = re.sub(r"[^!#-+\--:<-{}~]+", "_", name) or "field"  # ASCII but spaces, quotes and separators
        for index, column in enumerate(values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).T):
            free = word if values.ndim == 1 else f"{word}_{index}"
            while free.lower() in used:
                free += "_"
            used.add(free.lower())
            columns[free] = column
    return columns
