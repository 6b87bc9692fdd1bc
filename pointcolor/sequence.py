"""Upsample a sequence of frames. While one is colored, the next is read and the last is written."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from common.ahead import ahead
from common.cloud import Cloud
from common.errors import InputError, naming
from common.io import formats
from common.io.pairs import read_pair

if TYPE_CHECKING:  # it imports PyTorch
    from common.understanding.reading import Reading

Color = Callable[
    [Cloud, Cloud, "Reading | None"], tuple[Cloud, "Reading"]
]  # from a guide, a cloud and the last reading


@dataclass
class Frame:
    """One pair of files, and what came of it."""

    low: Path
    dense: Path
    output: Path
    error: str = ""
    remarks: list[str] = field(default_factory=list)
    points: int = 0
    seconds: float = 0.0  # from the start of reading to the end of writing


def upsample_frames(frames: Sequence[Frame], color: Color) -> Iterator[Frame]:
    """Yield each frame once it is written or has failed. A bad frame does not stop the others."""
    earlier = writing = None
    with ThreadPoolExecutor(1) as writer:
        for frame, began, clouds in ahead(map(_read, frames)):
            colored = None
            try:
                if clouds:
                    with naming(f"{frame.low} and {frame.dense}"):
                        colored, reading = color(*clouds, earlier)
                    if not earlier or reading.summary != earlier.summary:
                        frame.remarks.append(f"Guide: {reading}")
                    earlier = reading
            except InputError as error:
                frame.error = str(error)
            last: Future[Frame] | None = writing
            writing = writer.submit(_write, frame, colored, began)
            if last:
                yield last.result()
        if writing:
            yield writing.result()


def _read(frame: Frame) -> tuple[Frame, float, tuple[Cloud, Cloud] | None]:
    began = perf_counter()
    try:
        return frame, began, read_pair(frame.low, frame.dense, colors=False)
    except InputError as error:
        frame.error = str(error)
        return frame, began, None


def _write(frame: Frame, colored: Cloud | None, began: float) -> Frame:
    try:
        if colored:
            formats.write(frame.output, colored, say=frame.remarks.append)
            frame.points = len(colored)
    except InputError as error:
        frame.error = str(error)
    frame.seconds = perf_counter() - began
    return frame
