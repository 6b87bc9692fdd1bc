"""The `fit`, `validate`, `test` and `prepare` commands: Lightning's command line."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning.pytorch import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger, WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from common import weights
from common.data.folder import FolderDataModule
from common.errors import InputError, one_line
from common.training.budget import Budget
from common.training.module import ColorModule
from pointcolor import presets

# A class can be given by its bare name only once it has been imported.
_NAMED = (
    "common.data.facescape",
    "common.data.generated",
    "common.data.grss",
    "common.data.mpeg8i",
    "cunet_lightning.module",
    "point2color_lightning.module",
)
_NOISE = ".*does not have many workers", ".*tensorboardX", ".*LeafSpec", ".*args parameter is intended"


def configs_first(arguments: Sequence[str]) -> list[str]:
    """Resolve presets, and put configs first: settings given on the command line always win."""
    configs, others, remaining = [], [], iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag in ("--config", "-c"):
            configs += ["--config", str(presets.find(value if equals else next(remaining, "")))]
        else:
            others.append(argument)
    return configs + others


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        raise InputError(f"{one_line(ValueError(message), 400)}; see --help")


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, MisconfigurationException) as error:
        raise InputError(one_line(error, 400)) from None


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Lightning's remarks on seeds and devices off the terminal."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(before)


def _no_tips(record: logging.LogRecord) -> bool:
    return "Tip:" not in record.getMessage()


class CommandLine(LightningCLI):
    """Parses the arguments, builds what they describe, and runs the command. With none, it only builds.

    The callbacks and `options` are the trainer's, and are not saved in the config. `name` is the run's, in W&B.
    """

    def __init__(
        self,
        command: str | None,
        arguments: Sequence[str],
        callbacks: Sequence[Callback] = (),
        name: str | None = None,
        **options: Any,
    ) -> None:
        for noise in _NOISE:
            warnings.filterwarnings("ignore", noise)
        logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_no_tips)
        for module in _NAMED:
            import_module(module)
        self.command, self._callbacks, self._name, self._options = command, callbacks, name, options
        super().__init__(
            ColorModule,
            LightningDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            seed_everything_default=0,
            save_config_kwargs={"overwrite": True},
            auto_configure_optimizers=False,
            parser_kwargs={"prog": "pointcolor"},
            args=[*filter(None, [command]), *configs_first(arguments)],
            run=bool(command),
        )

    @property
    def settings(self) -> Any:
        return self.config[self.command] if self.command else self.config

    def init_parser(self, **options: Any) -> LightningArgumentParser:
        parser = _Parser(**options)
        parser.add_argument("-c", "--config", action="config", help="A YAML file, or a preset's name.")
        return parser

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add = parser.add_argument
        add("--budget", type=float, default=0, help="Train until so many points have been seen, in place of epochs.")
        add("--wandb", action="store_true", help="Log to Weights & Biases too.")
        add("--jobs", type=int, default=0, help="Processes that prepare the data; if 0, one a core.")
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

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one that was asked for: building a parser takes a third of a second."""
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name == self.command}

    def _parse_ckpt_path(self) -> None:
        """Take no settings from a checkpoint: they would override the command line, and could import anything."""

    def before_instantiate_classes(self) -> None:
        settings, checkpoint = self.settings, self.settings.get("ckpt_path")
        if checkpoint not in (None, "last"):
            if Path(checkpoint).suffix != ".ckpt":
                raise InputError(f"{checkpoint}: it is not a .ckpt file; give weights as --model.weights")
            weights.load(Path(checkpoint))  # a damaged file is one line here, and a traceback in Lightning
        if not checkpoint and self.command in ("validate", "test") and settings.model.get("init_args.weights") == "":
            raise InputError("there are no weights to score; give --ckpt_path or --model.weights")
        if not (0 <= settings.budget < 2**63 and settings.jobs >= 0):
            raise InputError("--budget and --jobs must be 0 or more")

    def instantiate_classes(self) -> None:
        with _as_input_errors():
            super().instantiate_classes()

    def instantiate_trainer(self, **options: Any) -> Trainer:
        settings, built = self.settings, self._get(self.config_init, "trainer")
        built.update(Namespace(self._options))
        self.budget = Budget(int(settings.budget))
        callbacks = built.callbacks if isinstance(built.callbacks, list) else list(filter(None, [built.callbacks]))
        options["callbacks"] = [self.budget, *callbacks, *self._callbacks]
        if settings.budget:
            options["max_epochs"] = -1
            if built.enable_progress_bar is not False and not any(isinstance(one, ProgressBar) for one in callbacks):
                options["callbacks"].append(TQDMProgressBar())  # the default bar would count to epoch -2
            if settings.trainer.check_val_every_n_epoch != 1:  # Lightning would skip the validation at the end
                options |= {"check_val_every_n_epoch": None, "val_check_interval": 2**62}
        loggers = built.logger if isinstance(built.logger, list) else [built.logger] * bool(built.logger)
        if built.logger in (None, True):
            loggers = [CSVLogger(built.default_root_dir)]
        if settings.wandb and self.command:
            project = os.environ.get("WANDB_PROJECT", "pointcolor")
            loggers.append(WandbLogger(self._name, built.default_root_dir, project=project, config=self._stated()))
        # SyncBatchNorm runs on CUDA alone.
        options["sync_batchnorm"] = built.sync_batchnorm and built.accelerator != "cpu" and torch.cuda.is_available()
        return super().instantiate_trainer(logger=loggers or False, **options)

    def _stated(self) -> dict[str, Any]:
        """Return the settings under the names that the command line and sweeps give them."""
        flat = {name.replace("init_args.", ""): value for name, value in self.settings.items() if name != "config"}
        return {name: value for name, value in flat.items() if value is not None}

    def prepare(self) -> None:
        """Prepare before any process group exists: the others would time out at Lightning's barrier."""
        if isinstance(self.datamodule, FolderDataModule):
            if self.command == "fit":
                self.datamodule.share_of_batch(self.trainer.world_size)
            self.datamodule.prepare_for(self.command or "", self.settings.jobs or torch.get_num_threads())

    before_fit = before_validate = before_test = prepare


def run(command: str, arguments: list[str]) -> None:
    CommandLine(command, arguments)
