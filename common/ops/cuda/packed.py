"""What kernels over packed rows share."""

from typing import Any

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def own_rows(rows: tensor, EACH: constexpr) -> Any:
    """Return this program's rows. Those past the end repeat the last, and so store what it does."""
    return tl.minimum(tl.program_id(0).to(tl.int64) * EACH + tl.arange(0, EACH), rows - 1)


@triton.jit
def spans(row: tensor, bounds: tensor, other_bounds: tensor, count: tensor) -> Any:
    """Return where each row's sample, one of `count`, begins and ends in another packing."""
    sample = tl.zeros_like(row)
    for later in range(1, count):
        sample += (row >= tl.load(bounds + later)).to(tl.int64)
    return tl.load(other_bounds + sample), tl.load(other_bounds + sample + 1)


@triton.jit
def squared_distances(xyz: tensor, rows: tensor, real: tensor, other: tensor, other_rows: tensor) -> Any:
    """Launch it with `enable_fp_fusion=False`, or it would round, and so break ties, unlike the other back ends."""
    x = tl.load(xyz + 3 * rows, real, 0.0) - tl.load(other + 3 * other_rows)
    y = tl.load(xyz + 3 * rows + 1, real, 0.0) - tl.load(other + 3 * other_rows + 1)
    z = tl.load(xyz + 3 * rows + 2, real, 0.0) - tl.load(other + 3 * other_rows + 2)
    return x * x + y * y + z * z
