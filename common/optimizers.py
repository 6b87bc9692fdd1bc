"""The optimizers and the learning-rate schedule that both models train with."""

from collections.abc import Callable, Iterable
from typing import Literal

from torch import Tensor, optim

OptimizerName = Literal["adam", "adamw", "soap"]
_WARM_UP_STEPS = 100
_LONGEST_WARM_UP = 0.1  # as a share of the run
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
    optimizer: optim.Optimizer, total: float | Callable[[int], float], warm_up: float = _WARM_UP_STEPS
) -> optim.lr_scheduler.LRScheduler:
    """Return a warm-up, a plateau and a linear fall to zero: over `total` steps, or as a function's share nears 1."""

    def factor(step: int) -> float:
        share = total(step) if callable(total) else step / total
        return max(0, min(max((step + 1) / warm_up, share / _LONGEST_WARM_UP), 1, (1 - share) / (1 - _FLAT_SHARE)))

    return optim.lr_scheduler.LambdaLR(optimizer, factor)
