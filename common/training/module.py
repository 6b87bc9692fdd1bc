"""What every LightningModule shares: scoring whole clouds, checkpoint headers and export."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from common import weights
from common.batch import Batch
from common.errors import InputError
from common.metrics.clouds import capped, measure
from common.metrics.colors import errors, realism
from common.model import Model
from common.ops.backends import check_backend, use_backend
from common.optimizers import linear_schedule
from common.patches import Patching
from common.render import Rig
from common.tiling import predict
from common.training.budget import Budget
from common.training.previews import Previews

EXPORT = "weights.safetensors"


class ColorModule(LightningModule):
    """Scores its network through the same tiled inference that users run. Subclasses add the training step.

    With `source`, the network is the one in those weights. Otherwise training fits it to the data's task.
    """

    def __init__(self, network: Model, source: str = "", backend: str = "auto") -> None:
        super().__init__()
        self.network, self.source, self.backend = self.load(source).train() if source else network, source, backend
        self.scores: dict[str, dict[str, float]] = {}  # of the latest validation or test, by sample id

    def load(self, source: str) -> Model:
        return weights.load(Path(source))

    @property
    def patching(self) -> Patching | None:
        """The patches that the datamodule is to cut, in place of crops."""
        return self.network.patching or self.network.training_patch

    @property
    def budget(self) -> Budget | None:
        callbacks = getattr(self._trainer, "callbacks", [])
        return next((one for one in callbacks if isinstance(one, Budget) and one.points), None)

    def _of_data(self, name: str, otherwise: Any) -> Any:
        return getattr(getattr(self.trainer, "datamodule", None), name, otherwise)

    def setup(self, stage: str) -> None:
        check_backend(self.backend, self.trainer.strategy.root_device.type)
        self._folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)  # every process must ask
        self.upright = self._of_data("upright", True)
        if stage == "fit":
            guided = any(self._of_data("ratios", [self.network.recipe["guide"]]))
            if not self.source:
                self.network = self.network.for_task(guided, self.upright)
            elif self.network.recipe["guide"] and not guided:
                raise InputError(f"{self.source}: these weights need a guide; give a --data.ratio above 0")
            if not (self.upright or guided):
                self.network.recipe = self.network.recipe | {"objects": True}  # it measures in spacings, not meters
            weights.check_registered(self.network)

    def linear_schedule(self, optimizer: torch.optim.Optimizer) -> torch.optim.lr_scheduler.LRScheduler:
        if budget := self.budget:
            return linear_schedule(optimizer, lambda _: budget.share)
        return linear_schedule(optimizer, self.trainer.estimated_stepping_batches)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Let the step's number fix its dropout and blends, so that a resumed run draws the same."""
        seeds = np.random.SeedSequence([torch.initial_seed(), self.global_step, self.global_rank])
        with torch.random.fork_rng([self.device] * (self.device.type == "cuda")):
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            yield

    def forward(self, batch: Batch) -> Tensor:
        with use_backend(self.backend):
            return self.network(batch if self.network.recipe["guide"] else batch._replace(guide=None))

    def validation_step(self, batch: Batch, index: int) -> None:
        """Validation takes only the cheap metrics, and testing takes them all."""
        assert batch.rgb is not None

        def scored(values: Tensor) -> np.ndarray:
            return values[batch.scored].cpu().numpy()

        with use_backend(self.backend):
            xyz, true, colors = scored(batch.xyz), scored(batch.rgb), scored(predict(self.network, batch))
        xyz = xyz - xyz[0]  # voxels are whole numbers again, and are rendered as `evaluate` renders them
        constant = None if batch.guide else self._of_data("constant", None)
        if self.trainer.testing:
            scores = capped(measure(colors, true, Rig.around(xyz, self.upright).shown(xyz), constant))
        else:
            scores = capped(errors(colors, true)) | ({} if batch.guide else realism(colors, true, constant))
        if batch.guide:
            nearest = scored(batch.guide.color[batch.grid.members.parent])
            scores["gain"] = scores["psnr"] - capped(errors(nearest, true))["psnr"]
        if scores.get("constant_mae"):
            scores["of_constant"] = scores["mae"] / scores["constant_mae"]
        self.scores[batch.ids[0]] = scores
        self._previews.add(batch.ids[0], xyz, true, colors)

    def test_step(self, batch: Batch, index: int) -> None:
        self.validation_step(batch, index)

    def on_validation_epoch_start(self) -> None:
        self.scores, self._previews = {}, Previews(self.trainer, self._folder / "pictures", self.upright)

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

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
