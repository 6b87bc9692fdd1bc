"""The `pointcolor` process."""

import gc
import os

from pointcolor.cli import main


def run() -> int:
    # PyTorch and Numba make a million objects as they load. Sweeping them then and at exit is a fifth of a short run.
    gc.set_threshold(200_000)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for PyTorch's large tensors, on Linux
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
