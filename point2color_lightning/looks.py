"""A photo's brightness, tint and offset, kept apart from the ground that it shows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, cross_entropy

from common.ops.packed import beside
from point2color_lightning.maps import MAPS

JUDGED, TAUGHT = 1, 2  # by the judge, or by learning other colors under the blend
_PURPLE_KEPT = 0.2  # of the amount by which green lies below both red and blue
_MAX_SHIFT = 2  # meters
_WIDTH = 32


class Looks(nn.Module):
    """An affine map of RGB and a shift for each survey in training, and a judge of which one some ground resembles.

    A network that guessed the look from each spot would paint one scene in patches of several photos. One that had
    to bear with photos a meter or two off their points would blur every edge.
    """

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.changes = nn.Parameter(torch.zeros(len(names), 4, 3))
        self.shifts = nn.Parameter(torch.zeros(len(names), 2))
        self.judge = nn.Sequential(nn.Conv2d(MAPS, _WIDTH, 2, 2), nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 2, 2), nn.ReLU())
        self.verdict = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, len(names)))
        self.blend = nn.Buffer(torch.full([len(names)], 1 / len(names)))
        self.fixed = nn.Buffer(torch.zeros(()))  # JUDGED or TAUGHT once the blend is not to change

    def labels(self, ids: Sequence[str]) -> Tensor:
        """Return the look whose folder each sample's file lies in, or -1."""
        folders = (name.split("/")[:-1] for name in ids)
        found = [next((at for at, look in enumerate(self.names) if look in own), -1) for own in folders]
        return beside(self.blend, found, torch.int64)

    def resemblance(self, maps: Tensor) -> Tensor:
        """Return (B, K) logits."""
        filled = avg_pool2d(maps[:, :1], 4)
        return self.verdict((self.judge(maps) * filled).sum((2, 3)) / filled.sum((2, 3)).clamp(min=1e-3)).float()

    def loss(self, maps: Tensor, ids: Sequence[str]) -> Tensor:
        return cross_entropy(self.resemblance(maps), self.labels(ids), ignore_index=-1, reduction="sum") / len(ids)

    def forward(self, ids: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return (B, 4, 3) maps of [r, g, b, 1] and (B, 2) shifts: the blend's, or in training a sample's own."""
        blends = self.blend.expand(len(ids), -1)
        if self.training:
            labels = self.labels(ids)
            blends = torch.cat([torch.eye(len(self.names), device=blends.device), self.blend[None]])[labels]
            self.fixed.masked_fill_((labels < 0).any(), TAUGHT)
        tints = torch.eye(4, 3, device=blends.device) + torch.tensordot(blends, self.changes, 1)
        return tints, blends @ (self.shifts * 2).tanh() * _MAX_SHIFT

    def tamed(self, colors: Tensor) -> Tensor:
        """Take the purple out of (N, 3) colors in place, unless a user's examples may have asked for it.

        A roof that could be red or blue but not green averages to it, though next to no roof has it.
        """
        if self.fixed != TAUGHT:
            red, green, blue = colors.T
            green.add_(torch.minimum(red, blue).sub_(green).relu_(), alpha=1 - _PURPLE_KEPT)
        return colors
