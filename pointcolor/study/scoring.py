"""Score one cell: every test cloud whole, through the inference that users run."""

import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from common.data.samples import Problem, Task, crop
from common.data.store import Entry, Prepared
from common.errors import InputError, one_line
from common.metrics.clouds import capped, measure
from common.model import Model
from common.render import Rig
from common.tiling import predict
from pointcolor.arrays import choose_device
from pointcolor.records import write_json
from pointcolor.study import methods
from pointcolor.study.pictures import draw
from pointcolor.study.plan import Cell

_WARM_UP_POINTS = 5000
_views: dict[Path, list[np.ndarray]] = {}  # of the latest clouds: every method is seen from the same cameras
_KEPT_VIEWS = 4


class Scoring(NamedTuple):
    """All that another process needs to score a cell."""

    cell: Cell
    entries: list[Entry]
    constant: np.ndarray | None
    pictured: str | None  # the cloud that is drawn for the report
    repeats: int
    inputs: Path  # where the clouds are written for predictions that are missing


def _pose(records: np.ndarray, ratio: float) -> Problem:
    return Task().pose(records, ratio, np.random.default_rng(0))


def _timed(model: Model, problem: Problem, device: torch.device, repeats: int) -> tuple[np.ndarray, float]:
    """Return the colors, and the median seconds from positions and guide in memory to colors in memory."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        colors = predict(model, problem.batch(device=device)).cpu().numpy()
        seconds.append(time.perf_counter() - start)
    return colors, statistics.median(seconds)


def _shown(cloud: Prepared, xyz: np.ndarray) -> list[np.ndarray]:
    if cloud.path not in _views:
        if len(_views) >= _KEPT_VIEWS:
            del _views[next(iter(_views))]
        _views[cloud.path] = Rig.around(xyz, cloud.upright).shown(xyz)
    return _views[cloud.path]


def _score(work: Scoring) -> None:
    cell, device, rows = work.cell, choose_device("auto"), {}
    clouds = [(entry, cloud) for entry in work.entries for cloud in entry.clouds]
    model = None if cell.kind == "predictions" else methods.load_model(cell.kind, cell.source, work.constant).to(device)
    if model:
        _timed(
            model, _pose(crop(clouds[0][1].load(), _WARM_UP_POINTS, np.random.default_rng(0)), cell.ratio), device, 1
        )
    elif missing := [cloud for _, cloud in clouds if not methods.predicted_file(Path(cell.source), cloud.name)]:
        for cloud in missing:
            methods.write_inputs(work.inputs, cloud.name, _pose(cloud.load(), cell.ratio))
        raise InputError(
            f"{cell.source}: it has no colors for {len(missing):,} of the test clouds, such as {missing[0].name}; "
            f"color those in {work.inputs / 'dense'}, and save them there under the same names"
        )
    for entry, cloud in clouds:
        problem = _pose(cloud.load(), cell.ratio)
        xyz, true, guides = problem.xyz.numpy(), problem.rgb.numpy(), len(problem.guide.xyz) if problem.guide else 0
        row = {"points": len(xyz), "guide_points": guides, "bits": 24 * guides / len(xyz), "space": xyz.max() + 1}
        if model:
            colors, row["seconds"] = _timed(model, problem, device, work.repeats)
        else:
            colors = methods.read_predicted(methods.predicted_file(Path(cell.source), cloud.name) or Path(), xyz, entry)
        if not np.isfinite(colors.sum()):
            raise InputError(f"its colors for {cloud.name} are not finite")
        rows[cloud.name] = row | capped(measure(colors, true, _shown(cloud, xyz), None))
        if cloud.name == work.pictured:
            draw(cell.path, problem, colors, cloud.upright)
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()}-thread CPU"
    write_json(cell.path, {"name": str(cell), "device": where, "pictured": work.pictured, "clouds": rows})


def score(work: Scoring) -> str:
    """Store a cell's scores. Return why that failed, if it did."""
    try:
        _score(work)
    except Exception as error:  # whatever one method does, the others must go on
        return one_line(error, 600)
    return ""
