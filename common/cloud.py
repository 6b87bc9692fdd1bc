"""A point cloud as it comes from a file."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from common.errors import InputError

MAX_POINTS = 2**31 - 1  # points are numbered in int32


def unit_colors(rgb: Any, name: str = "the colors") -> np.ndarray:
    """Return (N, 3) colors as float32 in [0, 1], given uint8, uint16, or floats in [0, 1]."""
    rgb = np.asarray(rgb)
    if rgb.ndim != 2 or rgb.shape[1] != 3:
        raise InputError(f"{name} have shape {rgb.shape}; pass an (N, 3) array")
    if rgb.dtype in (np.uint8, np.uint16):
        return rgb / np.float32(np.iinfo(rgb.dtype).max)
    if rgb.dtype.kind != "f":
        raise InputError(f"{name} are {rgb.dtype}, whose range is unclear; pass uint8, uint16 or floats in [0, 1]")
    low, high = rgb.min(initial=0), rgb.max(initial=1)
    if not -1e-3 <= low <= high <= 1 + 1e-3:
        raise InputError(f"{name} run from {low:g} to {high:g}; pass finite floats in [0, 1], or uint8")
    return (rgb if (low, high) == (0, 1) else rgb.clip(0, 1)).astype(np.float32, copy=False)


def stored_colors(rgb: np.ndarray, dtype: Any = np.uint8) -> np.ndarray:
    """Round colors in [0, 1] to an unsigned integer type's whole range."""
    scaled = rgb * np.float32(np.iinfo(dtype).max)
    return np.rint(scaled, out=scaled).astype(dtype)


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points in their file's order, with everything else that the file held."""

    xyz: np.ndarray  # (N, 3) float64: float32 steps are 0.25 m at a UTM northing
    rgb: np.ndarray | None = None  # (N, 3) float32 in [0, 1]
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # other per-point fields, by name
    crs: Any = None
    source: Any = field(default=None, repr=False)  # opaque: what the format that read it needs to write it back

    def __post_init__(self) -> None:
        xyz = np.asarray(self.xyz, np.float64)
        if xyz.ndim != 2 or xyz.shape[1] != 3:
            raise InputError(f"the positions have shape {xyz.shape}; pass an (N, 3) array")
        object.__setattr__(self, "xyz", xyz)
        if self.rgb is not None:
            object.__setattr__(self, "rgb", unit_colors(self.rgb))
        for name, values in {"colors": self.rgb, **self.attributes}.items():
            if values is not None and len(values) != len(xyz):
                raise InputError(f"there are {len(xyz):,} points but {len(values):,} {name}; give one for each point")

    def __len__(self) -> int:
        return len(self.xyz)

    def with_rgb(self, rgb: Any) -> Cloud:
        """Return the same cloud with other colors: uint8, uint16, or floats in [0, 1]."""
        return replace(self, rgb=rgb)

    def finite(self) -> Cloud:
        """Return the points that have a position, without the source. Depth cameras mark the others NaN."""
        kept = slice(None) if np.isfinite(self.xyz).all() else np.isfinite(self.xyz).all(1)
        attributes = {name: values[kept] for name, values in self.attributes.items()}
        return Cloud(self.xyz[kept], None if self.rgb is None else self.rgb[kept], attributes, self.crs)
