"""The shipped configs, which commands find by name."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml

from common.errors import InputError, one_line

Kind = Literal["recipe", "study", "sweep"]


def _kind(name: str) -> Kind:
    folder = name.partition("/")[0]
    return "sweep" if folder == "sweeps" else "study" if folder in ("studies", "ablations") else "recipe"


def presets(kind: Kind = "recipe") -> dict[str, Path]:
    """Return the shipped configs of one kind, by name."""
    folder = Path(str(files("pointcolor.configs")))
    named = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    return {name: path for name, path in named.items() if _kind(name) == kind}


def find(name: str | Path, kind: Kind = "recipe") -> Path:
    """Return the file that a path or a preset's name stands for."""
    if Path(name).is_file():
        return Path(name)
    if (path := presets(kind).get(Path(name).as_posix().removesuffix(".yaml"))) is None:
        raise InputError(f"{name}: no such config; give a YAML file, or one of {', '.join(presets(kind))}")
    return path


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if twice := [key for index, key in enumerate(keys) if key in keys[:index]]:
            raise yaml.MarkedYAMLError(problem=f"{twice[0]!r} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader)
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"{path}: it cannot be read as YAML ({one_line(error)}); correct it") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: it holds no settings; write them as `name: value` lines")
    return content
