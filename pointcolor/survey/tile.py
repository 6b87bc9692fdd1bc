"""Color one file: from photos where they cover it, and by the model elsewhere."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from common.ahead import ahead
from common.cloud import Cloud, stored_colors
from common.errors import InputError, naming
from common.io.atomic import nearest_existing, unwritable
from common.io.streams import Stream
from common.process import threads
from common.units import DEGREES
from pointcolor.survey.settings import Settings

if TYPE_CHECKING:  # these import PyTorch, which a tile that photos cover does not need
    from pointcolor.survey.ground import Ground
    from pointcolor.survey.look import Look

Show = Callable[[str, float], None]  # what is being done, and the share of it that is finished
_COLOR = "V6"  # three channels as one item, which NumPy moves faster than a row
_ASSUMED = {"m": "meters", DEGREES: "degrees, with heights in meters"}


@contextmanager
def scratch(near: Path) -> Iterator[IO[bytes]]:
    """Yield a nameless file on the disk that a path is on: the system's own folder for them may be in memory."""
    try:
        with tempfile.TemporaryFile(dir=nearest_existing(near)) as file:
            yield file
    except OSError as error:
        raise unwritable(near, error) from None


PREDICTED = "colors are predicted, not measured"


class Tile:
    """Call `photograph`, then `guess` if there are `gaps`, then `write`, all inside a `with` block."""

    def __init__(self, stream: Stream, output: Path, settings: Settings, show: Show) -> None:
        self.stream, self.output, self.settings, self.show = stream, output, settings, show
        self.placing, self.remarks = settings.placing.of(stream), stream.remarks
        self.rgb, self.covered = np.zeros((stream.count, 3), np.uint16), np.zeros(stream.count, bool)

    def __enter__(self) -> Tile:
        with ExitStack() as stack:
            stack.enter_context(self.stream.held(stack.enter_context(scratch(self.output))))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.__exit__(*error)  # type: ignore[arg-type]

    @property
    def gaps(self) -> int:
        return self.stream.count - int(np.count_nonzero(self.covered))

    def _parts(self) -> Iterator[tuple[slice, Cloud]]:
        first = 0
        for part in ahead(self.stream.parts(not self.settings.recolor)):
            if part.rgb is not None:
                raise InputError(f"{self.stream.name}: it already has colors; add --recolor to replace them")
            yield slice(first, first := first + len(part)), part
            self.show("Reading", first / self.stream.count)

    def photograph(self) -> None:
        if self.settings.photos:
            from common.io.photos import photo_colors

            for rows, part in self._parts():
                rgb, self.covered[rows] = photo_colors(self.settings.photos, part.xyz[:, :2], self.placing.crs)
                self.rgb[rows] = stored_colors(rgb, np.uint16)

    def guess(
        self, look: Callable[[Ground], Look], context: Iterable[Cloud] | None = None, twice: bool = False
    ) -> None:
        """Color the gaps. In a folder, `context` is other files' points; with `twice`, some may be repeats."""
        from pointcolor.survey.ground import CONTEXT, Ground

        file = self._stack.enter_context(scratch(self.output))
        ground = Ground(self.placing, self.settings.backend, file, self.stream.count * (context is None))
        with threads(1):  # the decoder has the other cores
            for rows, part in self._parts():
                with naming(self.stream.name):
                    ground.add(part, np.where(self.covered[rows], CONTEXT, np.arange(rows.start, rows.stop)))
        if not ground.wanted and not self.covered.any():
            raise InputError(f"{self.stream.name}: no point has a finite position; export it again")
        for part in context or ():
            ground.add(part, counted=False)
        if ground.assumed:
            units = _ASSUMED[ground.assumed]
            self.remarks.append(f"No usable CRS is stated, so the units were taken as {units}; --units overrides that.")
        chosen = look(ground)
        with naming(self.stream.name):
            for places, colors, done in chosen.paint(ground, twice):
                self.rgb.view(_COLOR)[places, 0] = stored_colors(colors, np.uint16).view(_COLOR)[:, 0]
                self.show("Coloring", done)

    def write(self) -> None:
        gaps, count = self.gaps, self.stream.count
        note = PREDICTED
        if gaps < count:
            note = f"colors are from aerial photos at {count - gaps} points, and predicted at {gaps}"
        self.show("Writing", 0)
        self.stream.recolor(self.output, self.rgb, note)
