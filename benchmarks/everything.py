"""Time every feature, from Python and the command line, on a small and a large input, beside a peer or a floor.

The inputs are generated from --seed. Peak memory needs Linux: a call's is above what was held before, and a command's
is its whole process's. Give words to run only the rows that hold one, such as `everything.py read write`.
"""

import argparse
import contextlib
import ctypes
import re
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import races
from harness import process, row, table

from common.ops.cpu import memory

_SIZES = 20_000, 1_000_000
_ENOUGH = 2.0  # seconds of turns


def _kilobytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _measured(work: races.Work) -> tuple[float, float]:
    """Run it once, and return its seconds and megabytes."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _kilobytes("VmRSS"), time.perf_counter()
    if isinstance(work, tuple):
        seconds, peak = process(*(part() if callable(part) else part for part in work))
        return seconds, 1e3 * peak
    work()
    return time.perf_counter() - start, (_kilobytes("VmHWM") - before) / 1e3


def _race(theirs: races.Work, ours: races.Work) -> tuple[float, float, float]:
    """Return both median times and our peak. They take turns, and the first only warms them."""
    turns = [(_measured(theirs)[0], *_measured(ours))]
    while sum(other + own for other, own, _ in turns[1:]) < _ENOUGH and len(turns) < 10:
        turns.append((_measured(theirs)[0], *_measured(ours)))
    other, own, peaks = zip(*turns[1:], strict=True)
    if callable(ours):  # what earlier turns left for reuse would hide its needs
        memory._idle.clear()
        ctypes.CDLL(None).malloc_trim(0)
        peaks = _measured(ours)[1:]
    return median(other), median(own), max(peaks)


def _rows(seed: int) -> Iterator[tuple[str, races.Race]]:
    for points in _SIZES:
        inputs = races.Inputs(points, seed)
        for group in (races.formats, races.methods, races.commands):
            yield from ((f"{points:,}", one) for one in group(inputs))
    for group in (races.training, races.reporting):
        yield from (("", one) for one in group(races.Inputs(_SIZES[0], seed)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table("Work", "Points", "Peer or floor", "Its ms", "Our ms", "Ours over it", "Peak MB")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size, (name, rival, make) in _rows(options.seed):
            if options.words and not any(word in name for word in options.words):
                continue
            other, own, peak = _race(*make())
            row(name, size, rival, f"{1e3 * other:,.1f}", f"{1e3 * own:,.1f}", f"{own / other:.2f}", f"{peak:,.0f}")


if __name__ == "__main__":
    main()
