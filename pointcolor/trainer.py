"""The `fit`, `validate` and `test` commands."""

import logging
import warnings
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from common import weights
from common.errors import InputError, one_line
from common.training import ColorModule

# A class can be given by its bare name only once it has been imported.
_NAMED = "common.data.grss", "cunet_lightning.module", "point2color_lightning.module"


def presets() -> dict[str, Path]:
    """Return the shipped configs by name."""
    folder = Path(str(files("pointcolor.configs")))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}


def _config_path(name: str) -> str:
    if Path(name).is_file():
        return name
    if name not in presets():
        raise InputError(f"{name}: no such config; give a YAML file, or one of {', '.join(presets())}")
    return str(presets()[name])


def _configs_first(arguments: list[str]) -> list[str]:
    """Resolve presets, and put configs first: settings given on the command line always win."""
    configs, others, remaining = [], [], iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag in ("--config", "-c"):
            configs += ["--config", _config_path(value if equals else next(remaining, ""))]
        else:
            others.append(argument)
    return configs + others


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        raise InputError(f"{one_line(ValueError(message), 400)}; see --help")


class _CommandLine(LightningCLI):
    def init_parser(self, **options: Any) -> LightningArgumentParser:
        parser = _Parser(**options)
        parser.add_argument("-c", "--config", action="config", help="A YAML file, or a preset's name.")
        return parser

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults(
            {
                "model": {"class_path": "cunet_lightning.module.CUNetModule"},
                "data": {"class_path": "common.data.folder.FolderDataModule"},
                "trainer.accelerator": "cuda" if torch.cuda.is_available() else "cpu",  # MPS has no float64
                "trainer.default_root_dir": "runs",
                "trainer.max_epochs": 25,
                "trainer.enable_model_summary": False,
            }
        )

    def _parse_ckpt_path(self) -> None:
        """Take no settings from a checkpoint: they would override the command line, and could import anything."""

    def before_instantiate_classes(self) -> None:
        settings = self.config[self.subcommand]
        if settings.ckpt_path not in (None, "last"):
            if Path(settings.ckpt_path).suffix != ".ckpt":
                raise InputError(f"{settings.ckpt_path}: it is not a .ckpt file; give weights as --model.weights")
            weights.load(Path(settings.ckpt_path))  # a damaged file is one line here, and a traceback in Lightning
        if not settings.ckpt_path and self.subcommand != "fit" and settings.model.get("init_args.weights") == "":
            raise InputError("there are no weights to score; give --ckpt_path or --model.weights")

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, MisconfigurationException) as error:
            raise InputError(one_line(error, 400)) from None

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name != "predict"}


def run(command: str, arguments: list[str]) -> None:
    for noise in (".*does not have many workers", ".*tensorboardX", ".*LeafSpec", ".*args parameter is intended"):
        warnings.filterwarnings("ignore", noise)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
        lambda record: "Tip:" not in record.getMessage()
    )
    for module in _NAMED:
        import_module(module)
    _CommandLine(
        ColorModule,
        LightningDataModule,
        subclass_mode_model=True,
        subclass_mode_data=True,
        seed_everything_default=0,
        save_config_kwargs={"overwrite": True},
        auto_configure_optimizers=False,
        parser_kwargs={"prog": "pointcolor"},
        args=[command, *_configs_first(arguments)],
    )
