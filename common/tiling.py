"""Run a model on a cloud of any size: a tile at a time, each with a halo as deep as the model looks."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from common.batch import Batch, select
from common.model import Model
from common.ops.put_voxels import put_voxels
from common.ops.take_rows import take_rows
from common.patchwork import predict_patches
from common.windows import predict_columns

TILE_VOXELS = 65_000
_ONE_PASS_TILES = 6  # up to this many tiles' worth, halos would cost more than the memory that they save
_PROBES = 4096
Progress = Callable[[float], None]  # called with the share of the work that is done


def tiles(coords: Tensor, reach: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the rows of each tile's voxels, in order, and which of them are its core.

    Cores partition the voxels into boxes of about equal counts, none above the limit.
    """
    rows = torch.arange(len(coords), dtype=torch.int32, device=coords.device)
    return _split(coords, rows, torch.ones_like(rows, dtype=torch.bool), reach, limit)


def _split(coords: Tensor, rows: Tensor, core: Tensor, reach: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Cut the longest side into slabs, as many as leave the final tiles about square."""
    count = int(core.count_nonzero())
    if count <= limit:
        if count:
            yield rows, core
        return
    step = max(1, count // _PROBES)
    some = coords[rows[::step][core[::step]]]
    sides = (some.amax(0) - some.amin(0)).sort(descending=True)
    axis, wanted = int(sides.indices[0]), math.ceil(1.05 * count / limit)
    slabs = min(max(2, round(math.sqrt(wanted * float(sides.values[0] / sides.values[1].clamp(min=1))))), wanted)
    ordered = some[:, axis].sort().values
    cuts = ordered[[len(some) * (wanted * slab // slabs) // wanted for slab in range(1, slabs)]]
    along = coords[:, axis].index_select(0, rows)
    bounds = [int(along.min()), *cuts.clamp(min=ordered[0] + 1).unique().tolist(), int(along.max()) + 1]
    for low, high in pairwise(bounds):
        near = ((along >= low - reach) & (along < high + reach)).nonzero()[:, 0]
        places = take_rows(along, near)
        inside = take_rows(core, near) & (places >= low) & (places < high)
        yield from _split(coords, take_rows(rows, near), inside, reach, limit)


@torch.no_grad()
def predict(model: Model, batch: Batch, limit: int = TILE_VOXELS, progress: Progress | None = None) -> Tensor:
    """Return (N, 3) colors in [0, 1] for a batch of one sample: the same, whatever the limit on a tile's voxels."""
    batch = batch if model.recipe["guide"] else batch._replace(guide=None)
    if model.patching:
        return predict_patches(model, model.patching, batch, progress)
    if model.overhead:
        return predict_columns(model, batch)
    coords = batch.grid.coords
    if len(coords) <= _ONE_PASS_TILES * limit:
        return model(batch).float().clamp_(0, 1)
    # NumPy asks for huge pages, which makes the first writes several times faster.
    colors, done = torch.from_numpy(np.empty(batch.xyz.shape, np.float32)).to(coords.device), 0
    for rows, core in tiles(coords, model.reach, limit):
        points, tile = select(batch, rows)
        put_voxels(colors, model(tile).float().clamp_(0, 1), points, tile.grid.members, core)
        done += int(core.count_nonzero())
        if progress:
            progress(done / len(coords))
    return colors
