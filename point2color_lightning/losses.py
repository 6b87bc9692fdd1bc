"""Point2color's losses."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from common.ops.packed import owners, sample_sums
from point2color_lightning.critics import Scores

Objective = Literal["wasserstein", "least_squares"]


def _judged(scores: Scores, real: bool, objective: Objective) -> Tensor:
    """Return each sample's loss for scores that should say real, or fake."""
    values, bounds = scores
    losses = (values - float(real)).square() if objective == "least_squares" else -values if real else values
    return sample_sums(losses, bounds) / bounds.diff()


def generator_loss(fake: Scores, objective: Objective) -> Tensor:
    """Return -E[D(fake)], or E[(D(fake) - 1)^2]."""
    return _judged(fake, True, objective).mean()


def critic_loss(real: Scores, fake: Scores, objective: Objective) -> Tensor:
    """Return E[D(fake)] - E[D(real)], or the mean of E[D(fake)^2] and E[(D(real) - 1)^2]."""
    loss = (_judged(fake, False, objective) + _judged(real, True, objective)).mean()
    return loss / 2 if objective == "least_squares" else loss


def gradient_penalty(critic: Callable[[Tensor], Scores], real: Tensor, fake: Tensor, bounds: Tensor) -> Tensor:
    """Return E[(|dD/dx| - 1)^2] at a random blend of each sample, which owns rows bounds[b]:bounds[b + 1].

    The norm is over all of a sample's points or pixels, and D is the mean of its scores.
    """
    shares = torch.rand(len(bounds) - 1, device=real.device)[owners(bounds, len(real))]
    blend = fake.float().lerp(real.float(), shares.view(-1, *[1] * (real.ndim - 1))).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(_judged(critic(blend), False, "wasserstein").sum(), blend, create_graph=True)
    return ((sample_sums(gradient.square(), bounds) + 1e-12).sqrt() - 1).square().mean()


def point_l1(fake: Tensor, real: Tensor, scored: Tensor) -> Tensor:
    """Return the mean absolute error of the scored points."""
    return ((fake - real).abs().sum(1) * scored).sum() / (3 * scored.count_nonzero()).clamp(min=1)
