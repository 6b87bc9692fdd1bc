"""Put color on a point cloud. Names load on first use, so that importing this is instant."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from common.cloud import Cloud
    from common.errors import InputError
    from common.io.formats import read, write
    from pointcolor.colorizer import Colorizer
    from pointcolor.upsampler import Upsampler

__all__ = ["Cloud", "Colorizer", "InputError", "Upsampler", "read", "write"]
_HOMES = {
    "Cloud": "common.cloud",
    "Colorizer": "pointcolor.colorizer",
    "InputError": "common.errors",
    "Upsampler": "pointcolor.upsampler",
    "read": "common.io.formats",
    "write": "common.io.formats",
}


def _check_common() -> None:
    spec = find_spec("common")
    found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if found and Path(found).resolve().parent != Path(__file__).resolve().parents[1] / "common":
        raise ImportError(f"{found} hides pointcolor's own `common` package; rename it, or run Python with -P")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pointcolor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


_check_common()
