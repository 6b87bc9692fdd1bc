"""Decompress a LAZ file in a process of its own. The decoder holds Python's lock, so a thread would gain nothing."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

import laspy
import numpy as np


@contextmanager
def unpacking(path: Path, part: int, kind: np.dtype, scratch: IO[bytes]) -> Iterator[Callable[[int], np.ndarray]]:
    """Start filling an empty file with the raw records, `part` of them at a time.

    Yield a function that waits for the part of some number, and returns it.
    """
    arguments = sys.executable, "-P", __file__, str(path), str(part)
    settings = {"RAYON_NUM_THREADS": str(max((os.cpu_count() or 1) - 1, 1)), **os.environ}  # a core is left for us
    with Popen(arguments, env=settings, stdin=DEVNULL, stdout=scratch, stderr=PIPE) as process:
        done = 0

        def read(index: int) -> np.ndarray:
            nonlocal done
            assert process.stderr
            last = b"it was stopped"
            while done <= index:
                if not (line := process.stderr.readline()):
                    raise ValueError(last.decode(errors="replace"))  # the end of a traceback
                done, last = done + (line == b".\n"), line
            return np.frombuffer(os.pread(scratch.fileno(), part * kind.itemsize, index * part * kind.itemsize), kind)

        try:
            yield read
        finally:
            process.kill()


if __name__ == "__main__":
    with laspy.open(sys.argv[1]) as reader:
        for points in reader.chunk_iterator(int(sys.argv[2])):
            sys.stdout.buffer.write(points.array.data)
            sys.stdout.flush()
            print(".", file=sys.stderr, flush=True)
