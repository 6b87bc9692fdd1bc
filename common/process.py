"""Settings that suit a process of our own, and that a library must not force on someone else's."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's names for them begin with M_


def tune() -> None:
    # PyTorch and Numba make a million objects as they load. Sweeping them then and at exit is a fifth of a short run.
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":  # it would unmap each large array, and the next would fault its pages in anew
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Compute on so many threads inside the block."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(count, 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)
