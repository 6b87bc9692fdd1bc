"""How CU-Net trains."""

from dataclasses import asdict
from typing import Any, Literal

import torch
from torch import Tensor

from common.batch import Batch
from common.optimizers import OptimizerName, linear_schedule, make_optimizer
from common.training import ColorModule
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_upsampler
from cunet_lightning.settings import Settings

_MSE_FLOOR = 3e-6  # about twice the error of rounding to 8 bits: plain crops must not rule the log loss


class CUNetModule(ColorModule):
    """CU-Net and its training recipe. The defaults are the paper's.

    Args:
        network: The network's switches.
        weights: Start from these, and take the network from them: a shipped name or a file.
        loss: The batch's mean squared error, or the mean of each sample's logarithm of it, which is its PSNR.
        optimizer: Adam with L2 decay, AdamW, or SOAP.
        lr: The peak learning rate.
        weight_decay: The optimizer's weight decay.
        schedule: A tenth every 10 epochs; or a warm-up, a plateau and a linear fall to zero.
        backend: Which implementation of the operations runs.
    """

    def __init__(
        self,
        network: Settings = Settings(),  # noqa: B008 (it is frozen)
        weights: str = "",
        loss: Literal["mse", "log"] = "mse",
        optimizer: OptimizerName = "adam",
        lr: float = 1e-3,
        weight_decay: float = 1e-4,
        schedule: Literal["step", "linear"] = "step",
        backend: str = "auto",
    ) -> None:
        super().__init__(load_upsampler(weights).train() if weights else CUNet(**asdict(network)), backend)
        self.loss, self.optimizer, self.schedule = loss, optimizer, schedule
        self.lr, self.weight_decay = lr, weight_decay

    def training_step(self, batch: Batch, index: int) -> Tensor:
        assert batch.rgb is not None
        squared = (self(batch) - batch.rgb).square().mean(1) * batch.scored
        lengths = batch.samples.diff().tolist() if self.loss == "log" else [len(squared)]
        parts = zip(squared.split(lengths), batch.scored.split(lengths), strict=True)
        mse = torch.stack([errors.sum() / scored.count_nonzero().clamp(min=1) for errors, scored in parts])
        loss = ((mse + _MSE_FLOOR).log() if self.loss == "log" else mse).mean()
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.ids))
        return loss

    def configure_optimizers(self) -> Any:
        optimizer = make_optimizer(self.optimizer, self.parameters(), self.lr, self.weight_decay)
        if self.schedule == "step":
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, step_size=10, gamma=0.1)]
        scheduler = linear_schedule(optimizer, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]
