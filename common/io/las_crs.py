"""The coordinate reference system that a LAS header states, in any of the ways that real files state it."""

from contextlib import suppress
from typing import Any

from laspy import LasHeader
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

WKT_RECORD = 2112
_MODEL, _GEOGRAPHIC, _PROJECTED, _LINEAR_UNIT, _VERTICAL_UNIT = 1024, 2048, 3072, 3076, 4099  # GeoTIFF keys
_PROJECTED_MODEL = 1
_LOCAL = 'ENGCRS["unknown",EDATUM["unknown"],CS[Cartesian,2],AXIS["x",east],AXIS["y",north],LENGTHUNIT["metre",1]]'
_HEIGHT = 'VERTCRS["unknown",VDATUM["unknown"],CS[vertical,1],AXIS["height",up],LENGTHUNIT["metre",1]]'


def _first(*descriptions: Any) -> CRS | None:
    for description in descriptions:
        with suppress(CRSError):
            return CRS.from_user_input(description)
    return None


def _in_unit(crs: CRS, unit: Any) -> CRS:
    if abs(crs.axis_info[0].unit_conversion_factor / unit.conv_factor - 1) < 1e-9:
        return crs
    changed = crs.to_json_dict()
    changed.pop("id", None)
    for axis in changed["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return CRS.from_json_dict(changed)


def read_crs(header: LasHeader) -> CRS | None:
    """Prefer WKT; then GeoTIFF keys, whose units override their EPSG code's; then the WKT that libLAS adds."""
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = {key.id: key.value_offset for record in records for key in getattr(record, "geo_keys", [])}
    units = {int(unit.code): unit for unit in get_units_map("EPSG", "linear").values()} if keys else {}

    def texts(owner: str) -> list[str]:
        found = (one for one in records if (one.user_id, one.record_id) == (owner, WKT_RECORD))
        return [one.record_data_bytes().rstrip(b"\0").decode(errors="replace") for one in found]

    crs = _first(*texts("LASF_Projection"))
    if crs is None:
        code = keys.get(_PROJECTED) or (None if keys.get(_MODEL) == _PROJECTED_MODEL else keys.get(_GEOGRAPHIC))
        unit = units.get(keys.get(_LINEAR_UNIT, 0))
        crs = _first(*[code] * bool(code), *texts("liblas"), *[_LOCAL] * bool(unit))
        if crs and unit and not (crs.is_geographic or crs.is_compound or crs.is_bound):
            crs = _in_unit(crs, unit)
    if crs and len(crs.axis_info) == 2 and (unit := units.get(keys.get(_VERTICAL_UNIT, 0))):
        parts = [crs.to_json_dict(), _in_unit(CRS(_HEIGHT), unit).to_json_dict()]
        crs = _first({"type": "CompoundCRS", "name": crs.name, "components": parts}, crs)
    return crs
