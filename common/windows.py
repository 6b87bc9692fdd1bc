"""Color a survey of any size: a window of ground at a time, each with as much round it as the model looks at."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from common.batch import UNGUIDED_RATIO, Batch, attribute_columns, exact_positions
from common.box import Box
from common.model import Model
from common.ops.take_rows import take_rows
from common.patches import SURVEY_SPACING, lottery
from common.spool import BLOCK, Records, Spool

WINDOW_POINTS = 3_000_000  # with its context
WINDOW_SIDES = 4, 20  # blocks: the widest that is never split, and the widest of all
_SAMPLES, _SAMPLE_SIDE = 32, 3  # squares, and the blocks along one
_SAMPLE_LEAST, _SAMPLE_POINTS = 1000, 1_000_000  # in a square that is worth reading, and in all


def halo(model: Model) -> int:
    """Return how many blocks of context a model needs."""
    return math.ceil(
        (model.patching.context if model.patching else model.reach * UNGUIDED_RATIO * SURVEY_SPACING) / BLOCK
    )


def windows(blocks: np.ndarray, counts: np.ndarray, wanted: np.ndarray, margin: int) -> Iterator[Box]:
    """Yield boxes of blocks that share out the wanted ones, none too wide or, with its margin, too full."""
    if not wanted.any():
        return
    core = Box.round(blocks[wanted])
    near = core.grown(margin).holds(blocks)
    blocks, counts, wanted = blocks[near], counts[near], wanted[near]
    side, axis = max((core[axis + 2] - core[axis] + 1, axis) for axis in (0, 1))
    if side <= WINDOW_SIDES[0] or (side <= WINDOW_SIDES[1] and counts.sum() <= WINDOW_POINTS):
        yield core
        return
    first = blocks[:, axis] < core[axis] + side / 2
    for half in (first, ~first):
        yield from windows(blocks, counts, wanted & half, margin)


@torch.no_grad()
def paint(
    predict: Callable[[Batch], Tensor],
    margin: int,
    spool: Spool,
    scale: float,
    device: torch.device,
    twice: bool = False,
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield each window's rows, their colors in [0, 1], and the share of the windows that is done.

    With `twice`, context may repeat a point, as files with overlapping borders do.
    """
    cores = list(windows(*spool.blocks(), margin))
    for done, core in enumerate(cores, 1):
        records = spool.take(core.grown(margin))
        records = _distinct(records) if twice else records
        ends = (np.nextafter((end + 1) * BLOCK, -np.inf) for end in core[2:])
        scored = Box(core.west * BLOCK, core.south * BLOCK, *ends).holds(records.xyz) & records.wanted
        rows, places = records.fields["row"][scored], torch.from_numpy(np.flatnonzero(scored)).to(device)
        batch = spool.batch(records, scored, scale, device)
        del records
        colors = take_rows(predict(batch).float(), places).clamp_(0, 1).cpu().numpy()
        del batch
        yield rows, colors, done / len(cores)


def samples(spool: Spool, scale: float, device: torch.device) -> Iterator[Batch]:
    """Yield some squares of a survey's ground. Their places alone choose them, however the points arrived."""
    blocks, counts, _ = spool.blocks()
    squares, inverse = np.unique(blocks // _SAMPLE_SIDE * _SAMPLE_SIDE, axis=0, return_inverse=True)
    sizes, taken = np.bincount(inverse.ravel(), counts), 0
    for chosen in np.lexsort([lottery(np.pad(squares, ((0, 0), (0, 1)))), sizes < _SAMPLE_LEAST])[:_SAMPLES]:
        if taken > _SAMPLE_POINTS or (taken and sizes[chosen] < _SAMPLE_LEAST):
            return
        records = spool.take(Box(*squares[chosen], *squares[chosen] + _SAMPLE_SIDE - 1))
        taken += len(records.xyz)
        yield spool.batch(records, np.zeros(len(records.xyz), bool), scale, device)


def _distinct(records: Records) -> Records:
    kept = records.wanted
    kept[np.unique(lottery(records.xyz / SURVEY_SPACING), return_index=True)[1]] = True
    return records.at(np.flatnonzero(kept))


def predict_columns(model: Model, batch: Batch) -> Tensor:
    """Return (N, 3) colors in [0, 1] for a batch of one sample, from a model that looks from overhead."""
    spool, rows, colors = Spool(), batch.grid.members.order, np.empty(batch.xyz.shape, np.float32)
    attributes = {name: values.cpu().numpy() for name, values in attribute_columns(batch, rows).items()}
    spool.add(exact_positions(batch).mul_(SURVEY_SPACING).cpu().numpy(), attributes, rows.cpu().numpy())
    model = model.settled(samples(spool, 1, batch.xyz.device))
    for places, found, _ in paint(model, halo(model), spool, 1, batch.xyz.device):
        colors[places] = found
    return torch.from_numpy(colors).to(batch.xyz.device)
