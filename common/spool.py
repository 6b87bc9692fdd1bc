"""A survey's points, put aside in any order and taken back by square of ground."""

import io
from collections.abc import Mapping
from functools import cached_property
from typing import IO, Any

import numpy as np
import torch

from common import lidar
from common.batch import UNGUIDED_RATIO, Batch, make_batch
from common.box import Box
from common.ops.voxelize import voxelize
from common.patches import SURVEY_SPACING

BLOCK = 32.0  # meters along a square
CONTEXT = -1  # the row of a point that is not to be colored
_FIELDS = [("xyz", "f8", 3), ("row", "i4"), ("intensity", "f4"), *((name, "u1") for name in lidar.ATTRIBUTES[1:])]
_RECORD = np.dtype([*_FIELDS, ("rgb", "u1", 3)], align=True)


class Spool:
    """Holds its points in a scratch file, or else in memory. Add them all before taking any."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file: Any = file or io.BytesIO()
        self._entries: list[np.ndarray] = []
        self._attributes: set[str] = set()

    def add(self, xyz: np.ndarray, attributes: Mapping[str, np.ndarray], rows: Any = CONTEXT, rgb: Any = 0) -> None:
        """Take finite positions in meters, `lidar.ATTRIBUTES`, where their colors go, and any uint8 true colors."""
        if not len(xyz):
            return
        records, flat = np.zeros(len(xyz), _RECORD), xyz.copy()
        flat[:, 2] = 0
        records["xyz"], records["row"], records["rgb"] = xyz, rows, rgb
        for name, values in attributes.items():
            records[name] = values if values.dtype == np.uint8 or name == "intensity" else values.clip(0, 255)
        blocks, (members,) = voxelize([torch.from_numpy(flat)], (0, 0, 0), BLOCK)
        records, starts = records.take(members.order.numpy()), members.starts.numpy()
        wanted = np.logical_or.reduceat(records["row"] != CONTEXT, starts[:-1])
        first = self._file.tell() // _RECORD.itemsize
        self._entries.append(np.column_stack([blocks[:, :2], starts[:-1] + np.int64(first), np.diff(starts), wanted]))
        self._attributes |= set(attributes)
        self._file.write(records.data)

    @cached_property
    def _index(self) -> np.ndarray:
        """Each run of records: its block east and north, where it begins, its length, and whether it wants colors."""
        return np.concatenate([np.zeros((0, 5), np.int64), *self._entries])

    def blocks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (K, 2) blocks that hold points, how many each holds, and whether any is to be colored."""
        index = self._index[np.lexsort(self._index.T[1::-1])]
        firsts = np.flatnonzero(np.diff(index[:, :2], axis=0, prepend=index[:1, :2] - 1).any(1))
        return index[firsts, :2], np.add.reduceat(index[:, 3], firsts), np.add.reduceat(index[:, 4], firsts) > 0

    def take(self, blocks: Box) -> np.ndarray:
        """Return the records in a box of blocks, those that were added first coming first."""
        begins, counts = self._index[blocks.holds(self._index), 2:4].T
        records, places = np.empty(counts.sum(), _RECORD), np.r_[0, counts.cumsum()]
        breaks = np.flatnonzero(begins != np.r_[-1, begins + counts][:-1])
        for entry, end in zip(breaks, places[np.r_[breaks, len(begins)][1:]], strict=True):
            self._file.seek(begins[entry] * _RECORD.itemsize)
            self._file.readinto(records[places[entry] : end].view(np.uint8))
        return records

    def batch(self, records: np.ndarray, scored: np.ndarray, scale: float, device: torch.device) -> Batch:
        """Return some records as a model reads them, given the survey's intensity scale."""

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(np.ascontiguousarray(values)).to(device)

        columns = lidar.scaled({name: records[name] for name in self._attributes}, scale)
        size, attributes = UNGUIDED_RATIO * SURVEY_SPACING, {name: tensor(one) for name, one in columns.items()}
        xyz = tensor(records["xyz"])
        return make_batch(xyz, None, (0, 0, 0), size, SURVEY_SPACING, attributes=attributes, scored=tensor(scored))
