"""The mean of per-point values in each voxel."""

from torch import Tensor

from common.ops.backends import implementation
from common.ops.voxelize import Members


def voxel_mean(values: Tensor, members: Members, by_voxel: bool = False) -> Tensor:
    """Return the (V, C) means of (N, C) values, 0 in an empty voxel. It passes no gradient.

    Rows are in the points' own order, or with `by_voxel` in `members.order`, as `members.offset` is.
    """
    return implementation("voxel_mean", values.device)(values.detach(), members, by_voxel)


def reference(values: Tensor, members: Members, by_voxel: bool) -> Tensor:
    counts = members.counts
    sums = values.new_zeros(len(counts), values.shape[1])
    sums.index_add_(0, members.voxel_of_slot if by_voxel else members.parent, values)
    return sums / counts.clamp(min=1)[:, None]
