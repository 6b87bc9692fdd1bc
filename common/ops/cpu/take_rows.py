"""Gather short rows, for which PyTorch calls memcpy once each."""

import math

import numpy as np
from numba import prange
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel
from common.ops.cpu.memory import empty


@Kernel
def _take(values: Array, rows: Array, out: Array) -> None:
    for i in prange(len(rows)):
        row = np.uint64(rows[i])
        if values.shape[1] == 3:
            out[i, 0], out[i, 1], out[i, 2] = values[row, 0], values[row, 1], values[row, 2]
        elif values.shape[1] == 1:
            out[i, 0] = values[row, 0]
        else:
            for column in range(values.shape[1]):
                out[i, column] = values[row, column]


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    array, width = values.contiguous().numpy(), math.prod(values.shape[1:])
    out, bits = empty(len(rows), width, dtype=array.dtype.type), f"u{array.itemsize}"  # one build for each size
    _take(array.reshape(len(array), width).view(bits), rows.int().contiguous(), out.numpy().view(bits))
    return out.view(len(rows), *values.shape[1:])
