"""What gives a study's colors: a baseline, weights, or somebody's finished predictions."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from common.batch import Batch
from common.cloud import Cloud, unit_colors
from common.data.preparation import prepare
from common.data.samples import Problem
from common.data.store import Entry
from common.errors import InputError
from common.io import formats
from common.metrics.clouds import same_points
from common.model import Model
from cunet_lightning import presets as cunet
from cunet_lightning.baselines import baseline
from point2color_lightning import shipped as point2color
from pointcolor.study.spec import CONSTANT

_SHIPPED = cunet.SHIPPED | {"colorize": point2color.SHIPPED["default"]}


class Constant(Model):
    """One color everywhere."""

    def __init__(self, color: np.ndarray) -> None:
        super().__init__()
        self.color = torch.nn.Buffer(torch.from_numpy(color))

    @property
    def reach(self) -> int:
        return 0

    def forward(self, batch: Batch) -> Tensor:
        return self.color.repeat(len(batch.xyz), 1)


def weights_file(source: str) -> Path:
    return formats.find_weights(source if source in _SHIPPED else Path(source).expanduser(), _SHIPPED)


def load_model(kind: str, source: str, constant: np.ndarray | None = None) -> Model:
    if kind == "weights":
        return cunet.load_weights(source)
    return Constant(constant) if constant is not None and source == CONSTANT else baseline(source)


def _stem(name: str) -> str:
    """Return a sample's name as a file's, without its format."""
    path, mark, view = name.rpartition("#") if name.rpartition("#")[2].isdecimal() else (name, "", "")
    return Path(path).with_suffix("").as_posix() + f"_view{view}" * bool(mark)


def write_inputs(folder: Path, name: str, problem: Problem) -> None:
    """Write what another program needs to color a sample: its points, and its guide."""
    attributes = {key: values.numpy() for key, values in problem.attributes.items()}
    formats.write(folder / "dense" / f"{_stem(name)}.ply", Cloud(problem.xyz.numpy(), None, attributes))
    if guide := problem.guide:
        formats.write(folder / "guide" / f"{_stem(name)}.ply", Cloud(guide.xyz.numpy(), guide.rgb.numpy()))


def predicted_file(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / f"{_stem(name)}{suffix}" for suffix in formats.CLOUDS)), None)


def read_predicted(path: Path, xyz: np.ndarray, entry: Entry) -> np.ndarray:
    """Return a file's colors for a sample's points. It holds those very points, or those of the data set's own file."""
    cloud = formats.read_colored(path)
    if (rows := same_points(cloud.xyz, xyz)) is not None:
        return np.asarray(cloud.rgb)[rows]
    if formats.is_survey(path) == bool(entry.survey):
        records = next(prepare(path, [], entry.settings, entry.survey and entry.survey._replace(photos=())))
        if (rows := same_points(records["xyz"].astype(np.float64), xyz)) is not None:
            return unit_colors(records["rgb"][rows])
    raise InputError(f"{path}: its points are not those of {entry.source}; color every point, and move none")
