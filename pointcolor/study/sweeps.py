"""Run a W&B sweep file on this machine, with W&B's own search."""

import random
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.errors import InputError, naming, one_line
from pointcolor.presets import read_yaml
from pointcolor.records import digest, read_json, write_json
from pointcolor.study import trials
from pointcolor.study.plan import flags
from pointcolor.study.trials import Trial

with warnings.catch_warnings(action="ignore"):
    import sweeps

_ARGS = "${args}"


class Sweep:
    """Each suggestion is stored before it is run, so a sweep goes on where it was killed."""

    def __init__(self, path: Path, settings: Sequence[str], folder: Path) -> None:
        self.stated, self.settings, self.folder = read_yaml(path), settings, folder
        command, metric = list(map(str, self.stated.get("command") or ())), self.stated.get("metric")
        self.command = (
            [word for word in command[command.index("fit") + 1 :] if word != "--wandb"] if "fit" in command else []
        )
        if [word for word in self.command if "${" in word] != [_ARGS]:
            raise InputError(
                f"{path}: its command must run `pointcolor fit` with {_ARGS}, and no other macro after fit"
            )
        if not isinstance(metric, dict) or not str(metric.get("name")).startswith("val/"):
            raise InputError(
                f"{path}: runs are ranked on validation; give a metric such as {{name: val/psnr, goal: maximize}}"
            )
        self.metric, self.sign = metric["name"], 1 if metric.get("goal") == "maximize" else -1
        self.search: dict[str, Any] = {key: self.stated.get(key) for key in ("method", "metric", "parameters")}
        try:
            sweeps.SweepConfig(self.search)
        except Exception as error:  # it raises jsonschema's errors, and its own
            raise InputError(f"{path}: it is not a W&B sweep ({one_line(error)}); correct it") from None
        self._store = folder / f"suggestions-{digest(self.search, self.command)}.json"
        self.suggestions: list[dict[str, Any]] = read_json(self._store).get("suggestions", [])
        self.failed: dict[Path, str] = {}
        self.trial = cache(self._trial)

    def _trial(self, index: int) -> Trial:
        at, name = self.command.index(_ARGS), f"run {index + 1}"
        arguments = [*self.command[:at], *flags(self.suggestions[index]), *self.command[at + 1 :], *self.settings]
        with naming(name):
            data = trials.build(arguments).datamodule
            if not data.files["val"]:
                raise InputError(f"{data.root}: {data.none_for('val')}")
            data.prepare_for("fit", torch.get_num_threads())
        return Trial.of(name, arguments, trials.fingerprint(data, "train", "val"), self.folder)

    def score(self, index: int) -> float | None:
        if not (record := self.trial(index).record):
            return None
        if self.metric not in record["metrics"]:
            logged = ", ".join(name for name in record["metrics"] if name.startswith("val/")) or "no validation"
            raise InputError(f"run {index + 1} did not log {self.metric}; it has {logged}")
        return record["metrics"][self.metric]

    def _suggest(self) -> dict[str, Any] | None:
        runs = []
        for index, values in enumerate(self.suggestions):
            score, stopped = self.score(index), self.trial(index).folder in self.failed
            state = "finished" if score is not None else "failed" if stopped else "running"
            config, summary = (
                {name: {"value": value} for name, value in values.items()},
                {self.metric: score} if score is not None else {},
            )
            runs.append(sweeps.SweepRun(config=config, state=state, summary_metrics=summary))
        random.seed(len(runs))  # each trial seeds these generators, and would make every suggestion the same
        np.random.seed(len(runs))  # noqa: NPY002
        with warnings.catch_warnings(action="ignore"):
            found = sweeps.next_run(self.search, runs)
        return found and {name: _plain(one["value"]) for name, one in found.config.items()}

    def waiting(self, count: int | None) -> Iterator[Trial]:
        """Yield the trials of up to so many runs, asking for each new one only when it can start."""
        index = 0
        while count is None or index < count:
            if index == len(self.suggestions):
                if (values := self._suggest()) is None:
                    return
                self.suggestions.append(values)
                write_json(self._store, {"suggestions": self.suggestions})
            yield self.trial(index)
            index += 1

    def ranking(self) -> list[tuple[int, float]]:
        scores = [(index, score) for index in range(len(self.suggestions)) if (score := self.score(index)) is not None]
        return sorted(scores, key=lambda pair: -self.sign * pair[1])


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
