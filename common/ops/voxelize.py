"""Find the voxels that clouds occupy, and each cloud's points by voxel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from common.errors import InputError
from common.ops.backends import implementation
from common.ops.packed import beside

Triple = tuple[float, float, float]
MAX_COORDINATE = 2.0**52  # in voxels; past it, float64 cannot tell one voxel from the next


class Members(NamedTuple):
    """Which of N points lie in each of V voxels."""

    parent: Tensor  # (N,) int32: each point's voxel
    order: Tensor  # (N,) int32: the points, by voxel and then by index
    starts: Tensor  # (V + 1,) int32: voxel v holds order[starts[v]:starts[v + 1]]
    offset: Tensor  # (N, 3) float32: from its voxel's center to point order[i], in voxels, within +-0.5

    @property
    def counts(self) -> Tensor:
        return self.starts.diff()

    @property
    def voxel_of_slot(self) -> Tensor:
        """(N,) int64: the voxel of point order[i]."""
        return self.parent[self.order].long()

    def unsort(self, values: Tensor) -> Tensor:
        """Move rows from `order` back to the points' own order."""
        return torch.empty_like(values).index_copy(0, self.order.long(), values)


def voxelize(clouds: Sequence[Tensor], origin: Triple, size: float) -> tuple[Tensor, list[Members]]:
    """Return the (V, 3) int64 voxels that any of the (N, 3) float64 clouds occupies, and each one's members.

    A point's voxel is floor((point - origin) / size). Voxels are sorted by the 4x4x4 brick that they lie in and
    then within it, each by x, y, z: neighbors stay close in memory, and the points' order does not matter.
    """
    return implementation("voxelize", clouds[0].device)(clouds, origin, size)


class OffGridError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "a point is not finite, or lies over 2^52 voxels from the origin; remove it or use larger voxels"
        )


def reference(clouds: Sequence[Tensor], origin: Triple, size: float) -> tuple[Tensor, list[Members]]:
    frame = beside(
        clouds[0], [*origin, size]
    )  # CUDA would multiply by a plain number's reciprocal, and round otherwise
    scaled = (torch.cat(list(clouds)) - frame[:3]) / frame[3]
    low, high = torch.stack(scaled.aminmax(dim=0)).tolist()
    if not all(abs(value) < MAX_COORDINATE for value in low + high):
        raise OffGridError
    cells = scaled.floor().long()
    digits = torch.cat([(cells >> 2) - beside(cells, [value // 4 for value in low]), cells & 3], 1)
    bases = [int(end // 4 - start // 4) + 1 for start, end in zip(low, high, strict=True)] + [4, 4, 4]
    if math.prod(bases) < 2**63:  # one number a voxel sorts many times faster than six
        digits = (digits * beside(cells, [math.prod(bases[place + 1 :]) for place in range(6)])).sum(1)
    keys, parents = torch.unique(digits, dim=0 if digits.ndim > 1 else None, return_inverse=True)
    lengths, members = [len(cloud) for cloud in clouds], []
    for parent, offset in zip(parents.split(lengths), (scaled - cells - 0.5).split(lengths), strict=True):
        voxels, order = parent.sort(stable=True)
        starts = torch.searchsorted(voxels, torch.arange(len(keys) + 1, device=keys.device))
        members.append(Members(parent.int(), order.int(), starts.int(), offset[order].float()))
    return cells.new_empty(len(keys), 3).index_put_((parents,), cells), members
