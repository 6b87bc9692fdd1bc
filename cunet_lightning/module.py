"""How CU-Net trains."""

from dataclasses import asdict

from common.model import Model
from common.optimizers import OptimizerName
from common.training.regression import Loss, RegressionModule, Schedule
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_weights
from cunet_lightning.settings import Settings


class CUNetModule(RegressionModule):
    """CU-Net and its training recipe. The defaults are the paper's.

    Args:
        network: The network's switches.
        weights: Start from these, and take the network from them: a shipped name or a file.
        loss: The batch's mean squared error; the mean of each sample's logarithm of it, which is its PSNR; or L1.
        optimizer: Adam with L2 decay, AdamW, or SOAP.
        lr: The peak learning rate.
        weight_decay: The optimizer's weight decay.
        schedule: A tenth every 10 epochs, or every 40% of a budget; or a warm-up, a plateau and a linear fall to zero.
        backend: Which implementation of the operations runs.
    """

    def __init__(
        self,
        network: Settings = Settings(),  # noqa: B008 (it is frozen)
        weights: str = "",
        loss: Loss = "mse",
        optimizer: OptimizerName = "adam",
        lr: float = 1e-3,
        weight_decay: float = 1e-4,
        schedule: Schedule = "step",
        backend: str = "auto",
    ) -> None:
        super().__init__(CUNet(**asdict(network)), weights, loss, optimizer, lr, weight_decay, schedule, backend)

    def load(self, source: str) -> Model:
        return load_weights(source)
