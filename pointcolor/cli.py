"""The command line. It imports a command's code only when that command runs."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from common.errors import InputError, printable
from cunet_lightning.baselines import BASELINES

_TRAINING = {
    "fit": "train a model from a config",
    "validate": "score a model on a data set's val split",
    "test": "score a model on a data set's test split",
}
_FORMATS = "PLY, LAS, LAZ, PCD, XYZ, PTS, CSV, TXT or NPZ"
_TRIALS = "compare", "sweep"  # they pass on the settings that this parser does not know
_OPEN = {"prepare": "build a data set's cache ahead of training; it takes `fit`'s settings"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def _add_running(add: Callable[..., object], preview: str, jobs: str = "CPU threads (default: as needed)") -> None:
    add("--device", default="auto", metavar="D", help="auto, cpu, cuda or cuda:N")
    add("--backend", default="auto", metavar="B", help="auto, reference, triton, or an optional package's name")
    add("--preview", type=Path, metavar="PNG", help=preview)
    add("--jobs", type=_positive, metavar="N", help=jobs)


def _add_trials(add: Callable[..., object], folder: str) -> None:
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help=f"what is finished there is reused (default: runs/{folder}/NAME)",
    )
    add(
        "--jobs",
        type=_positive,
        default=1,
        metavar="N",
        help="trials at once, each on its own GPU or share of the cores",
    )
    add("--wandb", action="store_true", help="log each training to Weights & Biases too")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pointcolor", description="Put color on a point cloud.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, allow_abbrev=name not in _TRIALS, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )

    add = command("upsample", "color a dense cloud from a coarse colored one").add_argument
    add("low", type=Path, metavar="LOW", help="the colored guide, or a folder of frames")
    add("dense", type=Path, metavar="DENSE", help="the cloud to color, or a folder; any colors that it has are ignored")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help=f"DENSE with colors: a folder, or {_FORMATS}")
    add("--method", default="cunet", metavar="M", help=f"cunet (the default), {', '.join(BASELINES)}")
    add("--weights", metavar="W", help="default, best, a file from `fit`, or a .pth from CU-Net's authors")
    add("--voxel-size", type=_positive, metavar="S", help="the guide's voxel size, in DENSE's units (default: guessed)")
    add("--origin", type=float, nargs=3, metavar=("X", "Y", "Z"), help="a corner of its grid (default: guessed)")
    add("--guide", default="auto", choices=["auto", "mean", "sample", "lossy"], help="what its colors are")
    _add_running(add, "also draw the guide, the nearest color and the result")

    add = command(
        "colorize", "color airborne LiDAR: from photos where there are any, and else by guessing"
    ).add_argument
    many: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": []}
    add("source", type=Path, metavar="IN", help="a cloud or mesh whose z is up, or a folder of LAS or LAZ tiles")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="IN with colors: a file, or a folder")
    add("--like", **many, metavar="COLORED", help="colored tiles nearby, or folders of them, whose look is learned")
    add("--photo", **many, metavar="IMAGE", help="georeferenced aerial photos, folders of them, or a VRT")
    add("--weights", default="default", metavar="W", help="default, or a file from `fit` or --save-weights")
    add("--save-weights", type=Path, metavar="W", help="keep the model with this job's look, as a .safetensors file")
    add("--crs", metavar="C", help="IN's CRS, such as EPSG:2994, in place of the file's")
    add("--units", default="", metavar="H[,V]", help="m, ft or us-ft, in place of the CRS's; H may be deg")
    add("--recolor", action="store_true", help="replace the colors that IN has")
    _add_running(add, "also draw the result from above", "CPU threads for a file; processes for a folder")

    downsample = command("downsample", "make a guide: the mean color at each voxel's center")
    add = downsample.add_argument
    add("dense", type=Path, metavar="DENSE", help="a colored cloud or mesh")
    add("-o", "--output", type=Path, required=True, metavar="LOW", help=_FORMATS)
    add("--ascii", action="store_true", help="write text in place of binary")
    add = downsample.add_mutually_exclusive_group(required=True).add_argument
    add("--ratio", type=_positive, metavar="R", help="the voxel size, in point spacings")
    add("--voxel-size", type=_positive, metavar="S", help="the voxel size, in DENSE's units")

    add = command("evaluate", "measure a cloud's colors against the true ones").add_argument
    add("predicted", type=Path, metavar="PREDICTED", help="a colored cloud, or a folder of them")
    add("true", type=Path, metavar="TRUE", help="the true cloud, or a folder with the same names")
    add("--json", action="store_true", help="print one JSON object")

    add = command("demo", "run both jobs on generated samples, and draw the results").add_argument
    add("-o", "--output", type=Path, default=Path("pointcolor-demo"), metavar="FOLDER", help="default: %(default)s")

    add = command("compare", "run a study, and write its tables and report").add_argument
    add(
        "--config",
        required=True,
        metavar="C",
        help="a study's YAML file or preset; change any setting as --data.NAME.root",
    )
    _add_trials(add, "studies")
    add = command("sweep", "run a W&B sweep file with no account, and rank its runs").add_argument
    add("config", metavar="FILE", help="a sweep file or preset; any further settings go to each `fit`")
    add("--count", type=int, metavar="N", help="the runs in all (default: the file's run_cap)")
    _add_trials(add, "sweeps")
    for name, summary in (_OPEN | _TRAINING).items():
        command(name, summary)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments and arguments[0] in _TRAINING:
            import_module("pointcolor.trainer").run(arguments[0], arguments[1:])
            return 0
        if arguments and arguments[0] in _OPEN:
            import_module(f"pointcolor.commands.{arguments[0]}").run(arguments[1:])
            return 0
        parser = _parser()
        known, others = parser.parse_known_args(arguments)
        options = vars(known) | {"settings": others} if known.command in _TRIALS else vars(parser.parse_args(arguments))
        if name := options.pop("command"):
            import_module(f"pointcolor.commands.{name}").run(**options)
        else:
            parser.print_help()
    except InputError as error:
        print(f"pointcolor: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
