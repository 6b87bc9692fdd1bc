"""CU-Net's switches."""

from dataclasses import dataclass
from typing import Literal

from common.errors import InputError


@dataclass(frozen=True)
class Settings:
    """The network. The defaults are the paper's, and each switch is one change from it.

    Args:
        width: Channels in the trunk: the paper's K.
        depth: Blocks in the trunk.
        stencil: Voxels that a convolution reads: the cube, the cube less its corners, or the faces alone.
        block: Two convolutions with batch norm; one residual convolution; or one that a linear layer gates.
        differences: Feed the trunk color differences from the neighbors over the local contrast, in place of RGB.
        geometry: Feed it the shape of each voxel's dense points, the contrast and the kind of guide too.
        head: The paper's MLP on feature and offset, or a field of ridges whose planes and colors each voxel predicts.
        ridges: Ridges in a voxel's field.
        blends: If above 0, the ridges' colors are blends of color differences, spread by this many convolutions.
        chroma: Blend the differences of hue a second time, apart: noise and codecs harm them most.
        centered: Shift a voxel's colors to average to the guide's, where that is an exact mean.
        context: Convolutions on a grid four times as coarse, after the trunk. With no guide, 0 means 3.
    """

    width: int = 64
    depth: int = 4
    stencil: Literal[7, 19, 27] = 27
    block: Literal["paper", "plain", "gated"] = "paper"
    differences: bool = False
    geometry: bool = False
    head: Literal["mlp", "field"] = "mlp"
    ridges: int = 16
    blends: int = 0
    chroma: bool = False
    centered: bool = False
    context: int = 0

    def __post_init__(self) -> None:
        for name, least in (("width", 4), ("depth", 1), ("ridges", 1), ("blends", 0), ("context", 0)):
            if getattr(self, name) < least:
                raise InputError(f"the network's {name} is {getattr(self, name)}; make it at least {least}")
