"""Gather files' points, in meters, for a model to read."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np

from common import lidar
from common.cloud import Cloud, stored_colors
from common.errors import InputError, naming
from common.io.streams import Stream, open_stream
from common.ops.backends import use_backend
from common.spool import BLOCK, CONTEXT, Spool
from common.units import Frame, assumed_units, frame
from pointcolor.survey.settings import Placing

_FARTHEST = 1e12
_SPARSEST, _FEW_BLOCKS = 50, 300  # points a block; and blocks that are soon colored, however bare
_SAMPLED_FILES, _SAMPLED_POINTS = 12, 20_000_000


class Ground:
    """Points in one CRS, and a tally of their intensities. `whole` is their number, if they are a survey alone."""

    def __init__(self, placing: Placing, backend: str, scratch: IO[bytes] | None = None, whole: int = 0) -> None:
        self.placing, self.spool, self.tally = placing, Spool(scratch), lidar.tally({})
        self._backend, self._whole = backend, whole
        self.assumed, self.wanted = "", 0  # the units, if nothing states them; the points that are not mere context
        self._frame: Frame | None = None
        self._share = 0.0 if whole else 1.0  # of its true size; 0 until the first part decides it

    def add(self, part: Cloud, rows: Any = CONTEXT, colored: bool = False, counted: bool = True) -> None:
        """Take the points that have a position, and if `colored` their colors. Each of `rows` may be CONTEXT."""
        rows = np.broadcast_to(rows, len(part))
        if not -_FARTHEST < part.xyz.min(initial=0) <= part.xyz.max(initial=0) < _FARTHEST:
            part, rows = part.finite(), rows[np.isfinite(part.xyz).all(1)]
            if np.abs(part.xyz).max(initial=0) >= _FARTHEST:
                raise InputError(f"a coordinate is over {_FARTHEST:g}, which no survey has; export it again")
        if not len(part):
            return
        if self._frame is None:
            self.assumed = "" if any(self.placing) else assumed_units(part.xyz)
            self._frame = frame(part.xyz, *self.placing)
        xyz = self._frame(part.xyz)
        share = self._share = self._share or _shrinking(xyz, self._whole)
        if share < 1:
            xyz = xyz * [share, share, share**0.5]
        rgb = stored_colors(part.rgb) if colored and part.rgb is not None else None
        with use_backend(self._backend):
            self.spool.add(xyz, part.attributes, rows, rgb)
        self.wanted += int(np.count_nonzero(rows != CONTEXT))
        if counted:
            self.tally += lidar.tally(part.attributes)

    @property
    def scale(self) -> float:
        return lidar.intensity_scale(self.tally)

    def add_example(self, part: Cloud) -> None:
        """Take true colors to learn from. Pure black is what a photo's edge leaves, and noise shows no surface."""
        known = np.zeros(len(part), bool) if part.rgb is None else part.rgb @ np.ones(3, np.float32) > 0
        known &= ~lidar.is_noise(part.attributes.get("classification", np.uint8(0)))
        self.add(part, np.where(known, 0, CONTEXT), colored=True)


def _shrinking(xyz: np.ndarray, whole: int) -> float:
    """Return what to scale a thinned sample of a survey by, given some of its points.

    At full size a model would see lone points, and take minutes over the empty ground between them.
    """
    columns, side = (xyz[:, axis] - xyz[0, axis] for axis in (0, 1)), BLOCK
    east, north = (np.floor(column / BLOCK).astype(np.int64) for column in columns)
    while len(np.unique(east << 32 ^ north & 0xFFFFFFFF)) > max(whole / _SPARSEST, _FEW_BLOCKS * (side == BLOCK), 1):
        east, north, side = east >> 1, north >> 1, side * 2
    return 1 if side == BLOCK else BLOCK / side / 2


def examples(
    like: Sequence[Cloud | Path],
    backend: str,
    scratch: Callable[[], IO[bytes]],
    beside: Stream | None = None,
    given: Placing = Placing(),  # noqa: B008
) -> list[Ground]:
    """Read a sample of colored clouds. Those in the CRS of `beside`, or in none, are placed as it is."""
    streams = [Stream(one, "an example") if isinstance(one, Cloud) else open_stream(one) for one in like]
    grounds, points = list[Ground](), 0
    for stream in filter(lambda one: one.holds_colors, _shuffled(streams)):
        if _enough(len(grounds), points + stream.count):
            break
        ground = Ground(
            given.of(beside) if beside and stream.crs in (None, beside.crs) else Placing(stream.crs), backend, scratch()
        )
        for part in stream.parts(colors=True):
            with naming(stream.name):
                ground.add_example(part)
        if ground.wanted:  # a folder may hold uncolored tiles too
            grounds, points = [*grounds, ground], points + stream.count
    if not grounds:
        raise InputError(f"{streams[0].name}: it has no colors to learn from; give colored tiles as examples")
    return grounds


def sampled[Own: Stream](streams: Sequence[Own]) -> list[Own]:
    """Return as many files as can be read in a few seconds, and at least one, in their own order."""
    shuffled = _shuffled(streams)
    totals = enumerate(accumulate(stream.count for stream in shuffled))
    chosen = {stream for stream, (files, points) in zip(shuffled, totals, strict=True) if not _enough(files, points)}
    return [stream for stream in streams if stream in chosen]


def _shuffled[Own: Stream](streams: Sequence[Own]) -> list[Own]:
    return [streams[index] for index in np.random.default_rng(0).permutation(len(streams))]


def _enough(files: int, points: int) -> bool:
    """Tell whether to stop at so many files, if one more would make so many points."""
    return files >= _SAMPLED_FILES or (files > 0 and points > _SAMPLED_POINTS)
