"""Stored models: safetensors files and training checkpoints, which share one JSON header."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from common.errors import InputError, one_line
from common.io.atomic import atomic_output
from common.io.formats import check_readable
from common.model import IMPORTED, Model

FORMAT = 1
KEY = "pointcolor"  # of the header, in a file's metadata and in a checkpoint
REGISTRY = "pointcolor.architectures"
_SPARE, _TENSOR_COST = 1 << 22, 256  # values that a model may make and not store, and what one tensor counts for


def header(model: Model) -> dict[str, Any]:
    stated = {"format": FORMAT, "architecture": model.architecture, "settings": model.settings, "input": model.recipe}
    return json.loads(json.dumps(stated))  # as a file gives it back: tuples become lists


def build(stored: Mapping[str, Any]) -> Model:
    """Return the untrained model that a header describes. A file's words can import nothing."""
    if stored["format"] > FORMAT:
        raise InputError(f"its format is version {stored['format']}, newer than {FORMAT}; upgrade pointcolor")
    model = _architecture(stored["architecture"])(**stored["settings"])
    model.recipe = stored["input"]
    return model


class _Bounded(torch.overrides.TorchFunctionMode):
    """Refuses to make many more values than a file holds, whatever its header's settings ask for."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.left = _SPARE + 2 * sum(values.untyped_storage().nbytes() // values.itemsize for values in state.values())

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn):
            shape = arguments[0] if arguments and not isinstance(arguments[0], int) else arguments
            self.left -= math.prod(shape) + _TENSOR_COST
            if self.left < 0:
                raise InputError("its header promises a larger network than it holds; give weights from `fit`")
        return function(*arguments, **(options or {}))


def _stored(header: Mapping[str, Any], state: Mapping[str, Tensor]) -> Model:
    with _Bounded(state):
        model = build(header)
    return restore(model, state)


def _architecture(name: str) -> type[Model]:
    for entry in entry_points(group=REGISTRY, name=name):
        return entry.load()
    if name not in IMPORTED:
        raise InputError(f"its architecture {name!r} is unknown; install the package that provides it")
    return IMPORTED[name]


def check_registered(model: Model) -> None:
    """Refuse, before it is trained, a model that its own header would not build again."""
    name = type(model).__name__
    try:
        with torch.random.fork_rng([]):
            again = build(header(model))
        again.load_state_dict(model.state_dict())
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} could not be loaded again ({one_line(error, 120)}); let its `settings` return its arguments"
        ) from None
    if type(again) is not type(model):
        raise InputError(f"the architecture {model.architecture!r} is another class's; give {name} a name of its own")


def restore(model: Model, state: Mapping[str, Tensor]) -> Model:
    """Fill a model for inference. Denormal values, which slow a CPU many times over, become zero."""
    if not all(values.isfinite().all() for values in state.values()):
        raise InputError("some weights are not finite, so its training diverged; use an earlier checkpoint")
    tiny = torch.finfo(torch.float32).tiny
    model.load_state_dict({name: values * (values.abs() >= tiny) for name, values in state.items()})
    return model.eval()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a file that is not weights trips into one line."""
    check_readable(path)
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(
            f"{path}: it is damaged, or not weights ({one_line(error, 80)}); give weights or a checkpoint from `fit`"
        ) from None


def load(path: Path) -> Model:
    """Read a weights file or a checkpoint. Neither can run code."""
    with reading(path):
        if path.suffix == ".ckpt":
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            prefix, state = "network.", checkpoint["state_dict"]
            state = {name.removeprefix(prefix): values for name, values in state.items() if name.startswith(prefix)}
            return _stored(checkpoint[KEY], state)
        with safetensors.safe_open(path, "pt") as file:
            return _stored(json.loads(file.metadata()[KEY]), safetensors.torch.load_file(path))


def save(path: Path, model: Model) -> None:
    state = {name: values.detach().cpu().contiguous() for name, values in model.state_dict().items()}
    with atomic_output(path) as file:
        file.write(safetensors.torch.save(state, {KEY: json.dumps(header(model))}))
