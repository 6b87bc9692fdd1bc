"""Find the voxels that clouds occupy, and each cloud's points by voxel."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from common.errors import InputError
from common.ops.backends import implementation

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
    scaled = (torch.cat(list(clouds)) - clouds[0].new_tensor(origin)) / size
    if not (scaled.abs() < MAX_COORDINATE).all():
        raise OffGridError
    cells = scaled.floor().long()
    keys, parents = torch.unique(torch.cat([cells >> 2, cells & 3], 1), dim=0, return_inverse=True)
    lengths, members = [len(cloud) for cloud in clouds], []
    for parent, offset in zip(parents.split(lengths), (scaled - cells - 0.5).split(lengths), strict=True):
        voxels, order = parent.sort(stable=True)
        starts = torch.searchsorted(voxels, torch.arange(len(keys) + 1, device=keys.device))
        members.append(Members(parent.int(), order.int(), starts.int(), offset[order].float()))
    return keys[:, :3] * 4 + keys[:, 3:], members
