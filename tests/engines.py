"""Run the shared operation tests on every entry of the table of back ends."""

from contextlib import contextmanager
from importlib.util import find_spec
from unittest.mock import patch

import pytest
import torch
from torch.utils._pytree import tree_map_only

from common.ops import backends


def each_back_end(operation, but=()):
    """Parametrize `backend` by those that have an operation."""
    names = [name for own, _, name in backends.TABLE if own == operation and name not in but]
    return pytest.mark.parametrize("backend", names, indirect=True)


def on_gpu(name):
    return name not in ("reference", "numba") and torch.cuda.is_available()


@contextmanager
def running(name):
    """Choose a back end. If there is a GPU, an optional one runs there, while the test's tensors stay on the CPU."""
    if name not in ("reference", "numba", "triton") and not find_spec(name.replace("-", "_")):
        pytest.skip(f"{name} is not installed")
    load = backends._load

    def moved(operation, device, chosen):
        if chosen != name or operation == "splat" or (operation, backends.ANY_DEVICE, name) not in backends.TABLE:
            return load(operation, device, chosen)

        def there(*given):
            found = load(operation, "cuda", name)(*tree_map_only(torch.Tensor, torch.Tensor.cuda, given))
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, found)

        return there

    with backends.use_backend(name), patch.object(backends, "_load", moved if on_gpu(name) else load):
        yield name
