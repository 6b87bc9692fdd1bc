"""Do a plan's work: prepare, train what is missing, and score what is missing."""

import sys
from functools import cache

import torch

from common.data.folder import FolderDataModule
from common.data.licenses import Public
from common.errors import naming, printable
from common.workers import finished
from pointcolor.records import read_json
from pointcolor.study import trials
from pointcolor.study.plan import Cell, Plan
from pointcolor.study.scoring import Scoring, score
from pointcolor.study.spec import CONSTANT


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def train(plan: Plan, jobs: int, wandb: bool) -> dict[str, str]:
    """Return why each trial that failed did."""
    waiting, failed = [trial for trial in plan.trials if not trial.record], {}
    for trial in {trial.arguments[:-1]: trial for trial in waiting}.values():  # the last argument is the seed
        with naming(trial.name):  # a mistake in the last method must not wait for the first to train
            data = trials.build(trial.arguments).datamodule
            data.prepare_for("fit", torch.get_num_threads())
    for done, (trial, cause) in enumerate(trials.train(waiting, min(jobs, len(waiting)), wandb), 1):
        if cause:
            failed[trial.name] = cause
        outcome = f"failed: {cause}" if cause else f"{trial.record['seconds']:.0f} s"
        tell(f"Trained {done}/{len(waiting)}: {trial.name}: {outcome}")
    return failed


def score_all(plan: Plan, jobs: int) -> dict[str, str]:
    """Return why each cell that failed did."""

    @cache
    def ready(module: FolderDataModule, split: str) -> FolderDataModule:
        module.prepare([split], torch.get_num_threads())
        return module

    def work(cell: Cell) -> Scoring:
        module, constant = ready(plan.module(cell.data, cell.ratio), "test"), None
        if cell.source == CONSTANT:
            constant = ready(plan.module(plan.teacher(cell.data), cell.ratio), "train").median_color
        shown = (cloud.name for cloud in module.clouds("test") if module.public(cloud.name) >= Public.PICTURES)
        pictured = next(shown, None) if cell.seed in (None, plan.study.seeds[0]) else None
        entries, inputs = [one for one in module.entries("test") if one.ready], plan.folder / "inputs" / cell.path.stem
        return Scoring(cell, entries, constant, pictured, plan.study.repeats, inputs)

    cells = {
        cell.path: cell for cell in plan.cells if not read_json(cell.path) and (not cell.trial or cell.trial.record)
    }
    waiting, failed = list(map(work, cells.values())), {}  # every cloud is prepared before any is timed
    for done, (one, cause) in enumerate(finished(score, waiting, min(jobs, len(waiting))), 1):
        if cause:
            failed[str(one.cell)] = cause
        tell(f"Scored {done}/{len(waiting)}: {one.cell}" + f": failed: {cause}" * bool(cause))
    return failed
