"""Find the grid of a guide that has one point in each voxel but lies on no lattice, as Open3D's and PCL's do."""

import numpy as np
import torch
from torch import Tensor

from common.ops.nearest_points import nearest_points
from common.ops.take_voxels import take_voxels
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Triple
from common.spacing import is_voxelized, low_corner, probe
from common.tasks import grid_origin
from common.understanding.layout import Layout, Trial

_PLACEMENT = "at their centroids"
_SIZES = 0.6, 1.8  # the voxel sizes that are searched, in guide spacings
_BINS, _REACH = 8, 1000  # to a spacing, and spacings each way from the middle of the guide
_PADDING = 8
_FEWEST, _HEARD, _PAIRS = 30, 16_384, 1536  # guide points that can show a grid, that give its period, and its faces
_LEAST_RHYTHM = 0.12  # how much an axis's coordinates must bunch at one period: 1 on a lattice, near 0 for a subset
_NEARBY, _PHASES = 41, 64  # periods, and places in one, that are tried
_WAVE = np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES).astype(np.complex64)
_ROUNDS = 8
_HOPELESS, _FOUND = 0.7, 0.9  # shares of the voxels that hold dense points and just one of the guide's
_PROBES = 512


def centroid_trial(
    low: Tensor, dense: Tensor, spacing: float, size: float | None, origin: Triple | None
) -> Trial | None:
    """Return the grid on which each of the guide's points stands for one voxel of the dense cloud, if there is one."""
    if size and origin:
        layout: Layout | None = Layout(origin, size, _PLACEMENT)
    else:
        layout = _first_guess(low, dense, spacing, size) if len(low) >= _FEWEST else None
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
    whole = round(best.layout.size)
    if not origin and whole and abs((size or whole) - whole) < 1e-9 and is_voxelized(dense):
        # Many grids part whole-number points alike. Take the one whose voxels have them in the middle.
        trial = Trial(Layout(grid_origin(dense, whole, best.layout.origin), float(whole), _PLACEMENT), low, dense)
        best = max(trial, best, key=_fit)
    return best if _fit(best) >= _FOUND else None


def _fit(trial: Trial) -> float:
    return trial.agreement * int(trial.counts[1].count_nonzero()) / len(trial.low)


def _first_guess(low: Tensor, dense: Tensor, spacing: float, size: float | None) -> Layout | None:
    """Along a surface a centroid lies near its voxel's center, so each coordinate bunches at the grid's period."""
    middle = probe(low).median(0).values
    xyz = (low - middle).div_(spacing).float()
    columns = xyz[:: len(xyz) // _HEARD + 1].T.cpu().numpy()
    period = size / spacing if size else _period(columns)
    if np.abs(np.exp(columns * np.complex64(2j * np.pi / period)).mean(1)).max() < _LEAST_RHYTHM:
        return None
    # The shape of a surface shifts that period by up to a voxel over the cloud's width, so those round it are tried.
    slack = min(period / max(2 * columns.std(), 1e-9), 0.05)
    periods = period * (1 + slack * np.linspace(-1, 1, _NEARBY) if not size else np.ones(1))
    period, faces = _most_parting(_near_pairs(xyz), periods)
    size, origin = size or period * spacing, middle.cpu().numpy() + faces * spacing
    # Somebody probably typed a round size, and their library counted from 0, the low corner, or half a voxel below.
    typed, corner = float(f"{size:.3g}"), np.array(low_corner(dense))
    for start in (np.zeros(3), corner - typed / 2, corner) if abs(typed / size - 1) < 2 * slack / _NEARBY else ():
        if np.abs(((origin - start) / typed + 0.5) % 1 - 0.5).max() < 0.08:
            origin, size = start, typed
            break
    x, y, z = origin.tolist()
    return Layout((x, y, z), float(size), _PLACEMENT)


def _near_pairs(xyz: Tensor) -> np.ndarray:
    """Return (2, P, 3): some points, and their nearest others."""
    some = xyz[:: len(xyz) // _PAIRS + 1]
    counts = (torch.tensor([0, len(points)], device=xyz.device) for points in (xyz, some))
    near = nearest_points(xyz, next(counts), some, next(counts), 3)[0][:, 1:]
    return torch.stack([some.repeat_interleave(2, 0), xyz[near.flatten()]]).cpu().numpy()


def _most_parting(pairs: np.ndarray, periods: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the period, and a face along each axis, of the grid that leaves the fewest pairs in one voxel.

    For all periods at once, the faces along one axis at a time move to part the most pairs that no others part.
    """
    ends = np.sort(pairs, 0).transpose(0, 2, 1)[:, :, None] * (_PHASES / periods[:, None]).astype(np.float32)
    first, last = np.ceil(ends).astype(np.int32)  # (3, periods, P): the faces that would part a pair
    start, width = first & _PHASES - 1, np.minimum(last - first, _PHASES)
    waves = _WAVE[start].sum(2) + _WAVE[last & _PHASES - 1].sum(2)
    faces = np.rint(np.angle(-waves) * _PHASES / (2 * np.pi)).astype(np.int32)
    apart = (faces[..., None] - start) & _PHASES - 1 < width
    for axis in (0, 1, 2) * 2:
        row, pair = np.nonzero(~(apart[axis - 1] | apart[axis - 2]))
        begins, length = 2 * _PHASES * row + start[axis, row, pair], 2 * _PHASES * len(periods)
        changes = np.bincount(begins, minlength=length) - np.bincount(begins + width[axis, row, pair], minlength=length)
        parted = changes.cumsum().reshape(-1, 2, _PHASES).sum(1)
        faces[axis] = (2 * parted + np.roll(parted, 1, 1) + np.roll(parted, -1, 1)).argmax(1)  # the middle of equals
        apart[axis] = (faces[axis, :, None] - start[axis]) & _PHASES - 1 < width[axis]
    best = np.lexsort([periods, apart.any(0).sum(1)])[-1]
    return float(periods[best]), faces[:, best] * periods[best] / _PHASES


def _period(columns: np.ndarray) -> float:
    """Return the strongest period in the (3, M) coordinates, which are in spacings."""
    reach = min(np.abs(columns).max() + 1, _REACH)
    length = 1 << int(2 * reach * _BINS * _PADDING).bit_length()
    counts = (np.bincount(((one[np.abs(one) < reach] + reach) * _BINS).astype(int), minlength=1) for one in columns)
    power = np.sum([np.abs(np.fft.rfft(one, length)) ** 2 for one in counts], 0)
    first, last = (int(length / (_BINS * period)) for period in _SIZES[::-1])
    return length / (_BINS * (first + int(power[first:last].argmax())))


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
