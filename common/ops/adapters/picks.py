"""What the adapters to other packages' farthest-point sampling share."""

import torch
from torch import Tensor


def distinct(chosen: Tensor, points: int) -> Tensor:
    """Mend (B, K) picks among so many points. Once only duplicates are left, others repeat a pick; we take the rest.

    Padding is -1, and may become anything.
    """
    ranks = torch.arange(chosen.shape[1], device=chosen.device).expand_as(chosen)
    first = ranks.new_full((len(chosen), points), points).scatter_reduce_(1, chosen.clamp(min=0), ranks, "amin")
    return first.argsort(dim=1, stable=True)
