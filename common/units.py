"""Put a survey's coordinates into meters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from common.errors import InputError, one_line

LENGTHS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
DEGREES = "deg"
Frame = Callable[[np.ndarray], np.ndarray]  # (N, 3) positions to meters east, north and up


def parse_crs(crs: Any) -> Any:
    """Return a `pyproj.CRS` for whatever names one, or None for nothing."""
    if not crs:
        return None
    import pyproj  # only surveys need it

    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"the CRS is not understood ({one_line(error, 80)}); give one such as EPSG:26915") from None


def parse_units(units: str) -> tuple[float | None, float]:
    """Return the horizontal and vertical unit in meters, for `H` or `H,V`. Degrees give None."""
    names = [name.strip() for name in units.lower().split(",")]
    across, up = names[0], "m" if names == [DEGREES] else names[-1]
    if len(names) > 2 or across not in (*LENGTHS, DEGREES) or up not in LENGTHS:
        raise InputError(f"the units are {units!r}; give H or H,V, each one of {', '.join(LENGTHS)}; H may be deg")
    return LENGTHS.get(across), LENGTHS[up]


def assumed_units(xyz: np.ndarray) -> str:
    """Return the units of finite positions that come with no CRS: meters, unless they are plainly degrees."""
    some = xyz[:: max(1, len(xyz) // 10_000)]
    spans = np.ptp(some, axis=0)
    on_globe = (np.abs(some[:, :2]) <= (180, 90)).all()
    return DEGREES if on_globe and 0 < spans[:2].max() < min(0.5, spans[2] / 20) else "m"


def frame(xyz: np.ndarray, crs: Any, units: str = "") -> Frame:
    """Return the conversion for ground near these finite positions. `units` overrides the CRS.

    Heights are in the horizontal unit unless the CRS gives their own; with degrees, in meters.
    """
    if units or not crs:
        across, up = parse_units(units or assumed_units(xyz))
        return _scaling(across, up) if across else _projecting(xyz, lambda x, y: (x, y), up)
    crs = parse_crs(crs)
    if crs.is_geocentric:
        raise InputError("its coordinates are geocentric, so z is not up; reproject it")
    unit, _, *others = (axis.unit_conversion_factor for axis in crs.axis_info * (1 + crs.is_vertical))
    up = others[0] if others else 1 if crs.is_geographic else unit
    if crs.is_geographic:
        return _projecting(xyz, lambda x, y: (x * math.degrees(unit), y * math.degrees(unit)), up)
    method = getattr(crs.to_2d().coordinate_operation, "method_name", "")
    if method.startswith(("Mercator", "Popular Visualisation")):  # its unit is true only at the equator
        from pyproj import Transformer

        return _projecting(xyz, Transformer.from_crs(crs.to_2d(), crs.geodetic_crs, always_xy=True).transform, up)
    return _scaling(unit, up)


def in_meters(xyz: np.ndarray, crs: Any, units: str = "") -> np.ndarray:
    return frame(xyz, crs, units)(xyz)


def _scaling(across: float, up: float) -> Frame:
    return lambda xyz: xyz if across == up == 1 else xyz * [across, across, up]


def _projecting(near: np.ndarray, degrees: Callable[..., tuple[np.ndarray, np.ndarray]], up: float) -> Frame:
    """Project about the nearest whole degrees, which a survey's tiles will mostly agree on."""
    from pyproj import Proj

    longitude, latitude = degrees(*near[np.argpartition(near[:, 1], len(near) // 2)[len(near) // 2], :2])
    project = Proj(proj="sterea", lon_0=np.rint(longitude % 360), lat_0=np.rint(latitude).clip(-90, 90), ellps="WGS84")

    def convert(xyz: np.ndarray) -> np.ndarray:
        longitudes, latitudes = degrees(xyz[:, 0], xyz[:, 1])
        if np.abs(latitudes).max(initial=0) > 90:
            raise InputError("its CRS is in degrees, but its coordinates are not; give its true CRS or units")
        return np.column_stack([*project(longitudes, latitudes), xyz[:, 2] * up])

    return convert
