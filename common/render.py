"""Orthographic pictures of a cloud, for people to look at and for metrics to compare."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.cloud import stored_colors
from common.io.atomic import atomic_output

BACKGROUND = 0.96
_FILLED = 4  # point spacings
_MOST_PIXELS = 2048
# The six sides, beginning with front, side and top: the axes that are right, up and toward the eye, and their signs.
_AXES = ((0, 1, 2), 1), ((2, 1, 0), -1), ((0, 2, 1), -1)
SIDES = [(list(axes), (sign, 1, sign * hand)) for sign in (1, -1) for axes, hand in _AXES]
_NOTHING = np.iinfo(np.int64).max


class Window(NamedTuple):
    """A square of the view plane, in the cloud's units, and its picture's side in pixels."""

    center: np.ndarray  # (2,): right, up
    side: float
    pixels: int


def usual_bounds(xyz: np.ndarray) -> np.ndarray:
    """Return the low and high corner of nearly all the points: a stray one must not shrink a picture."""
    return np.quantile(xyz[:: max(1, len(xyz) // 20_000)], [0.001, 0.999], axis=0, method="nearest")


def facing(xyz: np.ndarray) -> np.ndarray:
    """Return the rotation whose columns are right, up and toward the eye: along z, unless the cloud stands along z."""
    x, y, z = np.ptp(xyz, axis=0)
    axes = np.eye(3)
    right, up = (axes[0], axes[1]) if z < 1.2 * max(x, y) else (axes[0 if x >= y else 1], axes[2])
    return np.column_stack([right, up, np.cross(right, up)])


def visible(view: np.ndarray, window: Window, dot: float) -> np.ndarray:
    """Return the point that each pixel shows, or -1, for (N, 3) positions in the view's frame.

    A point is a square of side `dot`. A larger square just behind it closes the surface's pinholes.
    """
    scale, side = window.pixels / window.side, window.pixels
    across, down = ((view[:, axis] - window.center[axis]) * sign * scale + side / 2 for axis, sign in ((0, 1), (1, -1)))
    width = min(dot * scale, 64)
    margin = int(width) + 2
    points = np.flatnonzero(
        (np.abs(across - side / 2) < side / 2 + margin) & (np.abs(down - side / 2) < side / 2 + margin)
    )
    depth = ((view[:, 2].max() - view[points, 2]) / dot * 4).clip(0, 2**30).astype(np.int64)
    full = side + 4 * margin
    nearest = np.full((full, full), _NOTHING)
    for size, setback in ((width, 0), (2 * width, 16)):
        size = max(1, int(np.ceil(size - 0.01)))
        corners = np.full((full, full), _NOTHING)
        rows, columns = ((values[points] - size / 2 + 0.5 + 2 * margin).astype(int) for values in (down, across))
        np.minimum.at(corners, (rows, columns), (depth + setback) << 32 | points)
        for axis, _ in product((0, 1), range(size - 1)):
            corners = np.minimum(corners, np.roll(corners, 1, axis))
        nearest = np.minimum(nearest, corners)
    nearest = nearest[2 * margin : -2 * margin, 2 * margin : -2 * margin]
    return np.where(nearest == _NOTHING, -1, nearest & 0xFFFFFFFF)


class Rig(NamedTuple):
    """Cameras along the axes that see a whole cloud, with pixels about as wide as its points are apart."""

    middle: np.ndarray  # (3,)
    turns: Sequence[np.ndarray]  # as `facing` gives them; the first is the front
    window: Window

    @classmethod
    def around(cls, xyz: np.ndarray, upright: bool = False) -> Rig:
        """Return six cameras, or for upright ground the one above."""
        bounds = usual_bounds(xyz)
        front = np.eye(3) if upright else facing(bounds)
        span = 1.05 * np.ptp(bounds, axis=0)[: 2 if upright else 3].max() or 1.0
        pixel = max(_usual_gap(xyz[:, :2] if upright else xyz), span / _MOST_PIXELS)
        pixel, middle = 2 ** (np.ceil(2 * np.log2(pixel)) / 2), bounds.mean(0)  # in steps, which chance seldom moves
        if np.array_equal(bounds, bounds.round()):  # a voxel must not straddle pixels
            pixel, middle = np.ceil(pixel), middle.round() + 0.5
        pixels = 2 * int(span / pixel / 2 + 1)
        turns = [front[:, axes] * signs for axes, signs in SIDES[: 1 if upright else None]]
        return cls(middle, turns, Window(np.zeros(2), pixels * pixel, pixels))

    def shown(self, xyz: np.ndarray) -> list[np.ndarray]:
        """Return each camera's `visible` points."""
        columns, pixel = np.ascontiguousarray((xyz - self.middle).T, np.float32), self.window.side / self.window.pixels
        return [visible((turn.T.astype(np.float32) @ columns).T, self.window, pixel) for turn in self.turns]


def _usual_gap(xyz: np.ndarray) -> float:
    """Return the side of the square of surface that holds one point, from the neighbors in a random subset."""
    some = xyz[np.random.default_rng(0).choice(len(xyz), min(len(xyz), 8192), replace=False)]
    some, rank = (some - some[0]).astype(np.float32).T, min(8, len(some) - 1)
    squared = sum(np.square(column[:128, None] - column) for column in some)
    return float(np.sqrt(np.pi * np.median(np.partition(squared, rank)[:, rank]) / 8 * some.shape[1] / len(xyz)))


def paint(shown: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return a picture in [0, 1], given `visible`'s points and a color for each pixel."""
    return np.where(shown[..., None] < 0, np.float32(BACKGROUND), colors)


def from_above(xyz: np.ndarray, colorings: Sequence[np.ndarray], pixels: int = 1024) -> np.ndarray:
    """Return views down the z axis side by side, one for each (N, 3) coloring."""
    from scipy.ndimage import distance_transform_edt

    low, high = usual_bounds(xyz[:, :2])
    side = 1.02 * (high - low).max() or 1.0
    dot = np.sqrt(np.maximum(high - low, side / 100).prod() / len(xyz))
    shown = visible(xyz, Window((low + high) / 2, side, int(np.clip(3 * side / dot, 256, pixels))), dot)
    gap, nearest = distance_transform_edt(shown < 0, return_indices=True)  # scan lines leave stripes bare
    shown = np.where(gap <= _FILLED * dot / side * len(shown), shown[tuple(nearest)], -1)
    return np.hstack([paint(shown, colors[shown]) for colors in colorings])


def portrait(xyz: np.ndarray, colorings: Sequence[np.ndarray], upright: bool, pixels: int = 1024) -> np.ndarray:
    """Return `from_above` of ground, or the same from the front of an object."""
    return from_above(xyz if upright else xyz @ facing(usual_bounds(xyz)), colorings, pixels)


def save_picture(path: Path, picture: np.ndarray) -> None:
    """Write a picture, uint8 or in [0, 1], as PNG."""
    from PIL import Image

    with atomic_output(path) as file:
        Image.fromarray(picture if picture.dtype == np.uint8 else stored_colors(picture)).save(
            file, "PNG", compress_level=3
        )
