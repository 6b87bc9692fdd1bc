"""The JSON files in which jobs and studies keep what is finished, and the keys that say what it depends on."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.io.atomic import atomic_output

FORMAT = 1


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def read_json(path: Path) -> dict[str, Any]:
    """Return what was stored. If it is missing or damaged, the work that it records is done again."""
    with suppress(FileNotFoundError, ValueError):
        found = json.loads(path.read_bytes())
        return found if isinstance(found, dict) and found.get("format") == FORMAT else {}
    return {}


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1))


def write_text(path: Path, text: str) -> None:
    with atomic_output(path) as file:
        file.write(text.encode(errors="replace"))
