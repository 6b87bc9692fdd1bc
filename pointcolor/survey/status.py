"""A folder job's status file. People read it, and so do the job's processes, to resume and to share the work."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from common.io.formats import stamp
from pointcolor.records import read_json, write_json

NAME = "pointcolor-status.json"


class Status:
    """`keys` holds, for each tile, a digest of all that its colors depend on."""

    def __init__(
        self, folder: Path, lock: Path, keys: Mapping[str, str], sizes: Mapping[str, int], began: float
    ) -> None:
        self.path, self._lock, self._keys, self._sizes, self._began = folder / NAME, FileLock(lock), keys, sizes, began
        self.tiles: dict[str, dict[str, Any]] = {}  # what came of each that needs no more work
        self.refresh()
        self._before, self._since = set(self.tiles), time.time()

    def refresh(self) -> None:
        """A failure holds only for the run that met it, and a success only while its output is there."""
        for name, entry in read_json(self.path).get("tiles", {}).items():
            if name not in self.tiles and entry["key"] == self._keys.get(name):
                there = stamp(self.path.parent / name)[0] == entry.get("bytes")
                if there or ("error" in entry and entry["time"] >= self._began):
                    self.tiles[name] = entry

    @property
    def failed(self) -> dict[str, str]:
        return {name: entry["error"] for name, entry in sorted(self.tiles.items()) if "error" in entry}

    @property
    def seconds_left(self) -> float | None:
        left = sum(size for name, size in self._sizes.items() if name not in self.tiles)
        done = sum(self._sizes[name] for name in self.tiles.keys() - self._before - self.failed.keys())
        return round(left / done * (time.time() - self._since)) if done else None if left else 0

    def record(self, name: str | None = None, **facts: Any) -> None:
        """Write the file, with what came of one more tile."""
        with self._lock:
            self.refresh()
            if name is not None:
                self.tiles[name] = {"key": self._keys[name], "time": time.time(), **facts}
            counts = {"total": len(self._keys), "done": len(self.tiles) - len(self.failed)}
            write_json(
                self.path, {**counts, "seconds_left": self.seconds_left, "failed": self.failed, "tiles": self.tiles}
            )
