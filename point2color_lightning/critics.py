"""The two critics. Neither mixes samples, as batch norm would: the gradient penalty is a sample's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from common.batch import Batch
from point2color_lightning.geometry import PAPER_LEVELS, Camera, Level, depth, groupings
from point2color_lightning.layers import Pool, SetAbstraction, mlp

Scores = tuple[Tensor, Tensor]  # (S,) scores, and the (B + 1,) bounds of each sample's


@dataclass(frozen=True)
class PointCriticSettings:
    """The PointNet++ critic of colored points.

    Args:
        weight: Of its term in the generator's loss. 0 leaves the critic out.
        levels: Its set abstractions. Those shaped like the generator's share their indices.
        width: Of the layer before the score.
        scores: One a patch, as in the slides, or one for each point that is left, as in the authors' script.
    """

    weight: float = 1.0
    levels: Sequence[Level] = PAPER_LEVELS
    width: int = 128
    scores: Literal["patch", "point"] = "patch"


@dataclass(frozen=True)
class ImageCriticSettings:
    """The pix2pix critic of rendered pictures.

    Args:
        weight: Of its term in the generator's loss. 0 leaves the critic out.
        widths: Of its 4x4 convolutions with stride 2.
        depth: Show it the rendered heights too.
    """

    weight: float = 1.0
    widths: Sequence[int] = (64, 128, 256)
    depth: bool = True


class PointCritic(nn.Module):
    def __init__(self, settings: PointCriticSettings) -> None:
        super().__init__()
        self.settings, widths = settings, [3, *(level.widths[-1] for level in settings.levels)]
        self.encoder = nn.ModuleList(
            SetAbstraction(*pair, False) for pair in zip(widths, settings.levels, strict=False)
        )
        self.hidden = (Pool if settings.scores == "patch" else mlp)([widths[-1], settings.width], False)
        self.score = nn.Linear(settings.width, 1)

    def forward(self, colors: Tensor, batch: Batch) -> Scores:
        x, bounds = 2 * colors - 1, batch.samples
        for layer, grouping in zip(self.encoder, groupings(batch, self.settings.levels), strict=True):
            x, bounds = layer(x, grouping), grouping.centers.samples
        if self.settings.scores == "point":
            return self.score(self.hidden(x))[:, 0], bounds
        return self.score(self.hidden(x, bounds))[:, 0], torch.arange(len(bounds), device=x.device)


class ImageCritic(nn.Module):
    """A PatchGAN: one score for each overlapping square of the picture."""

    def __init__(self, settings: ImageCriticSettings, camera: Camera) -> None:
        super().__init__()
        self.settings, self.camera, self.layers = settings, camera, nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise([3 + settings.depth, *settings.widths])):
            norm = [nn.InstanceNorm2d(outputs)] * (index > 0)
            self.layers.extend([nn.Conv2d(inputs, outputs, 4, 2, 1), *norm, nn.LeakyReLU(0.2)])
        self.layers.extend([nn.ZeroPad2d((2, 1, 2, 1)), nn.Conv2d(settings.widths[-1], 1, 4, bias=False)])

    def forward(self, images: Tensor, batch: Batch) -> Scores:
        scores = self.layers(torch.cat([images, depth(batch, self.camera)], 1) if self.settings.depth else images)
        return scores.flatten(), torch.arange(len(scores) + 1, device=scores.device) * scores[0].numel()
