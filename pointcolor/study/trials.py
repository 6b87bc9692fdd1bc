"""The runner behind `compare` and `sweep`. A trial is one `fit`, in a folder named for all that it depends on."""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from lightning.pytorch.callbacks import ModelCheckpoint

from common.data.folder import FolderDataModule
from common.errors import InputError, one_line
from common.training.module import EXPORT
from common.workers import finished
from pointcolor import presets
from pointcolor.records import digest, read_json, write_json
from pointcolor.trainer import CommandLine, configs_first, quiet

RECORD = "trial.json"
_RESUME = "resume"
_SAVED_EVERY = timedelta(seconds=10)
_PLACES = re.compile(r"--(data\.(root|cache|workers)|jobs)=")  # they do not change what is learned
_OURS = "common", "cunet_lightning", "point2color_lightning", "pointcolor", "lightning", "torch"


def build(arguments: Sequence[str]) -> CommandLine:
    """Check `fit`'s arguments, and build what they describe."""
    with quiet():
        line = CommandLine(None, arguments, devices=1, logger=False)
    if not isinstance(line.datamodule, FolderDataModule):
        raise InputError(f"{type(line.datamodule).__name__} cannot say what data it read; subclass FolderDataModule")
    if line.settings.trainer.devices not in ("auto", 1, "1") or line.settings.trainer.num_nodes != 1:
        raise InputError("a trial runs on one device; drop trainer.devices and num_nodes, and use --jobs")
    return line


def fingerprint(data: FolderDataModule, *splits: str) -> str:
    """Return what changes when a split's files do, but not when their folder is moved."""
    return digest([[(entry.clouds[0].name, entry.stamps) for entry in data.entries(split)] for split in splits])


def _named_files(stated: str) -> list[str]:
    """Return digests of the user's own modules and weights that settings name, so that an edit trains anew."""
    found = []
    for module in sorted(set(re.findall(r"['=]([A-Za-z_][\w.]*)\.[A-Z]\w*'", stated))):
        with suppress(ImportError, ValueError):  # it only looks like a class
            spec = None if module.partition(".")[0] in _OURS else find_spec(module)
            found += [Path(spec.origin)] if spec and spec.origin else []
    found += map(Path, re.findall(r"weights(?:'[:,] '|=)([^']+)'", stated))
    return [digest(path.read_bytes().hex()) for path in found if path.is_file()]


class Trial(NamedTuple):
    name: str  # for people
    arguments: tuple[str, ...]
    folder: Path

    @classmethod
    def of(cls, name: str, arguments: Sequence[str], data: str, within: Path) -> Trial:
        """`data` is the fingerprint of what it trains and validates on."""
        ordered = configs_first(arguments)
        configs = 2 * ordered.count("--config")
        stated = [presets.read_yaml(Path(path)) for path in ordered[1:configs:2]]
        stated += [argument for argument in ordered[configs:] if not _PLACES.match(argument)]  # type: ignore[misc]
        return cls(name, tuple(arguments), within / "trials" / digest(stated, _named_files(repr(stated)), data))

    @property
    def record(self) -> dict[str, Any]:
        """What came of it: `weights`, `points`, `seconds` and `metrics`. It is empty until the trial is finished."""
        record = read_json(self.folder / RECORD)
        return record if record and (self.folder / record["weights"]).exists() else {}


def _fit(trial: Trial, wandb: bool) -> None:
    checkpoint = trial.folder / f"{_RESUME}.ckpt"
    saver = ModelCheckpoint(trial.folder, _RESUME, train_time_interval=_SAVED_EVERY, enable_version_counter=False)
    arguments = [
        *trial.arguments,
        "--jobs=1",
        *["--wandb"] * wandb,
        *[f"--ckpt_path={checkpoint}"] * checkpoint.exists(),
    ]
    options: dict[str, Any] = {"default_root_dir": str(trial.folder), "devices": 1, "enable_progress_bar": False}
    try:
        line = CommandLine("fit", arguments, [saver], trial.name, **options)
    finally:
        if wandb and (client := sys.modules.get("wandb")):
            client.finish()
    if not all(values.isfinite().all() for values in line.model.network.state_dict().values()):
        raise InputError("it diverged; lower its learning rate")
    exported = Path(line.trainer.log_dir or trial.folder, EXPORT).resolve()
    weights = exported.replace(trial.folder / EXPORT).name
    metrics = {name: float(value) for name, value in line.trainer.callback_metrics.items()}
    spent = {"points": line.budget.seen, "seconds": line.budget.seconds, "threads": torch.get_num_threads()}
    write_json(
        trial.folder / RECORD,
        {"name": trial.name, "arguments": trial.arguments, "weights": weights, **spent, "metrics": metrics},
    )
    checkpoint.unlink(missing_ok=True)


def _run(trial: Trial, wandb: bool) -> str:
    """Finish a trial, unless another process has. Return why it failed, if it did."""
    with FileLock(trial.folder / "lock"), (trial.folder / "log.txt").open("a", encoding="utf-8") as log:
        try:
            with quiet(), redirect_stdout(log), redirect_stderr(log):
                if not trial.record:
                    _fit(trial, wandb)
        except SystemExit:  # how Lightning answers Ctrl-C
            raise KeyboardInterrupt from None
        except Exception as error:  # whatever one trial does, the others must go on
            traceback.print_exc(file=log)
            return f"{one_line(error)} (see {log.name})"
    return ""


def train(trials: Iterable[Trial], jobs: int, wandb: bool) -> Iterator[tuple[Trial, str]]:
    """Run the trials that are not finished, each from its last checkpoint. Yield each with why it failed, if it did."""
    return finished(partial(_run, wandb=wandb), (trial for trial in trials if not trial.record), jobs)
