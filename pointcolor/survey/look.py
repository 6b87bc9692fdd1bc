"""What is worked out once for a whole job, so that its tiles form one scene."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common import lidar
from common.errors import InputError
from common.io.streams import LasStream, Stream
from pointcolor.colorizer import Colorizer
from pointcolor.survey.ground import Ground, examples, sampled
from pointcolor.survey.settings import Settings
from pointcolor.survey.tile import Show, scratch

_OTHER_SCANNER = 12  # a tile whose intensities are this many times larger or smaller is on a scale of its own


class Look(NamedTuple):
    colorizer: Colorizer
    scale: float  # of intensity

    def paint(self, ground: Ground, twice: bool) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        own = ground.scale
        scale = self.scale if own / _OTHER_SCANNER < self.scale < own * _OTHER_SCANNER else own
        return self.colorizer.paint(self.colorizer.model, ground, scale, twice)


def work_out(
    tiles: Sequence[Stream], settings: Settings, near: Path, show: Show, own: Ground | None = None, effort: float = 1
) -> Look:
    """Return a job's look, from a sample of its tiles, or from its one tile's ground. Bad tiles are passed over."""
    colorizer = Colorizer(None, settings.weights, settings.device, settings.backend)
    with ExitStack() as stack:

        def ground(tile: Stream) -> Ground:
            return Ground(settings.placing.of(tile), settings.backend, stack.enter_context(scratch(near)))

        show("Sampling", 0)
        sample = [own] if own else []
        for tile in [] if own else sampled(tiles):
            if not (sample and sample[-1].placing == settings.placing.of(tile)):
                sample.append(ground(tile))
            with suppress(InputError):
                for part in tile.parts(colors=False):
                    sample[-1].add(part)
        known = []
        if settings.like:
            known += examples(
                settings.like, settings.backend, lambda: stack.enter_context(scratch(near)), tiles[0], settings.placing
            )
        for tile in sampled(photographed(tiles, settings)):
            with suppress(InputError):
                _add_photographed(found := ground(tile), tile, settings)
                known += [found] * bool(found.wanted)
        if known:
            colorizer.learn(known, lambda share: show("Learning", share), effort)
        scale = lidar.intensity_scale(sum((one.tally for one in sample), lidar.tally({})))
        colorizer.model = colorizer.settled(sample, scale)
    return Look(colorizer, scale)


def photographed(tiles: Sequence[Stream], settings: Settings) -> list[Stream]:
    """Return the tiles that some photo may cover."""
    if not settings.photos:
        return []
    from common.io.photos import photos_over

    def covered(tile: Stream) -> bool:
        return not isinstance(tile, LasStream) or bool(
            photos_over(settings.photos, tile.box, settings.placing.of(tile).crs)
        )

    return list(tiles if len(tiles) == 1 else filter(covered, tiles))


def _add_photographed(ground: Ground, tile: Stream, settings: Settings) -> None:
    from common.io.photos import photo_colors

    for part in tile.parts(colors=False):
        ground.add_example(replace(part, rgb=photo_colors(settings.photos, part.xyz[:, :2], ground.placing.crs)[0]))
