"""The table of each voxel's occupied neighbors."""

from itertools import pairwise

import torch
from torch import Tensor

from common.ops.backends import implementation

# Column (dx + 1) + 3 (dy + 1) + 9 (dz + 1), as in the published CU-Net kernels.
CUBE = tuple((dx, dy, dz) for dz in (-1, 0, 1) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
# By their number of offsets: the voxel alone, with its faces, with its edges too, and the whole cube.
STENCILS = {
    size: tuple(step for step in CUBE if sum(map(abs, step)) <= steps) for steps, size in enumerate((1, 7, 19, 27))
}


def neighbor_table(coords: Tensor, samples: Tensor, stencil: int = 27) -> Tensor:
    """Return (V, stencil) int32: the row of the voxel at each of the stencil's offsets, or -1.

    coords is (V, 3) int64, in any order. Sample b owns rows samples[b]:samples[b + 1], which are distinct,
    and sees no other sample. Column stencil - 1 - k is the opposite of column k.
    """
    return implementation("neighbor_table", coords.device)(coords, samples, stencil)


def reference(coords: Tensor, samples: Tensor, stencil: int) -> Tensor:
    """Number the voxels and their would-be neighbors together, one axis at a time so that nothing overflows."""
    steps, tables = coords.new_tensor(STENCILS[stencil]), []
    for start, stop in pairwise(samples.tolist()):
        key = coords.new_zeros(stop - start, stencil)
        for axis in range(3):
            values, rank = torch.unique(coords[start:stop, axis, None] + steps[:, axis], return_inverse=True)
            key = torch.unique(key * len(values) + rank, return_inverse=True)[1]
        row = key.new_full((key.numel(),), -1)
        row[key[:, stencil // 2]] = torch.arange(start, stop, device=coords.device)
        tables.append(row[key])
    return torch.cat(tables).int()
