"""Compile, cache and launch Numba kernels on tensors, without disturbing PyTorch."""

import hashlib
import logging
import os
import threading
import types
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
import numba.extending
import numpy as np
import torch
from numba.core import event
from torch import Tensor

from common.cache import cache_root

Array = np.ndarray
intrinsic: Any = numba.extending.intrinsic  # its own annotations take the typing context for an argument

# Numba only notices a change to a kernel's own file, not to the helpers and intrinsics that it calls.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_OURS = "common.", "cunet_lightning."
_launch = threading.Lock()  # Numba's fallback thread pool aborts when two threads enter it
_forked = False


def _after_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _Notice(event.Listener):
    """Says once why the program pauses. Numba tells it only of kernels that are not in the cache."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith(_OURS):
            self.said = True
            logging.getLogger("pointcolor").warning("Note: compiling kernels for this CPU, which later runs reuse.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def threads() -> int:
    """Return how many threads a kernel gets: PyTorch's count, or one after a fork, which kills the pool."""
    return 1 if _forked else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for kernels to call. It cannot allocate, so it counts no references either."""
    return numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that allocates. An array must grow in one of these: in a `prange`, its length is frozen."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


class Kernel:
    """A function whose `prange` loops run on `threads()` threads. Tensors reach it as arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        arrays = [value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments]
        count = threads()
        if count == 1 or "prange" not in self._function.__code__.co_names:
            return self._serial(*arrays)
        with _launch:
            before = torch.get_num_threads()
            numba.set_num_threads(count)
            if torch.get_num_threads() != before:  # starting Numba's pool resets OpenMP's count
                torch.set_num_threads(before)
            return self._parallel(*arrays)

    @cached_property
    def _serial(self) -> Any:
        return self._compile(parallel=False)

    @cached_property
    def _parallel(self) -> Any:
        return self._compile(parallel=True)

    def _compile(self, parallel: bool) -> Any:
        # A copy under another name, since the cache does not tell the two builds apart.
        function = types.FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ += "_parallel" if parallel else "_serial"
        loops = numba.core.cpu.ParallelOptions(False)
        loops.enabled = loops.prange = parallel  # only prange: array expressions would each get a pool launch
        compiled = numba.njit(parallel=loops, **_OPTIONS)(function)  # type: ignore[call-overload]
        config: Any = numba.config
        theirs, config.CACHE_DIR = config.CACHE_DIR, str(cache_root() / "kernels" / _SOURCES.hexdigest()[:16])
        with suppress(RuntimeError):  # no writable folder: compile in every process
            compiled.enable_caching()
        config.CACHE_DIR = theirs
        return compiled


@helper
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    """Return the bounds of one of `parts` equal shares of range(count)."""
    index: Any = np.int64(part)  # `prange` counts unsigned, and mixing signs would give floats
    return count * index // parts, count * (index + 1) // parts


def floats(tensor: Tensor) -> Tensor:
    """Return a tensor as kernels read it: contiguous float32, under autocast too."""
    return tensor.float().contiguous()


def padded(tensor: Tensor, multiple: int) -> Tensor:
    """Return `floats(tensor)` with zeros appended to make its last axis a multiple."""
    extra = -tensor.shape[-1] % multiple
    return floats(torch.nn.functional.pad(tensor, (0, extra)) if extra else tensor)
