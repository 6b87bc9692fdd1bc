"""Buffers for kernels to fill. Large ones are recycled: a first write to fresh pages is several times slower."""

import itertools
import math
import weakref

import numpy as np
import torch
from torch import Tensor

IDLE_BYTES = 512 << 20  # the most that is kept between uses
_SMALL_BYTES = 256 << 10  # the C allocator recycles these itself
_STALE = 200  # a block is freed when this many others have come back since: several passes of a network
_LINE = 64

# By id, oldest first, with when each came back. It needs no lock, which a finalizer could not take:
# whoever pops a block owns it.
_idle: dict[int, tuple[int, np.ndarray]] = {}
_clock = itertools.count()


def _release(block: np.ndarray) -> None:
    now, kept = next(_clock), 0
    _idle[id(block)] = now, block
    for key, (then, other) in reversed(_idle.copy().items()):
        kept += len(other)
        if kept > IDLE_BYTES or now - then > _STALE:
            _idle.pop(key, None)


def _acquire(size: int) -> np.ndarray:
    fitting = (block for _, block in reversed(_idle.copy().values()) if size <= len(block) <= 2 * size)
    for block in sorted(fitting, key=len):
        if _idle.pop(id(block), None) is not None:
            return block
    return np.empty(size + size // 16, np.uint8)  # NumPy asks for huge pages; the slack fits the next frame too


def empty(*shape: int, dtype: type = np.float32) -> Tensor:
    """Return an uninitialized tensor that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize + _LINE
    block = np.empty(size, np.uint8) if size < _SMALL_BYTES else _acquire(size)
    array: np.ndarray = np.ndarray(shape, dtype, block.data, -block.__array_interface__["data"][0] % _LINE)
    if size >= _SMALL_BYTES:
        weakref.finalize(array, _release, block).atexit = False  # the tensor's storage alone holds the array
    return torch.from_numpy(array)
