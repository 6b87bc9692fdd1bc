"""Put a survey's coordinates into meters."""

import math
from typing import Any

import numpy as np

from common.errors import InputError, one_line

LENGTHS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}


def parse_crs(crs: Any) -> Any:
    """Return a `pyproj.CRS` for whatever names one, or None for nothing."""
    if not crs:
        return None
    import pyproj  # only surveys need it

    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"the CRS is not understood ({one_line(error, 80)}); give one such as EPSG:26915") from None


def parse_units(units: str) -> tuple[float, float]:
    """Return the horizontal and vertical unit in meters, for `H` or `H,V`."""
    names = [name.strip() for name in units.lower().split(",")]
    if len(names) > 2 or not set(names) <= set(LENGTHS):
        raise InputError(f"the units are {units!r}; give H or H,V, each one of {', '.join(LENGTHS)}")
    return LENGTHS[names[0]], LENGTHS[names[-1]]


def in_meters(xyz: np.ndarray, crs: Any, units: str = "") -> np.ndarray:
    """Return finite positions as meters east, north and up. `units` overrides the CRS; with neither, they are meters.

    Heights are in the horizontal unit unless the CRS gives their own; with degrees, in meters.
    """
    if units or not crs:
        across, up = parse_units(units or "m")
        return xyz * [across, across, up]
    crs = parse_crs(crs)
    if crs.is_geocentric:
        raise InputError("its coordinates are geocentric, so z is not up; reproject it")
    across, *others = (axis.unit_conversion_factor for axis in crs.axis_info)
    if not crs.is_geographic:
        return xyz * [across, across, others[-1] if others else across]
    from pyproj import Proj

    longitude, latitude = xyz[:, :2].T * math.degrees(across)
    if np.abs(latitude).max() > 90:
        raise InputError("its CRS is in degrees, but its coordinates are not; give its true CRS or units")
    middle = np.argpartition(latitude, len(xyz) // 2)[len(xyz) // 2]
    east, north = Proj(proj="sterea", lon_0=longitude[middle], lat_0=latitude[middle], ellps="WGS84")(
        longitude, latitude
    )
    return np.column_stack([east, north, xyz[:, 2] * (others[1] if len(others) > 1 else 1)])
