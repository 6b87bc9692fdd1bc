"""A patch's points in buckets of one vector each, with bounding boxes that let a search skip most of them."""

from typing import Any

import numpy as np
from torch import Tensor

from common.ops.cpu.jit import Array, helper, subroutine
from common.ops.cpu.simd import LANES, load, maximum, splat

_LEVELS = 13  # of the Morton code; its other 24 bits hold the row
MAX_POINTS = 1 << 24


def check_sizes(samples: Tensor) -> None:
    if (samples.diff() > MAX_POINTS).any():
        raise ValueError(f"a sample has over {MAX_POINTS:,} points; cut it into patches")


@helper
def whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@subroutine
def columns(xyz: Array, rows: Array) -> Array:
    """Return the listed points' x, y and z as three rows of whole vectors. The padding is infinitely far."""
    out = np.full((3, whole_vectors(len(rows))), np.inf, np.float32)
    for slot in range(len(rows)):
        for axis in range(3):
            out[axis, slot] = xyz[rows[slot], axis]
    return out


@subroutine
def buckets(xyz: Array) -> tuple[Array, Array, Array]:
    """Return the rows along a Morton curve, their `columns`, and each bucket's low and high corner as six rows."""
    low, side = np.full(3, np.inf), 1e-30
    for row in range(len(xyz)):
        for axis in range(3):
            low[axis] = min(low[axis], xyz[row, axis])
    for row in range(len(xyz)):
        for axis in range(3):
            side = max(side, xyz[row, axis] - low[axis])
    rows, scale = np.arange(len(xyz)), ((1 << _LEVELS) - 1) / side
    for row in range(len(xyz)):
        for axis in range(3):
            cell = int((xyz[row, axis] - low[axis]) * scale)
            for level in range(_LEVELS):
                rows[row] += (cell >> level & 1) * MAX_POINTS << 3 * level + 2 - axis
    rows.sort()
    rows &= MAX_POINTS - 1
    points = columns(xyz, rows)
    boxes = np.full((6, whole_vectors(points.shape[1] // LANES)), np.inf, np.float32)
    boxes[3:] = -np.inf
    for axis in range(3):
        for slot in range(len(rows)):
            boxes[axis, slot // LANES] = min(boxes[axis, slot // LANES], points[axis, slot])
            boxes[3 + axis, slot // LANES] = max(boxes[3 + axis, slot // LANES], points[axis, slot])
    return rows, points, boxes


@helper
def spread(xyz: Array, row: int) -> Any:
    """Return one position as three vectors."""
    return splat(xyz[row, 0]), splat(xyz[row, 1]), splat(xyz[row, 2])


@helper
def to_points(points: Array, at: int, place: Any) -> Any:
    """Return the squared distances to a vector of points. Fusing the products would round unlike the reference."""
    step = points.shape[1]
    x, y, z = load(points, at) - place[0], load(points, at + step) - place[1], load(points, at + 2 * step) - place[2]
    return x * x + y * y + z * z


@helper
def _gap(boxes: Array, at: int, axis: int, value: Any) -> Any:
    low, high = load(boxes, at + axis * boxes.shape[1]), load(boxes, at + (3 + axis) * boxes.shape[1])
    return maximum(maximum(low - value, value - high), splat(0))


@helper
def to_boxes(boxes: Array, at: int, place: Any) -> Any:
    """Return the squared distances to a vector of boxes: never above `to_points` for a point inside."""
    x, y, z = _gap(boxes, at, 0, place[0]), _gap(boxes, at, 1, place[1]), _gap(boxes, at, 2, place[2])
    return x * x + y * y + z * z
