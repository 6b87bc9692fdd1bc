"""Find positions and colors among a file's per-point fields."""

from collections.abc import Iterable, Sequence

import numpy as np

from common.errors import InputError

COLOR_NAMES = ("red", "green", "blue")
_SPELLINGS = (COLOR_NAMES, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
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
    if stored.dtype.kind == "f":
        stored = np.where(np.isfinite(xyz).all(1, keepdims=True), stored, 0)
    low, high = stored.min(), stored.max()
    for full, least, slack in _FLOAT_RANGES if stored.dtype.kind == "f" else _INTEGER_RANGES:
        if -slack <= low and least <= high <= full + slack:
            return (stored / full).clip(0, 1).astype(np.float32)
    raise InputError(f"its colors run from {low:g} to {high:g}; export them as 0 to 255, or as floats from 0 to 1")
