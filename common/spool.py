"""A survey's points, put aside in any order and taken back by square of ground."""

import io
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import torch

from common import lidar
from common.batch import UNGUIDED_RATIO, Batch, make_batch
from common.box import Box
from common.ops.take_rows import take_rows
from common.ops.voxelize import voxelize
from common.patches import SURVEY_SPACING

BLOCK = 32.0  # meters along a square
CONTEXT = -1  # the row of a point that is not to be colored
_TALLEST = 3000  # meters from the usual height: a point farther off would cost the others their float32 precision
_FIELDS = np.dtype(
    [("row", "i4"), ("intensity", "f4"), *((name, "u1") for name in lidar.ATTRIBUTES[1:]), ("rgb", "u1", 3)], align=True
)


class Records(NamedTuple):
    """Spooled points."""

    xyz: np.ndarray  # (N, 3) float64, in meters
    fields: np.ndarray  # (N,) with `row`, `rgb` and each of `lidar.ATTRIBUTES`

    @property
    def wanted(self) -> np.ndarray:
        return self.fields["row"] != CONTEXT

    def at(self, rows: np.ndarray) -> Records:
        words = torch.from_numpy(self.fields.view(np.int64).reshape(len(self.fields), -1))
        xyz, fields = (take_rows(one, torch.from_numpy(rows)).numpy() for one in (torch.from_numpy(self.xyz), words))
        return Records(xyz, fields.view(_FIELDS)[:, 0])


class Spool:
    """Holds its points in a scratch file, or else in memory. Add them all before taking any."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file: Any = file or io.BytesIO()
        self._entries: list[np.ndarray] = []
        self._attributes: set[str] = set()

    def add(self, xyz: np.ndarray, attributes: Mapping[str, np.ndarray], rows: Any = CONTEXT, rgb: Any = None) -> None:
        """Take finite positions in meters, `lidar.ATTRIBUTES`, where their colors go, and any uint8 true colors."""
        if not len(xyz):
            return
        records = Records(np.array(xyz, order="C"), np.zeros(len(xyz), _FIELDS))
        records.fields["row"] = rows
        if rgb is not None:
            records.fields["rgb"] = rgb
        for name, values in attributes.items():
            records.fields[name] = values if values.dtype == np.uint8 or name == "intensity" else values.clip(0, 255)
        records.xyz[:, 2] = 0
        blocks, (members,) = voxelize([torch.from_numpy(records.xyz)], (0, 0, 0), BLOCK)
        records.xyz[:, 2] = xyz[:, 2]
        records, starts = records.at(members.order.numpy()), members.starts.numpy().astype(np.int64)
        places = []
        for array in records:
            places.append(self._file.tell() + starts[:-1] * array.strides[0])
            self._file.write(array.view(np.uint8).data)
        wanted = np.logical_or.reduceat(records.wanted, starts[:-1])
        self._entries.append(np.column_stack([blocks[:, :2].numpy(), np.diff(starts), wanted, *places]))
        self._attributes |= set(attributes)

    @cached_property
    def _index(self) -> np.ndarray:
        """Each run: its block east and north, its length, whether it wants colors, and where its two arrays begin."""
        return np.concatenate([np.zeros((0, 6), np.int64), *self._entries])

    def blocks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (K, 2) blocks that hold points, how many each holds, and whether any is to be colored."""
        index = self._index[np.lexsort(self._index.T[1::-1])]
        firsts = np.flatnonzero(np.diff(index[:, :2], axis=0, prepend=index[:1, :2] - 1).any(1))
        return index[firsts, :2], np.add.reduceat(index[:, 2], firsts), np.add.reduceat(index[:, 3], firsts) > 0

    def take(self, blocks: Box) -> Records:
        """Return the points in a box of blocks, those that were added first coming first."""
        counts, _, *places = self._index[blocks.holds(self._index), 2:].T
        rows = np.r_[0, counts.cumsum()]
        records = Records(np.empty((rows[-1], 3)), np.empty(rows[-1], _FIELDS))
        for array, begins in zip(records, places, strict=True):
            breaks = np.flatnonzero(begins != np.r_[-1, begins + counts * array.strides[0]][:-1])
            for first, last in pairwise([*breaks, len(begins)]):
                self._file.seek(begins[first])
                self._file.readinto(array[rows[first] : rows[last]].view(np.uint8))
        return records

    def batch(self, records: Records, scored: np.ndarray, scale: float, device: torch.device) -> Batch:
        """Return some points as a model reads them, given the survey's intensity scale."""
        columns = lidar.scaled({name: records.fields[name] for name in self._attributes}, scale)
        attributes = {name: torch.from_numpy(values).to(device) for name, values in columns.items()}
        z = records.xyz[:, 2]
        middle = np.median(z[:: len(z) // 99 + 1])
        z.clip(middle - _TALLEST, middle + _TALLEST, out=z)
        xyz, mask = (torch.from_numpy(array).to(device) for array in (records.xyz, scored))
        size = UNGUIDED_RATIO * SURVEY_SPACING
        return make_batch(xyz, None, (0, 0, 0), size, SURVEY_SPACING, attributes=attributes, scored=mask)
