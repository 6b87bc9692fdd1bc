"""The default generator: a U-Net on maps of the ground, and a small head on each point."""

import copy
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from common.batch import UNGUIDED_RATIO, Batch
from common.errors import InputError
from common.lidar import ATTRIBUTES
from common.model import Model
from common.ops.raster_mlp import raster_mlp
from common.ops.retouch import retouch
from common.patches import SURVEY_SPACING, Patching
from point2color_lightning.edges import edge_terms
from point2color_lightning.looks import JUDGED, Looks
from point2color_lightning.maps import MAPS, TRAITS, Guides, own_guides
from point2color_lightning.terrain import Terrain, terrain

_CODE = 16  # channels that the points read
_GRAY, _CONTRAST = 0.45, 0.25  # colors start near this gray, and move this far for a unit of output
_BEYOND = 12  # meters past the convolutions' reach. The maps look farther, but hardly move a color from there


def _conv(inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / inputs) ** 0.5 / size)
    return layer


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _conv(width, width, 3, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x.relu()).add_(x)


class TerrainUNet(Model):
    """Colors airborne LiDAR of any density, from whichever attributes it has.

    Args:
        widths: Channels at cells of 1 m, 2 m, 4 m and so on; at least three.
        depths: Convolutions at each size on the way down. One more follows on the way up.
        turn: In training, flip and swap the maps' axes. Slope and shade keep their compass directions.
        looks: Folders of the training data that each hold one survey. Each gets its own brightness and tint.
        sharpness: How strongly colors are moved onto the points' edges, outside training. 0 leaves them as they are.
        saturation: Multiplies the colors' distance from gray, outside training. An L1 loss dulls them.
        dropout: The share of channels that training drops wherever a coarser level feeds a finer one.
    """

    architecture = "terrain_unet"
    overhead = True
    training_patch = Patching(side=95.9, context=95.9, points=0, neighbors=0)  # within 96 cells

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 64, 96),
        depths: Sequence[int] = (0, 2, 2, 3),
        turn: bool = True,
        looks: Sequence[str] = ("all",),
        sharpness: float = 1.0,
        saturation: float = 1.0,
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        if not 3 <= len(widths) == len(depths) <= 6 or min(widths) < 1 or min(depths) < 0 or not looks:
            raise InputError("the U-Net needs three to six positive widths, a depth of 0 or more for each, and a look")
        self.widths, self.depths, self.turn = widths, depths, turn
        self.sharpness, self.saturation = sharpness, saturation
        self.recipe = {"guide": False, "attributes": list(ATTRIBUTES)}
        entries = [_conv(MAPS, widths[0], 3), *(_conv(*pair, 2, 2, 0.7) for pair in pairwise(widths))]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(_Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(_conv(wide, narrow, 1, gain=0.5) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList([_conv(widths[0], _CODE, 3, gain=0.5), *map(_Residual, widths[1:-1])])
        self.traits, self.colors = nn.Linear(TRAITS, _CODE), nn.Linear(_CODE, 3)
        self.looks, self.dropout = Looks(looks), nn.Dropout2d(dropout)
        nn.init.constant_(self.traits.bias, 0.5)
        self.to(memory_format=torch.channels_last)

    @property
    def settings(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("widths", "depths", "turn", "sharpness", "saturation")}
        return plain | {"looks": self.looks.names, "dropout": self.dropout.p}

    @property
    def reach(self) -> int:
        convolutions = sum((depth + 1) * 2**level for level, depth in enumerate(self.depths))
        return math.ceil((convolutions + _BEYOND) / (UNGUIDED_RATIO * SURVEY_SPACING))

    def _terrain(self, batch: Batch) -> Terrain:
        plans, key = batch.grid.plans, ("terrain", 2 ** (len(self.widths) - 1), not self.training)
        if key not in plans:
            with torch.autocast(batch.xyz.device.type, enabled=False):
                plans[key] = terrain(batch, *key[1:])
        return plans[key]

    @torch.no_grad()
    def settled(self, ground: Iterable[Batch]) -> TerrainUNet:
        if self.looks.fixed or not (maps := [self._terrain(batch).maps for batch in ground]):
            return self
        model, areas = copy.deepcopy(self), torch.cat([one[:, 0].sum((1, 2)) for one in maps]) + 1e-3
        model.looks.blend.copy_((areas / areas.sum() @ torch.cat(list(map(self.looks.resemblance, maps)))).softmax(0))
        model.looks.fixed.fill_(JUDGED)
        return model

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"look": self.looks.loss(self._terrain(batch).maps, batch.ids)}

    def forward(self, batch: Batch) -> Tensor:
        maps, guides, rows, place, traits = self._terrain(batch)
        code = (self._turned if self.training and self.turn else self._code)(maps).permute(0, 2, 3, 1).float()
        counts = torch.searchsorted(rows, batch.samples).diff().tolist()
        with torch.autocast(batch.xyz.device.type, enabled=False):
            samples = zip(code, *self.looks(batch.ids), place.split(counts), traits.split(counts), strict=True)
            parts = [self._points(Guides(*(one[b] for one in guides)), *own) for b, own in enumerate(samples)]
        colors = parts[0] if len(parts) == 1 else torch.cat(parts)
        return colors if len(rows) == len(batch.xyz) else torch.zeros_like(batch.xyz).index_copy_(0, rows, colors)

    def _points(
        self, guides: Guides, code: Tensor, tint: Tensor, shift: Tensor, place: Tensor, traits: Tensor
    ) -> Tensor:
        """Return the colors of one sample's points."""
        if self.training:  # places get no gradient; this adds 0, and gives the shift one
            north, east = torch.gradient(code.detach(), dim=(0, 1))
            code = code + east * (shift - shift.detach())[0] + north * (shift - shift.detach())[1]
        else:
            tint = tint.mean(1, keepdim=True).lerp(tint, self.saturation)
        mixing = tint[:3] * _CONTRAST
        first = self.traits.weight.T, self.traits.bias
        last = self.colors.weight.T @ mixing, self.colors.bias @ mixing + tint[3] + _GRAY
        colors = raster_mlp(code, place, shift, traits, first, last)
        if self.training or not self.sharpness:
            return colors
        height, width = (torch.arange(side, device=code.device) + 0.5 for side in code.shape[:2])
        centers = torch.stack(torch.meshgrid(width, height, indexing="xy"), 2).flatten(0, 1)
        cells = raster_mlp(code, centers, shift * 0, guides.traits.flatten(0, 1), first, last)
        terms = edge_terms(cells.T.unflatten(1, code.shape[:2]) * self.sharpness, guides)
        return self.looks.tamed(retouch(colors, terms, place, own_guides(traits)))

    def _code(self, maps: Tensor) -> Tensor:
        skips = [maps.contiguous(memory_format=torch.channels_last)]
        for level, layers in enumerate(self.down):
            skips.append(layers(skips[-1].relu() if level else skips.pop()))
        x = skips.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            x = interpolate(narrow(self.dropout(x.relu())), scale_factor=2, mode="bilinear").add_(skips.pop())
            x = up(x if skips else x.relu_())
        return x

    def _turned(self, maps: Tensor) -> Tensor:
        *flips, swap = torch.randint(2, (3,)).tolist()
        axes, order = [axis for axis, flip in zip((2, 3), flips, strict=True) if flip], (2, 2 + swap)
        return self._code(maps.flip(axes).transpose(*order)).transpose(*order).flip(axes)
