"""`pointcolor sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.errors import InputError, printable
from pointcolor import presets
from pointcolor.commands.shared import work_folder
from pointcolor.records import write_text


def run(
    config: str,
    settings: Sequence[str] = (),
    count: int | None = None,
    output: Path | None = None,
    jobs: float = 1,
    wandb: bool = False,
) -> None:
    path = presets.find(config, "sweep")
    folder = work_folder(output or Path("runs/sweeps", path.stem))
    from pointcolor.study import exports, trials  # only now: a mistake in a name should not wait for them
    from pointcolor.study.running import tell
    from pointcolor.study.sweeps import Sweep

    sweep = Sweep(path, settings, folder)
    count = sweep.stated.get("run_cap") if count is None else count
    if not (isinstance(count, int) and count > 0) and (count, sweep.search["method"]) != (None, "grid"):
        raise InputError(f"{path}: say how many runs there are to be; give a positive run_cap or --count")
    if "early_terminate" in sweep.stated:
        tell("Note: early_terminate is W&B's server's to apply; here every run goes to its end")
    for trial, cause in trials.train(sweep.waiting(count), int(jobs), wandb):
        if cause:
            sweep.failed[trial.folder] = cause
        tell(f"Trained {trial.name}" + f": failed: {cause}" * bool(cause))
    if not (ranking := sweep.ranking()):
        raise InputError(f"every run failed; the first: {next(iter(sweep.failed.values()))}")
    names = [name for name, choices in sweep.search["parameters"].items() if "value" not in choices]
    rows: list[list[Any]] = [["rank", "run", sweep.metric, *names]]
    for rank, (index, score) in enumerate(ranking, 1):
        rows.append([rank, index + 1, score, *map(sweep.suggestions[index].get, names)])
    write_text(folder / "ranking.csv", exports.as_csv(rows))
    lines = [[f"{one:.5g}" if isinstance(one, float) else printable(str(one)) for one in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(*("  ".join(map(str.rjust, line, widths, strict=True)) for line in lines), sep="\n")
    best = sweep.trial(ranking[0][0])
    built = trials.build(best.arguments)
    write_text(folder / "best.yaml", built.parser.dump(built.config, skip_none=False))
    print("Best:", *(f"--{printable(name)}={value}" for name, value in zip(names, lines[1][3:], strict=True)))
    print(f"Its config is {folder / 'best.yaml'}, and its weights are {best.folder / best.record['weights']}")
