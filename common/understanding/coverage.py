"""How much of a dense cloud a guide covers."""

import torch
from torch import Tensor

from common.batch import Batch
from common.errors import InputError
from common.spacing import bounds
from common.understanding.layout import Trial

_NEAR = 6  # voxels
_PROBES = 2000  # voxels whose distance is measured


def uncovered(trial: Trial, batch: Batch, low: Tensor, dense: Tensor) -> float:
    """Return the share of the dense points that lie far from the guide. Refuse clouds that mostly miss each other."""
    if trial.both == len(trial.coords):
        return 0.0
    share = _far(batch, *trial.counts)
    if share >= 0.5 and _far(batch, *trial.counts[::-1]) >= 0.5:
        raise InputError(
            f"the clouds do not overlap: the guide spans {_span(low)} and the dense cloud {_span(dense)}; "
            "bring them into one frame and unit"
        )
    return share


def _far(batch: Batch, own: Tensor, other: Tensor) -> float:
    """Return the share of one cloud's points that lie far from the other's, given both's counts by voxel."""
    alone = ((own > 0) & (other == 0)).nonzero()[:, 0]
    step = len(alone) // _PROBES + 1
    near = batch.grid.neighbors(27)[alone[::step]]
    alone = alone[::step][~((near >= 0) & (other[near] > 0)).any(1)]
    share = step * own[alone] / own.sum()
    if share.sum() < 0.01:
        return 0.0
    from scipy.spatial import KDTree  # slow to import, and a guide that covers the cloud never needs it

    tree = KDTree(batch.grid.coords[other > 0].cpu().numpy(), balanced_tree=False, compact_nodes=False)
    distance = tree.query(batch.grid.coords[alone].cpu().numpy(), distance_upper_bound=_NEAR)[0]
    return min(float(share.cpu()[torch.from_numpy(distance).isinf()].sum()), 1.0)


def _span(xyz: Tensor) -> str:
    return " to ".join("({:.7g}, {:.7g}, {:.7g})".format(*end) for end in bounds(xyz))
