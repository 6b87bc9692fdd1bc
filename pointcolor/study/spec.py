"""A study as its YAML file states it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from common.errors import InputError, one_line
from cunet_lightning.baselines import BASELINES
from pointcolor import presets

CONSTANT = "constant"
KINDS = "baseline", "config", "network", "weights", "predictions"
Ratio = Annotated[float, BeforeValidator(lambda value: 0 if str(value).lower() == "none" else value), Field(ge=0)]
Settings = dict[str, Any]  # of `fit`, by their dotted names
Shown = Literal[
    "psnr", "psnr_y", "psnr_u", "psnr_v", "mae", "ciede2000", "ssim", "colorfulness", "sizes", "latency", "training"
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Adjustable(_Strict):
    ratios: list[Ratio] | None = None
    set: Settings = {}
    at: dict[Ratio, Settings] = {}

    def settings(self, ratio: float) -> Settings:
        return self.set | self.at.get(ratio, {})


class Data(_Adjustable):
    """A data set. With no root, it is left out."""

    label: str = ""
    kind: str = "FolderDataModule"
    root: str = ""
    trained_on: str = ""  # the data set whose models are scored on this one


class Method(_Adjustable):
    baseline: str = ""
    config: str = ""
    network: str = ""
    weights: str = ""
    predictions: str = ""
    data: list[str] | None = None
    trained_at: Ratio | None = None

    @property
    def trains(self) -> bool:
        return bool(self.config or self.network)

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        return {"baseline": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _checked(self) -> Method:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError(f"give one of {', '.join(KINDS)}")
        if self.baseline and self.baseline not in (CONSTANT, *BASELINES):
            raise ValueError(f"there is no baseline {self.baseline!r}; choose from {CONSTANT}, {', '.join(BASELINES)}")
        if not self.trains and (self.set or self.at or self.trained_at is not None):
            raise ValueError("set, at and trained_at are for a method that is trained")
        return self


class Table(_Strict):
    show: Shown = "psnr"
    note: str = ""
    data: list[str] | None = None
    methods: list[str] | None = None
    published: dict[str, dict[str, dict[Ratio, float]]] = {}  # by data set, row and ratio


class Study(_Strict):
    title: str = ""
    note: str = ""
    budget: float = Field(0, ge=0)
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field([0], min_length=1)
    ratios: list[Ratio] = [4]
    repeats: int = Field(1, ge=1)
    data: dict[str, Data] = Field(min_length=1)
    methods: dict[str, Method] = Field(min_length=1)
    tables: dict[str, Table] = {}

    def label(self, data: str) -> str:
        return self.data[data].label or data

    @model_validator(mode="after")
    def _checked(self) -> Study:
        parts: list[Method | Table] = [*self.methods.values(), *self.tables.values()]
        data = [one.trained_on for one in self.data.values() if one.trained_on]
        for kind, known, named in (
            ("data set", self.data, data + [name for part in parts for name in part.data or ()]),
            ("method", self.methods, [name for table in self.tables.values() for name in table.methods or ()]),
        ):
            if unknown := [name for name in named if name not in known]:
                raise ValueError(f"it has no {kind} {unknown[0]!r}; choose from {', '.join(known)}")
        return self


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _read(path: Path, within: Sequence[Path] = ()) -> dict[str, Any]:
    if path.resolve() in within:
        raise InputError(f"{path}: it is its own base; name another")
    content = presets.read_yaml(path)
    if (base := content.pop("base", None)) is None:
        return content
    beside = path.parent / str(base)
    return _merged(
        _read(presets.find(beside if beside.is_file() else base, "study"), [*within, path.resolve()]), content
    )


def _change(content: dict[str, Any], name: str, text: str) -> None:
    """Set one dotted setting. A key may itself hold dots, as those under `set` and `at.RATIO` do."""
    parts, place, trail = name.split("."), content, ["", ""]
    while trail[-1] != "set" and trail[-2] != "at":
        count = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in map(str, place)), 1)
        if count == len(parts):
            break
        trail.append(".".join(parts[:count]))
        key, parts = next((key for key in place if str(key) == trail[-1]), trail[-1]), parts[count:]
        place[key] = dict(place[key]) if isinstance(place.get(key), dict) else {}  # YAML's aliases share the old one
        place = place[key]
    try:
        verbatim = parts[-1] in ("root", "label", "title", "note", *KINDS)
        place[".".join(parts)] = text if verbatim else yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"--{name}: its value cannot be read as YAML ({one_line(error, 80)}); correct it") from None


def _without_removed(content: dict[str, Any]) -> dict[str, Any]:
    """Drop the data sets, methods and tables that are null, and every mention of them."""
    for group in ("data", "methods", "tables"):
        if isinstance(parts := content.get(group), dict):
            gone = [name for name, part in parts.items() if part is None]
            content[group] = {name: part for name, part in parts.items() if part is not None}
            for others in filter(lambda one: isinstance(one, dict), map(content.get, ("methods", "tables"))):
                for other in others.values():  # type: ignore[union-attr]
                    if isinstance(other, dict) and isinstance(other.get(group), list):
                        other[group] = [name for name in other[group] if name not in gone]
    return content


def load(path: Path, changes: Sequence[str] = ()) -> Study:
    """Read a study, with changes from the command line: `--name value` or `--name=value`."""
    content, remaining = _read(path), iter(changes)
    for flag in remaining:
        name, equals, text = flag.partition("=")
        value = text if equals else next(remaining, None)
        if not name.startswith("--") or value is None:
            raise InputError(f"{flag!r} is not a setting with its value; write them as --data.NAME.root FOLDER")
        _change(content, name[2:], value)
    try:
        study = Study.model_validate(_without_removed(content))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        where = "".join(f"{'.'.join(map(str, first['loc']))}: " for _ in first["loc"][:1])
        raise InputError(f"{path}: {where}{cause.removeprefix('Value error, ')}") from None
    study.title = study.title or path.stem
    return study
