"""KNN and WAAN: blends of the guide points nearest to each dense point. They run on the CPU."""

import numpy as np
from numba import prange
from torch import Tensor

from common.batch import Batch
from common.model import Model
from common.ops.cpu.jit import Array, Kernel, helper, share, threads
from common.ops.cpu.memory import empty
from cunet_lightning.baselines.nearest import Nearest

_CANDIDATES = 27
_SLOT_BITS = 5  # of a key; the others are those of a squared distance
_FAR = np.iinfo(np.int32).max


@helper
def _weights(best: Array, squared: Array, found: int, ratio: float, weights: Array) -> float:
    """Write WAAN's weights, or with no ratio equal ones. Return the squared distance within which a point counts."""
    if not ratio:
        weights[:] = 1
        return squared[best[found - 1]] if found == len(best) else np.inf
    limit, weights[0] = ((ratio + 0.5) ** 2 + 0.5) / ratio**2, 1
    for rank in range(1, found):
        own = squared[best[rank]]
        weights[rank] = ratio / 8 * np.sqrt(squared[best[1]] / max(own, 1e-12)) if own < limit else 0
    return max(limit, squared[best[0]])


@Kernel
def _blend(
    voxels: Array, table: Array, grid: tuple, guide: tuple, k: int, ratio: float, out: Array, needed: Array
) -> None:
    """Color the listed voxels' points from the guide voxels in their rows of the table.

    `needed` gets the least distance, along any axis, from a voxel's center beyond which no guide point could count.
    """
    (coords, order, starts, offset), (color, place, count), parts = grid, guide, 64
    for part in prange(parts):
        near, colors = np.zeros((3, 32), np.float32), np.empty((32, 3), np.float32)
        squared, best, weights = np.empty(32, np.float32), np.empty(k, np.int32), np.empty(k, np.float32)
        bits = squared.view(np.int32)
        for row in range(*share(part, parts, len(voxels))):
            voxel, held, farthest = voxels[row], 0, 0.0
            for other in table[row]:
                if other >= 0 and count[other]:
                    for axis in range(3):
                        near[axis, held] = coords[other, axis] - coords[voxel, axis] + place[other, axis]
                        colors[held, axis] = color[other, axis]
                    held += 1
            for slot in range(starts[voxel], starts[voxel + 1] if held else 0):
                x, y, z = offset[slot, 0], offset[slot, 1], offset[slot, 2]
                for i in range(32):
                    squared[i] = (near[0, i] - x) ** 2 + (near[1, i] - y) ** 2 + (near[2, i] - z) ** 2
                found, last = min(k, held), np.int32(-1)
                for rank in range(found):
                    least = np.int32(_FAR)
                    for i in range(32):
                        key = np.int32(bits[i] >> _SLOT_BITS << _SLOT_BITS | i)
                        least = min(least, key if (key > last) & (i < held) else np.int32(_FAR))
                    best[rank], last = least & 31, least
                radius = np.sqrt(_weights(best, squared, found, ratio, weights))
                farthest = max(farthest, radius + max(abs(x), abs(y), abs(z)))
                total = red = green = blue = np.float32(0)
                for rank in range(found):
                    one, weight = best[rank], weights[rank]
                    red, green = red + weight * colors[one, 0], green + weight * colors[one, 1]
                    blue, total = blue + weight * colors[one, 2], total + weight
                point = order[slot]
                out[point, 0], out[point, 1], out[point, 2] = red / total, green / total, blue / total
            needed[row] = farthest if held or starts[voxel] == starts[voxel + 1] else np.inf


class KNN(Model):
    """The plain mean of the three nearest guide points."""

    neighbors, weighted = 3, False

    @property
    def reach(self) -> int:
        return 8

    def forward(self, batch: Batch) -> Tensor:
        grid, guide = batch.grid, batch.pooled
        own = tuple(values.cpu().numpy() for values in (grid.coords, *grid.members[1:]))
        known = tuple(values.cpu().contiguous().numpy() for values in guide[:3])
        rows, ratio, out = np.flatnonzero(known[2]), float(batch.ratio) * self.weighted, empty(len(batch.xyz), 3)
        if not len(rows):  # a tile far from the guide, whose voxels have been given its nearest colors
            return Nearest()(batch)

        def blend(voxels: np.ndarray, table: np.ndarray) -> np.ndarray:
            needed = np.empty(len(voxels))
            _blend(voxels, table, own, known, self.neighbors, ratio, out, needed)
            return needed

        needed = blend(np.arange(len(grid.coords)), grid.neighbors(27).cpu().numpy())
        unsure = np.flatnonzero(needed > 2 - np.abs(known[1]).max())  # the nearest that the 27 voxels leave out
        if len(unsure):
            blend(unsure, rows[_nearest(own[0][rows] + known[1][rows], own[0][unsure])].astype(np.int32))
        return out.to(batch.xyz.device)


class WAAN(KNN):
    """The parent's color, and those of up to six neighbors that about share an edge with the point, by distance."""

    neighbors, weighted = 7, True


def _nearest(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree  # slow to import, and a closed surface never needs it

    tree = KDTree(
        known, leafsize=64 if len(wanted) < len(known) // 20 else 16, balanced_tree=False, compact_nodes=False
    )
    return tree.query(wanted, list(range(1, min(_CANDIDATES, len(known)) + 1)), workers=threads())[1]
