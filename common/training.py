"""What every LightningModule shares: scoring whole clouds, checkpoint headers and export."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger
from torch import Tensor

from common import weights
from common.batch import Batch
from common.cloud import stored_colors
from common.errors import InputError
from common.metrics import errors, realism
from common.model import Model
from common.ops.backends import check_backend, use_backend
from common.render import from_above, save_picture
from common.tiling import predict

EXPORT = "weights.safetensors"
_PICTURES = 3  # unguided clouds that are drawn, true beside predicted, at each validation
_BEST_PSNR = 100.0  # a flawless cloud must not make the mean infinite


class ColorModule(LightningModule):
    """Scores its network through the same tiled inference that users run. Subclasses add the training step."""

    def __init__(self, network: Model, backend: str = "auto") -> None:
        super().__init__()
        self.network, self.backend = network, backend
        self.scores: dict[str, dict[str, float]] = {}  # of the latest validation or test, by sample id

    def setup(self, stage: str) -> None:
        check_backend(self.backend, self.trainer.strategy.root_device.type)
        self._folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)  # every process must ask

    def forward(self, batch: Batch) -> Tensor:
        with use_backend(self.backend):
            return self.network(batch)

    def validation_step(self, batch: Batch, index: int) -> None:
        assert batch.rgb is not None

        def scored(values: Tensor) -> np.ndarray:
            return values[batch.scored].cpu().numpy()

        def score(colors: np.ndarray) -> dict[str, float]:
            found = errors(colors, true)
            return found | {"psnr": min(found["psnr"], _BEST_PSNR)}

        with use_backend(self.backend):
            true, colors = scored(batch.rgb), scored(predict(self.network, batch))
        scores = self.scores[batch.ids[0]] = score(colors)
        if batch.guide:
            scores["gain"] = scores["psnr"] - score(scored(batch.guide.color[batch.grid.members.parent]))["psnr"]
            return
        scores |= realism(colors, true, getattr(getattr(self.trainer, "datamodule", None), "constant", None))
        if scores.get("constant_mae"):
            scores["of_constant"] = scores["mae"] / scores["constant_mae"]
        if index < _PICTURES and self.trainer.is_global_zero and not self.trainer.sanity_checking:
            name = f"{'test' if self.trainer.testing else 'val'}_{index}"
            self._log_picture(name, from_above(scored(batch.xyz), [true, colors]))

    def _log_picture(self, name: str, picture: np.ndarray) -> None:
        """Save it beside the metrics, and give it to the loggers that show pictures."""
        for logger in self.loggers:
            if isinstance(logger, WandbLogger):
                logger.log_image(name, [stored_colors(picture)], self.global_step)
            elif isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(name, picture, self.global_step, dataformats="HWC")
        if self.loggers:
            save_picture(self._folder / "pictures" / f"{name}_step{self.global_step}.png", picture)

    def test_step(self, batch: Batch, index: int) -> None:
        self.validation_step(batch, index)

    def on_validation_epoch_start(self) -> None:
        self.scores = {}

    def on_test_epoch_start(self) -> None:
        self.scores = {}

    def on_validation_epoch_end(self) -> None:
        self._log_means("val")

    def on_test_epoch_end(self) -> None:
        self._log_means("test")

    def _log_means(self, split: str) -> None:
        """Average over clouds, and by ratio. Merging by id counts a sample that pads a process's share once."""
        if self.trainer.world_size > 1:
            shares: list[Any] = [None] * self.trainer.world_size
            torch.distributed.all_gather_object(shares, self.scores)
            self.scores = {name: scores for share in shares for name, scores in share.items()}
        columns, all_unguided = defaultdict(list), all(name.endswith("@0") for name in self.scores)
        for name, scores in self.scores.items():
            for metric, value in scores.items():
                columns[f"{split}/{metric}"].append(value)
                if not all_unguided:
                    columns[f"{split}/{metric}_{name.rpartition('@')[2]}x"].append(value)
        for key, values in columns.items():
            self.log(key, fmean(values), prog_bar=key in (f"{split}/psnr", f"{split}/of_constant"), sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[weights.KEY] = weights.header(self.network)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Score the network that the checkpoint holds; resume only the one that was asked for."""
        stored = weights.build(checkpoint[weights.KEY])
        if weights.header(stored) != weights.header(self.network):
            if self.trainer.state.fn == "fit":
                raise InputError("the checkpoint holds another network than the config; use the run's own config.yaml")
            self.network = stored

    def on_train_end(self) -> None:
        if self.trainer.is_global_zero and not getattr(self.trainer, "fast_dev_run", False):
            weights.save(self._folder / EXPORT, self.network)
            self.print(f"Wrote {self._folder / EXPORT}")
