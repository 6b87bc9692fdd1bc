"""Context from the files round a tile. Each file's rim is read once, and kept until its neighbors are done."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from common import lidar
from common.box import Box
from common.cloud import Cloud
from common.errors import InputError
from common.io.atomic import atomic_output
from common.io.formats import stamp
from common.io.streams import LasStream
from common.units import frame
from pointcolor.records import digest
from pointcolor.survey.settings import Placing

_SAME_GROUND = 0.5  # files that share more of their ground are two surveys of it, not neighbors
_STEP = 1e-4  # in any unit, a short way


def reach(tile: LasStream, placing: Placing, meters: float) -> Box:
    """Return a tile's box, grown by at least so many meters."""
    probes = tile.corners.mean(0) + np.eye(3) * _STEP * [1, 1, 0]
    east, north, middle = frame(tile.corners, *placing.of(tile))(probes)[:, :2]
    return tile.box.grown(meters * _STEP / max(min(np.hypot(*(end - middle)) for end in (east, north)), 1e-12))


class Neighbors:
    def __init__(
        self, tiles: Mapping[str, LasStream], reaches: Mapping[str, Box], placing: Placing, folder: Path
    ) -> None:
        self._tiles, self._reaches, self._folder = tiles, reaches, folder
        names, boxes = list(tiles), Box(*np.array([tile.box for tile in tiles.values()]).reshape(-1, 4).T)
        self.of: dict[str, list[str]] = {}
        self._users: dict[str, list[str]] = {name: [] for name in names}
        for name, tile in tiles.items():
            near = (names[index] for index in np.flatnonzero(reaches[name].meets(boxes)))
            self.of[name] = [
                other
                for other in near
                if other != name
                and tile.box.shared(tiles[other].box).area <= _SAME_GROUND * min(tile.box.area, tiles[other].box.area)
                and placing.of(tile) == placing.of(tiles[other])
            ]
            for other in self.of[name]:
                self._users[other].append(name)

    def overlap(self, name: str) -> bool:
        """Tell whether a point may be in two of the files that a tile is read with."""
        boxes = [self._tiles[one].box for one in (name, *self.of[name])]
        return any(box.shared(other).area for index, box in enumerate(boxes) for other in boxes[:index])

    def context(self, name: str) -> Iterator[Cloud]:
        for other in self.of[name]:
            with suppress(InputError):  # a bad file is reported when its own turn comes
                rim = self._rim(other)
                near = self._reaches[name].holds(rim["xyz"])
                yield Cloud(rim["xyz"][near], None, {key: rim[key][near] for key in lidar.ATTRIBUTES})

    def release(self, name: str, finished: Callable[[str], bool]) -> None:
        """Delete the rims round a tile that no other tile still needs."""
        for other in self.of[name]:
            if all(map(finished, self._users[other])):
                self._path(other).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        wanted = [self._reaches[user] for user in self._users[name]]
        return self._folder / f"{digest(name, stamp(self._tiles[name].path), wanted)}.npz"

    def _rim(self, name: str) -> dict[str, np.ndarray]:
        with suppress(FileNotFoundError), np.load(self._path(name)) as kept:
            return dict(kept)
        parts = []
        for part in self._tiles[name].parts(colors=False):
            near = np.logical_or.reduce([self._reaches[user].holds(part.xyz) for user in self._users[name]])
            parts.append({key: values[near] for key, values in {"xyz": part.xyz, **part.attributes}.items()})
        rim = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        with suppress(InputError), atomic_output(self._path(name)) as file:  # a full disk only costs time here
            np.savez(file, allow_pickle=False, **rim)
        return rim
