"""Point2color's generator: a PointNet++ encoder and decoder."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from common.batch import Batch
from common.errors import InputError
from common.lidar import ATTRIBUTES
from common.model import Model
from common.patches import Patching
from point2color_lightning.geometry import PAPER_LEVELS, SCALE, Level, groupings, interpolations, patch_points
from point2color_lightning.layers import Pool, SetAbstraction, mlp

_GUIDE_CHANNELS = 6
_FLATTEST = 0.02  # of contrasts: rounding must not be magnified
_RESIDUAL = 0.25  # of the contrast, for an output of 1
_CLASSES = 20  # ASPRS codes up to 18, and any other
# The attributes that each input reads, and the channels that it adds.
_INPUTS = {
    "intensity": (["intensity"], 1),
    "returns": (["return_number", "number_of_returns"], 2),
    "class": (["classification"], _CLASSES),
}


class PointNet2(Model):
    """Colors a patch from its shape. The defaults are the slides', and where they are silent the authors' script's.

    Args:
        patching: What it sees at a time.
        inputs: What it reads besides the positions.
        levels: The encoder's set abstractions.
        summary: Widths of the PointNet over the whole patch. With none, there is no such level.
        decoder: Widths of each feature propagation: the summary's, then one for each level, last level first.
        head: Widths of the layers before the colors.
        dropout: After each of those.
        norm: Normalize each point's features.
        guide: Read each point's guide color and its place in that voxel, and predict the difference. Training sets it.
    """

    architecture = "pointnet2"

    def __init__(
        self,
        patching: Patching = Patching(),  # noqa: B008 (it is frozen)
        inputs: Sequence[Literal["intensity", "returns", "class"]] = (),
        levels: Sequence[Level] = PAPER_LEVELS,
        summary: Sequence[int] = (256, 512, 1024),
        decoder: Sequence[Sequence[int]] = ((256, 256), (256, 128), (128, 128, 128)),
        head: Sequence[int] = (128, 128),
        dropout: float = 0.5,
        norm: bool = True,
        guide: bool = False,
    ) -> None:
        super().__init__()
        if not levels or len(decoder) != len(levels) + bool(summary) or not all(decoder):
            raise InputError("the generator needs a level, and a list of decoder widths for each and for the summary")
        self.patching = Patching(**patching) if isinstance(patching, dict) else patching  # a header holds dicts
        if not self.patching.points:
            raise InputError("the generator draws a fixed number of points from a patch; make patching.points positive")
        self.levels = [Level(**level) if isinstance(level, dict) else level for level in levels]
        self.inputs, self.recipe = (
            inputs,
            {"guide": guide, "attributes": [a for one in inputs for a in _INPUTS[one][0]]},
        )
        self._settings: dict[str, Any] = {"patching": asdict(self.patching), "levels": list(map(asdict, self.levels))}
        self._settings.update(inputs=inputs, summary=summary, decoder=decoder, head=head, dropout=dropout, norm=norm)
        self._settings.update(guide=guide)

        own = 1 + sum(_INPUTS[name][1] for name in inputs) + _GUIDE_CHANNELS * guide
        widths = [own, *(level.widths[-1] for level in self.levels)]
        self.encoder = nn.ModuleList(SetAbstraction(*pair, norm) for pair in zip(widths, self.levels, strict=False))
        self.summary = Pool([widths[-1] + 3, *summary], norm) if summary else None
        width, self.decoder = summary[-1] if summary else widths.pop(), nn.ModuleList()
        for layers in decoder:
            self.decoder.append(mlp([width + widths.pop(), *layers], norm))
            width = layers[-1]
        self.head = nn.Sequential()
        for outputs in head:
            self.head.extend([mlp([width, outputs], False), nn.Dropout(dropout)])
            width = outputs
        self.head.append(nn.Linear(width, 3))
        for values in self.head[-1].parameters() if guide else ():  # it starts from the guide's own colors
            nn.init.zeros_(values)

    def for_task(self, guided: bool, upright: bool) -> Model:
        assert self.patching is not None
        # With a guide it colors every point itself, and an object has no strays to leave out.
        neighbors = self.patching.neighbors if upright and not guided else 0
        patching = replace(self.patching, cubes=not upright, neighbors=neighbors)
        if (guided, patching) == (self.recipe["guide"], self.patching):
            return self
        changed: dict[str, Any] = {"guide": guided, "patching": patching}
        return PointNet2(**self.settings | changed)

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings

    def features(self, batch: Batch) -> Tensor:
        """Return each point's height, and the inputs that were asked for."""
        points = patch_points(batch)
        columns = [points.xyz[:, 2:].asinh() / 2]  # fine near the ground, and tame far from it
        for name in self.recipe["attributes"]:
            if not batch.present[:, ATTRIBUTES.index(name)].all():
                raise InputError(f"these weights read {name}, which the cloud lacks; use weights trained without it")
        for name in self.inputs:
            assert batch.attributes is not None
            values = batch.attributes[:, [ATTRIBUTES.index(one) for one in _INPUTS[name][0]]].clamp(min=0)
            if name == "intensity":  # each scanner has its own scale
                parts = values.split(points.samples.diff().tolist())
                columns.append(
                    torch.cat([(part / part.median().clamp(min=1e-6)).clamp(max=8).log1p() for part in parts])
                )
            elif name == "returns":
                columns.append(values.clamp(min=1).log())
            else:
                columns.append(nn.functional.one_hot(values[:, 0].clamp(max=_CLASSES - 1).long(), _CLASSES).float())
        return torch.cat(columns, 1)

    def forward(self, batch: Batch) -> Tensor:
        balls, skips = groupings(batch, self.levels), [self.features(batch)]
        if self.recipe["guide"]:
            base, contrast, told = _guidance(batch)
            skips = [torch.cat([skips[0], told], 1)]
        for layer, grouping in zip(self.encoder, balls, strict=True):
            skips.append(layer(skips[-1], grouping))
        spreads: list[Any] = interpolations(batch, self.levels)
        if self.summary:
            top = balls[-1].centers
            x = self.summary(torch.cat([skips[-1], top.xyz / SCALE], 1), top.samples)
            spreads.append(lambda summary: summary.index_select(0, top.owner))
        else:
            x = skips.pop()
        for layers in self.decoder:
            x = layers(torch.cat([spreads.pop()(x), skips.pop()], 1))
        return base + _RESIDUAL * contrast * self.head(x) if self.recipe["guide"] else self.head(x).sigmoid()


def _guidance(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Return each point's guide color, its patch's contrast, and its inputs: the normalized color and its offset."""
    members, owner = batch.grid.members, patch_points(batch).owner
    base = batch.pooled.color.index_select(0, members.parent)
    moments = [torch.std_mean(own, 0, correction=0) for own in base.split(batch.samples.diff().tolist())]
    spread, mean = map(torch.stack, zip(*moments, strict=True))
    contrast = (spread.mean(1, keepdim=True) + _FLATTEST).index_select(0, owner)
    return (
        base,
        contrast,
        torch.cat([(base - mean.index_select(0, owner)) / contrast, 4 * members.unsort(members.offset)], 1),
    )
