"""A device that computes on the CPU, is as strict as a GPU about where tensors lie, and counts what waits for it."""

import traceback
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

FAR, aten = torch.device("meta"), torch.ops.aten
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_  # their indices may be the host's
_SIZED_BY_DATA = (
    aten.nonzero,
    aten._unique2,
    aten.unique_dim,
    aten.unique_consecutive,
    aten.masked_select,
    aten.bincount,
)
_READ = aten._local_scalar_dense, aten.equal, aten._linalg_check_errors


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, near):
        layout = {"strides": near.stride(), "storage_offset": near.storage_offset(), "dtype": near.dtype}
        far = torch.Tensor._make_wrapper_subclass(cls, near.shape, device=FAR, **layout)
        far.near = near
        return far

    def __repr__(self):
        return f"Far({self.near!r})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        assert force, "a tensor on the device was read as an array"
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("the device is closed")


class Watch(TorchDispatchMode):
    """`waits` counts the lines that would wait for a GPU, and `largest` is the most bytes in one tensor there."""

    def __init__(self):
        super().__init__()
        self.waits, self.largest, self.calls = Counter(), 0, 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.overloadpacket
        tensors = [one for one in tree_leaves((arguments, options)) if isinstance(one, torch.Tensor)]
        far = options["device"] == FAR if options.get("device") else any(isinstance(one, Far) for one in tensors)
        if not far and not any(isinstance(one, Far) for one in tensors):
            return function(*arguments, **options)
        indices = [one for one in arguments[1] if one is not None] if name in _INDEXING else []
        hosts = [one for one in tensors if not isinstance(one, Far) and one.ndim]
        if name in (aten._to_copy, aten.copy_):
            far = far and (name is aten._to_copy or isinstance(arguments[0], Far))
            waits = not far or (not isinstance(tensors[-1], Far) and not options.get("non_blocking"))
        else:
            makes = "device" in options
            assert makes or all(any(one is index for index in indices) for one in hosts), f"{name} mixes devices"
            fills = name is not aten.index and len(indices) == 1 and not tensors[-1].ndim
            waits = name in _SIZED_BY_DATA + _READ or any(one.dtype == torch.bool and not fills for one in indices)
            waits |= function is aten.repeat_interleave.Tensor and "output_size" not in options
            waits |= bool(hosts) and not makes
        if waits:
            ours = [
                at for at in traceback.extract_stack() if "site-packages" not in at.filename and at.filename != __file__
            ]
            self.waits[f"{ours[-1].filename.rpartition('/')[2]}:{ours[-1].lineno}"] += 1
        given, named = tree_map_only(Far, lambda one: one.near, (arguments, options))
        out = function(*given, **named | ({"device": torch.device("cpu")} if named.get("device") else {}))
        self.calls += 1
        self.largest = max(
            [self.largest, *(one.untyped_storage().nbytes() for one in tree_leaves(out) if torch.is_tensor(one))]
        )
        return (
            return_and_correct_aliasing(function, arguments, options, tree_map_only(torch.Tensor, Far, out))
            if far
            else out
        )


class _Filled(TorchFunctionMode):
    """PyTorch takes short cuts on the meta device, which has no values."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], Far):
            return torch.tensor(arguments[1], **{"dtype": arguments[0].dtype} | options).to(FAR)
        if function in (torch.tensor, torch.as_tensor) and options.get("device") == FAR:
            return function(*arguments, **options | {"device": "cpu"}).to(FAR)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(arguments[0], Far):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            index = tuple(torch.tensor(one) if isinstance(one, list | tuple) else one for one in index)
            values = [one if torch.is_tensor(one) else arguments[0].new_full((), one) for one in arguments[2:]]
            return function(arguments[0], index, *values)
        return function(*arguments, **options)


@contextmanager
def far_device():
    autocast = torch.autocast
    with (
        patch("torch.autocast", lambda _, *rest, **named: autocast("cpu", *rest, **named)),
        _Filled(),
        Watch() as watch,
    ):
        yield watch
