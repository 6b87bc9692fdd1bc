"""Run a patch model on a cloud of any size: a few patches at a time, blended where they overlap."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from common.batch import UNGUIDED_RATIO, Batch, attribute_columns, collate, exact_positions, make_batch, select_points
from common.lidar import is_noise
from common.model import Model
from common.ops.mix import SparseMap
from common.ops.nearest_points import nearest_points
from common.ops.take_rows import take_rows
from common.patches import Patching, ground_order, lottery

_POINTS_A_PASS = 16_384
_BLENDED = 3  # predictions that a point takes its color from, unless it was drawn itself


def predict_patches(model: Model, patching: Patching, batch: Batch, progress: Callable[[float], None] | None) -> Tensor:
    """Return (N, 3) colors for a batch of one sample.

    With no guide, the model colors the points drawn, and the rest are interpolated. That would blur what a guide
    tells, so with one a patch's points are dealt into as many draws as they fill.
    """
    device, members = batch.xyz.device, batch.grid.members
    exact = exact_positions(batch).cpu()
    exact -= exact.amin(0)
    order = ground_order(exact)
    xyz, source = take_rows(exact, order).numpy(), take_rows(members.order.cpu(), order).long()
    classes = attribute_columns(batch, source.to(device)).get("classification", torch.zeros(len(xyz)))
    noise = is_noise(classes).cpu().numpy()
    tickets, centers = lottery(xyz), list(patching.centers(xyz))

    def patch(rows: np.ndarray) -> Batch:
        places = torch.from_numpy(xyz[rows]).to(device)
        if not batch.guide:
            attributes = attribute_columns(batch, source[rows].to(device))
            return make_batch(places, None, (0, 0, 0), UNGUIDED_RATIO, attributes=attributes)
        part = select_points(batch, order[rows].to(device))
        return part._replace(xyz=((places - places[0]) * batch.spacing).float())

    def dealt(seen: list[np.ndarray]) -> Tensor:
        shuffles, draws = [tickets[rows].argsort() for rows in seen], []
        for rows, shuffle in zip(seen, shuffles, strict=True):
            draws += np.array_split(rows[shuffle], -(-len(rows) // patching.points))
        colors = torch.cat(
            [model(collate(list(map(patch, draws[at : at + step])))) for at in range(0, len(draws), step)]
        )
        firsts = np.cumsum([0, *map(len, seen)])
        places = np.concatenate([shuffle + first for shuffle, first in zip(shuffles, firsts, strict=False)])
        return torch.empty_like(colors).index_copy_(0, torch.from_numpy(places).to(device), colors)

    def interpolated(seen: list[np.ndarray]) -> Tensor:
        drawn = []
        for rows in seen:
            rows = rows if noise[rows].all() else rows[~noise[rows]]
            if len(rows) > patching.drawn:
                rows = rows[tickets[rows].argpartition(patching.drawn)[: patching.drawn]]
            rows = rows[tickets[rows].argsort()]
            drawn.append(rows[patching.keep(xyz[rows])])
        packed, bounds = collate(list(map(patch, drawn))), torch.tensor([0, *map(len, seen)], device=device).cumsum(0)
        known, wanted = (
            torch.from_numpy(np.concatenate([xyz[rows] - xyz[own[0]] for rows, own in zip(lists, drawn, strict=True)]))
            for lists in (drawn, seen)
        )
        nearest = nearest_points(known.to(device), packed.samples, wanted.to(device), bounds, _BLENDED)
        return SparseMap.interpolation(*nearest, len(known))(model(packed).float().clamp_(0, 1))

    totals, step = torch.zeros(len(xyz), 4), max(1, _POINTS_A_PASS // patching.points)
    for first in range(0, len(centers), step):
        windows = [patching.window(xyz, center) for center in centers[first : first + step]]
        seen = [rows for rows, _ in windows]
        colors = (dealt if batch.guide else interpolated)(seen).float().cpu()
        inward = patching.context / 2 - np.concatenate([distances for _, distances in windows])
        weights = torch.from_numpy(inward.clip(1e-3, max(patching.context - patching.side, 1e-3)).prod(1)).float()
        shares = torch.nn.functional.pad(colors, (0, 1), value=1) * weights[:, None]
        totals.index_add_(0, source[np.concatenate(seen)], shares)
        if progress:
            progress(min((first + step) / len(centers), 1))
    return (totals[:, :3] / totals[:, 3:]).clamp_(0, 1).to(device)
