"""The cache of prepared clouds. Any number of processes may fill it at once, and any may be killed."""

import hashlib
import os
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from common.data.preparation import Preparation, prepare
from common.data.surveys import Survey
from common.errors import InputError
from common.io import formats
from common.io.atomic import atomic_output, unwritable
from common.workers import finished

_LAYOUT = 2  # part of every key: raise it when preparation gives other results
_WORTH_A_PROCESS = 40 << 20  # bytes of files: a process takes seconds to start
_A_LINE = 200  # files between reports, where there is no terminal for a bar
_WORKING_BYTES = 1 << 30, 16  # of a process, and for each byte of an uncompressed file


class Prepared(NamedTuple):
    """One cached cloud."""

    name: str
    path: Path
    upright: bool  # it is airborne LiDAR, whose z is up

    def load(self) -> np.ndarray:
        """Map the records that `prepare` gave."""
        return _mapped(self.path)


@lru_cache(maxsize=192)  # each holds a file open, and macOS allows 256
def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


class Entry(NamedTuple):
    """A file, how it is read, and where its clouds are kept."""

    source: Path
    settings: Preparation
    survey: Survey | None
    stamps: list[tuple[int, int]]  # of every file that it is read from
    clouds: list[Prepared]

    @classmethod
    def of(cls, source: Path, name: str, settings: Preparation, survey: Survey | None, cache: Path) -> Entry:
        """The key covers the settings and the stamps."""
        given = source, *(survey.photos if survey else ())
        stamps = [(str(path), *formats.stamp(path)) for one in given for path in formats.sources(one.resolve())]
        key = hashlib.sha256(repr((_LAYOUT, stamps, asdict(settings), *(survey or ()))).encode()).hexdigest()[:24]
        views = range(settings.views * formats.is_mesh(source))
        names = [f"{name}#{view}" for view in views] or [name]
        clouds = [Prepared(label, cache / f"{key}-{index}.npy", bool(survey)) for index, label in enumerate(names)]
        return cls(source, settings, survey, [stamp[1:] for stamp in stamps], clouds)

    @property
    def ready(self) -> bool:
        return all(cloud.path.exists() for cloud in reversed(self.clouds))


def _fill(entry: Entry) -> str:
    """Write an entry's clouds, unless another process has. Return why the file cannot be read, if it cannot."""
    lock = entry.clouds[0].path.with_suffix(".lock")
    try:
        with FileLock(lock):
            records = prepare(entry.source, [cloud.name for cloud in entry.clouds], entry.settings, entry.survey)
            for cloud in [] if entry.ready else entry.clouds:
                try:
                    made = next(records)
                except InputError as error:
                    return str(error)
                with atomic_output(cloud.path) as file:
                    np.save(file, made)
    except OSError as error:
        raise unwritable(lock.parent, error) from None
    finally:
        with suppress(OSError):
            lock.unlink()  # at worst, two processes then write the same bytes
    return ""


def _processes(entries: Sequence[Entry], jobs: int) -> int:
    """Return as many of the jobs as the work is worth, and as half the memory holds."""
    sizes = [
        sum(size for size, _ in entry.stamps[:3]) * (8 if entry.source.suffix == ".laz" else 1) for entry in entries
    ]
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        jobs = min(jobs, memory // (_WORKING_BYTES[0] + _WORKING_BYTES[1] * max(sizes)))
    return min(jobs, len(entries), sum(sizes) // _WORTH_A_PROCESS)


def fill(entries: Sequence[Entry], jobs: int, skip: bool) -> dict[Path, str]:
    """Prepare what is missing. A file that cannot be read is an error, or with `skip` is returned with the cause."""
    missing, broken = [entry for entry in entries if not entry.ready], {}
    if not missing:
        return {}
    random.Random().shuffle(missing)  # so that processes which start together work on different files
    console, count = Console(stderr=True), len(missing)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        results = progress.track(finished(_fill, missing, _processes(missing, jobs)), count, description="Preparing")
        for done, (entry, cause) in enumerate(results, 1):
            if cause and not skip:
                raise InputError(cause)
            if cause:
                broken[entry.source] = cause
            if done % _A_LINE == 0 and not console.is_terminal:
                console.print(f"Prepared {done:,} of {count:,} files")
    return broken
