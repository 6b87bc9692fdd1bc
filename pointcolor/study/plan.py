"""From a study to its work: the trials to train, and the cells to score."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from common.data.folder import FolderDataModule
from common.errors import InputError, naming
from common.io.formats import CLOUDS, files_in, stamp
from common.training.module import EXPORT
from pointcolor.records import digest
from pointcolor.study.methods import load_model, weights_file
from pointcolor.study.spec import CONSTANT, Method, Settings, Study
from pointcolor.study.trials import Trial, build, fingerprint

_CONSTANT_ROW = "Constant color"


class Cell(NamedTuple):
    """One model, scored on one data set's test clouds at one ratio."""

    data: str
    ratio: float
    method: str
    seed: int | None
    kind: str  # baseline, weights or predictions
    source: str  # its name or path
    trial: Trial | None
    path: Path  # of its scores

    def __str__(self) -> str:
        return _title(self.method, self.data, self.ratio, self.seed)


def ratio_name(ratio: float) -> str:
    return f"{ratio:g}x" if ratio else "no guide"


def _title(method: str, data: str, ratio: float, seed: int | None) -> str:
    return f"{method}, {data}, {ratio_name(ratio)}" + f", seed {seed}" * (seed is not None)


def flags(settings: Settings) -> list[str]:
    return [f"--{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in settings.items()]


def _filled(text: str, data: str, ratio: float) -> str:
    return text.replace("{data}", data).replace("{ratio}", f"{ratio:g}")


class Plan:
    """`remarks` says what is left out, and why."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.folder, self.remarks = study, folder, list[str]()
        self._module, self._fingerprint = cache(lambda *given: build(given).datamodule), cache(fingerprint)
        self._guided = cache(lambda source: load_model("weights", source).recipe["guide"])
        self.held = [name for name, data in study.data.items() if data.root or data.kind == "GeneratedDataModule"]
        wanted = {name: f"--data.{name}.root FOLDER" for name in study.data if name not in self.held}
        if not self.held:
            raise InputError(f"say where the data is: {', '.join(wanted.values())}")
        self.remarks += [f"{name} is left out, with what trains on it; add {flag}" for name, flag in wanted.items()]
        baselines = [method.baseline for method in study.methods.values()]
        if any(0 in self.ratios(name) for name in self.held) and CONSTANT not in baselines:
            study.methods = {_CONSTANT_ROW: Method(baseline=CONSTANT)} | study.methods  # gray does well on MAE
        self.cells = [cell for data in self.held for cell in self._cells(data)]
        if not self.cells:
            raise InputError("no method applies to any data set at any ratio; check their `data` and `ratios`")

    @property
    def trials(self) -> list[Trial]:
        """Each once, a seed at a time: a study that is cut short then has whole curves."""
        found: dict[Path, Trial] = {}
        for cell in sorted(self.cells, key=lambda cell: cell.seed or 0):
            if cell.trial:
                found.setdefault(cell.trial.folder, cell.trial)
        return list(found.values())

    def ratios(self, data: str) -> list[float]:
        return list(dict.fromkeys(self.study.data[data].ratios or self.study.ratios))

    def _data_flags(self, name: str, ratio: float) -> list[str]:
        data = self.study.data[name]
        return [f"--data={data.kind}", *[f"--data.root={data.root}"] * bool(data.root), *flags(data.settings(ratio))]

    def module(self, data: str, ratio: float) -> FolderDataModule:
        """Return the datamodule that every method is scored on. No method's config has a say in it."""
        with naming(f"data.{data}"):
            return self._module(*(flag for flag in self._data_flags(data, ratio) if flag.startswith("--data")))

    def teacher(self, data: str) -> str:
        return self.study.data[data].trained_on or data

    def _cells(self, data: str) -> Iterator[Cell]:
        for ratio, (name, method) in product(self.ratios(data), self.study.methods.items()):
            if 0 < ratio < 1:
                raise InputError(f"the ratio {ratio:g} is under 1; give 1 or more, or none")
            if data not in (method.data or [data]) or ratio not in (method.ratios or [ratio]):
                continue
            module, teacher = self.module(data, ratio), self.teacher(data)
            if not module.files["test"]:
                raise InputError(f"{module.root}: {module.none_for('test')}")
            if (method.trains or method.baseline == CONSTANT) and teacher not in self.held:
                continue
            settings = [flag for flag in self._data_flags(data, ratio) if not flag.startswith("--data.root=")]
            test = self._fingerprint(module, "test"), settings, ratio, self.study.repeats
            with naming(f"methods.{name}"):
                for seed, kind, source, trial, identity in self._models(name, method, data, ratio):
                    path = self.folder / "scores" / f"{digest(identity, *test)}.json"
                    yield Cell(data, ratio, name, seed, kind, source, trial, path)

    def _models(
        self, name: str, method: Method, data: str, ratio: float
    ) -> Iterator[tuple[int | None, str, str, Trial | None, object]]:
        """Yield a method's seed, kind, source, trial and what its colors depend on, for each model that it has here."""
        teacher, taught = self.teacher(data), ratio if method.trained_at is None else method.trained_at
        if method.baseline == CONSTANT:
            if (module := self.module(teacher, ratio)).files["train"]:
                yield None, "baseline", CONSTANT, None, self._fingerprint(module, "train")
        elif method.baseline and ratio:
            yield None, "baseline", method.baseline, None, method.baseline
        elif method.predictions:
            folder = Path(_filled(method.predictions, data, ratio)).expanduser()
            yield (
                None,
                "predictions",
                str(folder),
                None,
                [(path.name, stamp(path)) for path in files_in(folder, CLOUDS)],
            )
        elif method.weights:
            path = weights_file(_filled(method.weights, data, ratio))
            if self._guided(str(path)) == bool(ratio):
                yield None, "weights", str(path), None, digest(path.read_bytes().hex())
        elif method.trains and bool(taught) == bool(ratio):
            model = [f"--config={_filled(method.config, teacher, taught)}"]
            if method.network:
                model = ["--model=RegressionModule", f"--model.network={method.network}", "--data.cropping.count=4096"]
            task = {"data.ratio": taught, "data.eval_ratio": [taught], "trainer.limit_val_batches": 0}
            task |= {"budget": self.study.budget} if self.study.budget else {}
            arguments = [*model, *self._data_flags(teacher, taught), *flags(task | method.settings(taught))]
            learned = self._fingerprint(self.module(teacher, taught), "train")
            for seed in dict.fromkeys(self.study.seeds):
                title = _title(name, teacher, taught, seed)
                trial = Trial.of(title, [*arguments, f"--seed_everything={seed}"], learned, self.folder)
                yield seed, "weights", str(trial.folder / EXPORT), trial, trial.folder.name
