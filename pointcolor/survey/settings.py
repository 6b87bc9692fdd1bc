"""What a user asks of `colorize`."""

from pathlib import Path
from typing import Any, NamedTuple

from common.io.streams import Stream


class Placing(NamedTuple):
    """What the user says of a survey's coordinates, in place of what its files say."""

    crs: Any = None
    units: str = ""

    def of(self, stream: Stream) -> Placing:
        return self._replace(crs=self.crs or stream.crs)


class Settings(NamedTuple):
    weights: Path
    like: list[Path]
    photos: list[Path]
    placing: Placing
    recolor: bool
    device: str
    backend: str
