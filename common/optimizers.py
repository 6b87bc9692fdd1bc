"""The optimizers and the learning-rate schedule that both models train with."""

from collections.abc import Iterable
from typing import Literal

from torch import Tensor, optim

OptimizerName = Literal["adam", "adamw", "soap"]
_WARM_UP_STEPS = 100
_FLAT_SHARE = 0.4


def make_optimizer(
    name: OptimizerName,
    parameters: Iterable[Tensor],
    lr: float,
    decay: float,
    betas: tuple[float, float] = (0.9, 0.999),
) -> optim.Optimizer:
    """Return Adam with L2 decay, AdamW, or SOAP, which has its own betas."""
    if name == "soap":
        from pytorch_optimizer import SOAP  # slow to import

        return SOAP(parameters, lr=lr, weight_decay=decay, betas=(0.95, 0.99), precondition_frequency=20)
    return (optim.Adam if name == "adam" else optim.AdamW)(parameters, lr=lr, weight_decay=decay, betas=betas)


def linear_schedule(
    optimizer: optim.Optimizer, total: float, warm_up: float = _WARM_UP_STEPS
) -> optim.lr_scheduler.LRScheduler:
    """Return a warm-up, a plateau and a linear fall to zero, over `total` steps."""

    def factor(step: int) -> float:
        return max(0, min((step + 1) / min(warm_up, total), 1, (1 - step / total) / (1 - _FLAT_SHARE)))

    return optim.lr_scheduler.LambdaLR(optimizer, factor)
