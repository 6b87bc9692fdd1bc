"""`pointcolor compare`."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import InputError
from pointcolor import presets
from pointcolor.commands.shared import work_folder
from pointcolor.study import spec


def run(
    config: str, settings: Sequence[str] = (), output: Path | None = None, jobs: float = 1, wandb: bool = False
) -> None:
    path = presets.find(config, "study")
    study, folder = spec.load(path, settings), work_folder(output or Path("runs/studies", path.stem))
    from pointcolor.study import report, results, running  # only now: a mistake in the file should not wait for them
    from pointcolor.study.plan import Plan

    plan = Plan(study, folder)
    for remark in plan.remarks:
        running.tell(f"Note: {remark}")
    failed = running.train(plan, int(jobs), wandb)
    failed |= running.score_all(plan, int(jobs))
    if found := results.gather(plan):
        print(report.write(plan, found, failed))
        print(f"Wrote {folder / report.PAGE}, with the tables and plots beside it")
    if failed:
        name, cause = next(iter(failed.items()))
        raise InputError(f"{len(failed):,} of the study's parts failed; the first is {name}: {cause}")
