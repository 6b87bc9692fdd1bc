"""Training measured in points seen, so that models with different steps can be given the same."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from common.batch import Batch


class Budget(Callback):
    """Counts all processes' points and the seconds, across resumptions. Above 0, `points` ends the run."""

    def __init__(self, points: int = 0) -> None:
        self.points, self.seen, self.seconds, self._since = points, 0, 0.0, 0.0

    @property
    def share(self) -> float:
        return min(self.seen / self.points, 1)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._since = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Batch, index: int) -> None:
        points = len(batch.xyz)
        if trainer.world_size > 1:
            points = int(trainer.strategy.reduce(torch.tensor(points, device=module.device), reduce_op="sum"))
        self.seen += points

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self.seconds, self._since = self.seconds + (now := time.monotonic()) - self._since, now
        module.log("train/points", float(self.seen), batch_size=1)
        trainer.should_stop |= 0 < self.points <= self.seen

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self.seen, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seen, self.seconds = state_dict["seen"], state_dict["seconds"]
