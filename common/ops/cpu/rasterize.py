"""Totals by cell, in one pass over the points."""

import numpy as np
from torch import Tensor

from common.ops.cpu.jit import Array, Kernel, floats
from common.ops.cpu.memory import empty
from common.ops.rasterize import MOMENTS


@Kernel
def _add(place: Array, cell: Array, values: Array, low: Array, high: Array, moments: Array, sums: Array) -> None:
    for point in range(len(cell)):
        if cell[point] < 0:
            continue
        at = np.uint32(cell[point])
        low[at], high[at] = min(low[at], place[point, 2]), max(high[at], place[point, 2])
        x, y, z = np.float64(place[point, 0]), np.float64(place[point, 1]), np.float64(place[point, 2])
        for row, term in enumerate((1.0, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)):
            moments[row, at] += term
        for row in range(len(values)):
            sums[row, at] += values[row, point]


def rasterize(place: Tensor, cell: Tensor, values: Tensor, cells: int) -> tuple[Tensor, ...]:
    row = cells + 24  # rows a power of two apart would evict each other from the cache
    bounds = empty(cells).fill_(np.inf), empty(cells).fill_(-np.inf)
    sums = empty(len(MOMENTS), row, dtype=np.float64).zero_(), empty(len(values), row).zero_()
    _add(floats(place), cell.contiguous(), floats(values), *bounds, *sums)
    return *bounds, *(total[:, :cells] for total in sums)
