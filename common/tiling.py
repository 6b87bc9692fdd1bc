"""Run a model on a cloud of any size: a tile at a time, each with a halo as deep as the model looks."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from common.batch import Batch, select
from common.model import Model

TILE_VOXELS = 300_000
Progress = Callable[[float], None]  # called with the share of the work that is done


def tiles(coords: Tensor, reach: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the rows of each tile's voxels, in order, and which of them are its core. Cores partition the voxels."""
    pending = [(torch.arange(len(coords), device=coords.device), torch.ones_like(coords[:, 0], dtype=torch.bool))]
    while pending:
        rows, core = pending.pop()
        if int(core.count_nonzero()) <= limit:
            yield rows, core
            continue
        some = coords[rows[core][:: max(1, limit // 64)]]
        axis = int((some.amax(0) - some.amin(0)).argmax())
        along = coords[:, axis].index_select(0, rows)
        cut = int(some[:, axis].median())
        cut += cut == int(some[:, axis].min())  # so that neither side is empty
        for near, inside in ((along >= cut - reach, along >= cut), (along < cut + reach, along < cut)):
            kept = near.nonzero()[:, 0]
            pending.append((rows.index_select(0, kept), (core & inside).index_select(0, kept)))


@torch.no_grad()
def predict(model: Model, batch: Batch, limit: int = TILE_VOXELS, progress: Progress | None = None) -> Tensor:
    """Return (N, 3) colors in [0, 1] for a batch of one sample: the same, whatever the limit on a tile's voxels."""
    coords = batch.grid.coords
    if len(coords) <= limit:
        return model(batch).float().clamp_(0, 1)
    colors, done = torch.empty_like(batch.xyz), 0
    for rows, core in tiles(coords, model.reach, limit):
        points, tile = select(batch, rows)
        kept = core.index_select(0, tile.grid.members.parent).nonzero()[:, 0]
        colors.index_copy_(0, points.index_select(0, kept).long(), model(tile).float().index_select(0, kept))
        done += len(kept)
        if progress:
            progress(done / len(colors))
    return colors.clamp_(0, 1)
