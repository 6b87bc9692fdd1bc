"""Fast graph total variation (Dinesh, Cheung and Bajic), as the CU-Net paper ran it: no dense point links another."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from common.batch import Batch, exact_positions
from common.model import Model
from common.ops.farthest_points import farthest_points
from common.ops.nearest_points import nearest_points
from common.ops.voxelize import voxelize
from common.tasks import first_points

PATCH = 4096
_COVER = 3
_LINKS = 3
_SAME_SPOT = 2**-10  # spacings
_AT_ONCE = 16  # patches


def solve(colors: Tensor, weights: Tensor) -> Tensor:
    """Return the (C, N) colors that minimize the weighted sum of three links' largest channel differences.

    colors is (3, C, N) and weights (3, N), heaviest first. Cubes that meet in pairs have a common point, so the linear
    program only has to choose three radii that span each pair's difference. If one link outweighs the other two, its
    radius is 0; otherwise the cubes just touch. Of the colors in all three, which are equally good, this is the middle.
    """
    gaps = (colors.roll(1, 0) - colors.roll(2, 0)).abs_().amax(1)  # between the two other links' colors
    radii = (gaps.sum(0) / 2 - gaps)[:, None]
    middle = ((colors - radii).amax(0) + (colors + radii).amin(0)) / 2
    return colors[0].where(weights[0] > weights[1] + weights[2], middle)


def patches(xyz: Tensor) -> Iterator[Tensor]:
    """Yield (P, n) rows of the points nearest to farthest-point centers, until every point is in some patch.

    No two points may coincide.
    """
    tree, left, size = KDTree(xyz.numpy(), balanced_tree=False), torch.ones(len(xyz), dtype=torch.bool), PATCH
    if len(xyz) <= size:
        yield torch.arange(len(xyz))[None]
        return
    while len(rows := left.nonzero()[:, 0]):
        bounds = torch.tensor([[0, len(rows)], [0, max(len(rows) // size * _COVER, 1)]])
        for centers in rows[farthest_points(xyz[rows], *bounds)].split(_AT_ONCE):
            found = torch.from_numpy(tree.query(xyz[centers].numpy(), size, workers=torch.get_num_threads())[1])
            left[found.flatten()] = False
            yield found


class FGTV(Model):
    """Each patch is scaled to the unit cube, and links a point to its three nearest guide points. Overlaps average."""

    @property
    def reach(self) -> int:
        return 4

    def forward(self, batch: Batch) -> Tensor:
        members, guide, xyz = batch.grid.members, batch.pooled, exact_positions(batch).cpu()
        low = ((batch.grid.coords.double() + 0.5 + guide.offset) * batch.ratio).cpu() - xyz[0]
        _, (spots,) = voxelize([xyz], (0, 0, 0), _SAME_SPOT)
        firsts, channels = first_points(spots), guide.color.T.cpu().contiguous()
        xyz, parent = xyz[firsts] - xyz[0], members.voxel_of_slot.cpu()[firsts]
        totals, covers = torch.zeros(3, len(xyz)), torch.zeros(len(xyz))
        for rows in patches(xyz):
            dense, known = xyz[rows], [torch.from_numpy(np.unique(voxels)) for voxels in parent[rows].numpy()]
            corner, top = dense.aminmax(dim=1, keepdim=True)
            side = (top - corner).where(top > corner, 1)
            guides = torch.cat([(low[voxels] - a) / b for voxels, a, b in zip(known, corner, side, strict=True)])
            bounds = torch.tensor([0, *map(len, known)]).cumsum(0), torch.arange(len(rows) + 1) * rows.shape[1]
            links, squared = nearest_points(guides, bounds[0], ((dense - corner) / side).view(-1, 3), bounds[1], _LINKS)
            links = torch.cat(known)[links.where(links >= 0, links[:, :1]).T]  # a missing link weighs nothing
            colors = channels.index_select(1, links.flatten()).view(3, _LINKS, -1).transpose(0, 1)
            totals.index_add_(1, rows.flatten(), solve(colors, (squared[:, :1] - squared).exp().T))
            covers.index_add_(0, rows.flatten(), torch.ones(rows.numel()))
        return members.unsort((totals / covers).T[spots.parent].to(batch.xyz.device))
