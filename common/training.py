"""What every LightningModule shares: scoring whole clouds, checkpoint headers and export."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from common import weights
from common.batch import Batch
from common.errors import InputError
from common.metrics import errors
from common.model import Model
from common.ops.backends import check_backend, use_backend
from common.tiling import predict

EXPORT = "weights.safetensors"
_BEST_PSNR = 100.0  # a flawless cloud must not make the mean infinite


class ColorModule(LightningModule):
    """Scores its network through the same tiled inference that users run. Subclasses add the training step."""

    def __init__(self, network: Model, backend: str = "auto") -> None:
        super().__init__()
        self.network, self.backend = network, backend
        self.scores: dict[str, dict[str, float]] = {}  # of the latest validation or test, by sample id

    def setup(self, stage: str) -> None:
        check_backend(self.backend, self.trainer.strategy.root_device.type)

    def forward(self, batch: Batch) -> Tensor:
        with use_backend(self.backend):
            return self.network(batch)

    def validation_step(self, batch: Batch, index: int) -> None:
        assert batch.rgb is not None

        def score(colors: Tensor, true: Tensor = batch.rgb) -> dict[str, float]:
            found = errors(colors[batch.scored].cpu().numpy(), true[batch.scored].cpu().numpy())
            return found | {"psnr": min(found["psnr"], _BEST_PSNR)}

        with use_backend(self.backend):
            scores = score(predict(self.network, batch))
        if batch.guide:
            scores["gain"] = scores["psnr"] - score(batch.guide.color[batch.grid.members.parent])["psnr"]
        self.scores[batch.ids[0]] = scores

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
        columns = defaultdict(list)
        for name, scores in self.scores.items():
            for metric, value in scores.items():
                columns[f"{split}/{metric}"].append(value)
                columns[f"{split}/{metric}_{name.rpartition('@')[2]}x"].append(value)
        for key, values in columns.items():
            self.log(key, fmean(values), prog_bar=key == f"{split}/psnr", sync_dist=True)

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
        folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)  # every process must ask
        if self.trainer.is_global_zero and not getattr(self.trainer, "fast_dev_run", False):
            weights.save(folder / EXPORT, self.network)
            self.print(f"Wrote {folder / EXPORT}")
