"""Find the grid of a guide that has one point in each voxel but lies on no lattice, as Open3D's and PCL's do."""

import numpy as np
import torch
from torch import Tensor

from common.ops.take_voxels import take_voxels
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Triple
from common.spacing import low_corner
from common.understanding.layout import Layout, Trial

_PLACEMENT = "at their centroids"
_SIZES = 0.6, 1.8  # the voxel sizes that are searched, in guide spacings
_BINS, _REACH = 8, 1000  # to a spacing, and spacings each way from the middle of the guide
_PADDING = 8
_LEAST_RHYTHM = 0.1  # how much the coordinates must bunch at one period: 1 on a lattice, and near 0 for a subset
_ROUNDS = 8
_HOPELESS, _FOUND = 0.75, 0.9  # shares of the voxels that hold dense points and just one of the guide's
_PROBES = 512


def centroid_trial(
    low: Tensor, dense: Tensor, spacing: float, size: float | None, origin: Triple | None
) -> Trial | None:
    """Return the grid on which each of the guide's points stands for one voxel of the dense cloud, if there is one."""
    layout = Layout(origin, size, _PLACEMENT) if size and origin else _first_guess(low, dense, spacing, size)
    if layout is None:
        return None
    best = trial = Trial(layout._replace(origin=origin or layout.origin), low, dense)
    if _fit(best) < _HOPELESS or _picked(best):
        return None
    for _ in range(0 if origin else _ROUNDS):
        if _fit(best) > 0.998:
            break
        trial = Trial(_corrected(trial, not size), low, dense)
        if _fit(trial) <= _fit(best):
            break
        best = trial
    return best if _fit(best) >= _FOUND else None


def _fit(trial: Trial) -> float:
    return trial.agreement * int(trial.counts[1].count_nonzero()) / len(trial.low)


def _first_guess(low: Tensor, dense: Tensor, spacing: float, size: float | None) -> Layout | None:
    """Along a surface a centroid lies near its voxel's center, so each coordinate bunches at the grid's period."""
    columns = low.T.contiguous().cpu().numpy()
    middle = np.median(columns[:, :: len(low) // _PROBES + 1], axis=1)
    columns = columns - middle[:, None]
    size = size or _period(columns / spacing) * spacing
    waves = np.exp(2j * np.pi * (columns / size % 1).astype(np.float32)).mean(1)
    if np.median(np.abs(waves)) < _LEAST_RHYTHM:
        return None
    heard = middle + (np.angle(waves) / (2 * np.pi) - 0.5) * size
    # Somebody probably typed a round size, and their library counted from 0, the low corner, or half a voxel below.
    typed, corner = float(f"{size:.3g}"), np.array(low_corner(dense))
    for start in (np.zeros(3), corner - typed / 2, corner) if abs(typed / size - 1) < 1e-3 else ():
        if np.median(np.abs(((heard - start) / typed + 0.5) % 1 - 0.5)) < 0.05:
            heard, size = start, typed
            break
    x, y, z = heard.tolist()
    return Layout((x, y, z), float(size), _PLACEMENT)


def _period(columns: np.ndarray) -> float:
    """Return the strongest period in the (3, M) coordinates, which are in spacings."""
    reach = min(np.abs(columns).max() + 1, _REACH)
    length = 1 << int(2 * reach * _BINS * _PADDING).bit_length()
    counts = (np.bincount(((one[np.abs(one) < reach] + reach) * _BINS).astype(int)) for one in columns)
    power = sum(np.abs(np.fft.rfft(one, length)) ** 2 for one in counts)
    first, last = (int(length / (_BINS * period)) for period in _SIZES[::-1])
    peak = first + int(power[first:last].argmax())
    before, at, after = power[peak - 1 : peak + 2]
    between = np.clip((before - after) / min(2 * (before - 2 * at + after), -1e-9), -1, 1)  # the top of a parabola
    return length / (_BINS * (peak + between))


def _single(trial: Trial) -> Tensor:
    return ((trial.counts[1] == 1) & (trial.counts[0] > 0)).nonzero()[:, 0]


def _picked(trial: Trial) -> bool:
    """Tell whether the guide's points are some of the dense ones, whose colors are then no means."""
    voxels = _single(trial)
    voxels = voxels[:: len(voxels) // _PROBES + 1]
    members = take_voxels(trial.members, voxels)[1]
    gaps = members.offset - trial.samples.offset[trial.samples.starts[voxels]][members.parent]
    return len(members.parent[gaps.abs().amax(1) < 2e-3].unique()) > 0.9 * len(voxels)


def _corrected(trial: Trial, resize: bool) -> Layout:
    """Where the grid is off, the dense points' centroids are off from the guide's by about as much."""
    voxels, (origin, size, *_) = _single(trial), trial.layout
    found = voxel_mean(trial.members.offset, trial.members, by_voxel=True)[voxels]
    gaps = 1.4 * (trial.samples.offset[trial.samples.starts[voxels]] - found).double()  # a surface shows 2 axes of 3
    coords = trial.coords[voxels].double()
    middle = coords.mean(0)
    stretch = float(torch.sum(gaps * (coords - middle)) / (coords - middle).square().sum().clamp(min=1)) * resize
    x, y, z = (gaps.new_tensor(origin) + (gaps.mean(0) - stretch * middle) * size).tolist()
    return Layout((x, y, z), size * (1 + stretch), _PLACEMENT)
