"""A rectangle of ground."""

from typing import Any, NamedTuple

import numpy as np


class Box(NamedTuple):
    """Its edges belong to it."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def round(cls, xy: np.ndarray) -> Box:
        """Return the smallest box round some points, less any that are NaN."""
        return cls(*(float(end.reduce(xy[:, axis])) for end in (np.fmin, np.fmax) for axis in (0, 1)))

    @property
    def area(self) -> float:
        return max(self.east - self.west, 0) * max(self.north - self.south, 0)

    def grown(self, margin: float) -> Box:
        return Box(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def shared(self, other: Box) -> Box:
        """Return the ground in both. If there is none, its edges cross."""
        return Box(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def meets(self, other: Box) -> Any:
        """Tell whether they touch. The other's edges may be arrays, of many boxes."""
        across = (self.west <= other.east) & (other.west <= self.east)
        return across & (self.south <= other.north) & (other.south <= self.north)

    def holds(self, xy: np.ndarray) -> np.ndarray:
        """Tell which rows lie in it."""
        x, y = xy[:, 0], xy[:, 1]
        return (x >= self.west) & (y >= self.south) & (x <= self.east) & (y <= self.north)
