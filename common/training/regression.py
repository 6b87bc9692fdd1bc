"""Training any model by one loss on its colors."""

from typing import Any, Literal

import torch
from torch import Tensor

from common.batch import Batch
from common.model import Model
from common.ops.packed import sample_sums
from common.optimizers import OptimizerName, make_optimizer
from common.training.module import ColorModule

Loss = Literal["mse", "log", "l1"]
Schedule = Literal["step", "linear"]
_MSE_FLOOR = 3e-6  # about twice the error of rounding to 8 bits: plain crops must not rule the log loss
_STEP_EPOCHS, _PAPER_EPOCHS = 10, 25


class RegressionModule(ColorModule):
    """Any model, and a recipe without critics.

    Args:
        network: A subclass of `common.model.Model`.
        weights: Start from these, and take the network from them.
        loss: The batch's mean squared error; the mean of each sample's logarithm of it, which is its PSNR; or L1.
        optimizer: Adam with L2 decay, AdamW, or SOAP.
        lr: The peak learning rate.
        weight_decay: The optimizer's weight decay.
        schedule: A tenth every 10 epochs, or every 40% of a budget; or a warm-up, a plateau and a linear fall to zero.
        backend: Which implementation of the operations runs.
    """

    def __init__(
        self,
        network: Model,
        weights: str = "",
        loss: Loss = "log",
        optimizer: OptimizerName = "soap",
        lr: float = 2e-3,
        weight_decay: float = 0.03,
        schedule: Schedule = "linear",
        backend: str = "auto",
    ) -> None:
        super().__init__(network, weights, backend)
        self.loss, self.optimizer, self.schedule = loss, optimizer, schedule
        self.lr, self.weight_decay = lr, weight_decay

    def training_step(self, batch: Batch, index: int) -> Tensor:
        assert batch.rgb is not None
        with self.seeded():
            difference = self(batch) - batch.rgb
        errors = (difference.abs() if self.loss == "l1" else difference.square()).mean(1) * batch.scored
        bounds = batch.samples if self.loss == "log" else batch.samples[:: len(batch.ids)]
        means = sample_sums(errors, bounds) / sample_sums(batch.scored, bounds).clamp(min=1)
        loss = ((means + _MSE_FLOOR).log() if self.loss == "log" else means).mean()
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.ids))
        return loss + sum(self.network.own_losses(batch).values())

    def configure_optimizers(self) -> Any:
        optimizer = make_optimizer(self.optimizer, self.parameters(), self.lr, self.weight_decay)
        if self.schedule == "linear":
            scheduler = self.linear_schedule(optimizer)
        elif budget := self.budget:
            scheduler = torch.optim.lr_scheduler.LambdaLR(
                optimizer, lambda _: 0.1 ** (budget.share * _PAPER_EPOCHS // _STEP_EPOCHS)
            )
        else:
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, _STEP_EPOCHS, gamma=0.1)]
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]
