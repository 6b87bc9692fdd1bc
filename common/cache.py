"""Where compiled kernels and prepared data are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    """Return `POINTCOLOR_CACHE`, or else the platform's cache folder. It is safe to delete."""
    return Path(os.environ.get("POINTCOLOR_CACHE") or user_cache_path("pointcolor"))
