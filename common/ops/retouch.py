"""Change each point's color by how the point differs from the raster under it."""

from torch import Tensor

from common.ops.backends import implementation
from common.ops.bilinear import bilinear

TERMS = 16
RISE, STEEPNESS = 2.5, 8.0  # the most height that is lit, and one over the height at which the light begins to level


def retouch(colors: Tensor, terms: Tensor, place: Tensor, guides: Tensor) -> Tensor:
    """Return (N, 3): (colors + t[0:3] + t[3:6] guides[0] + t[6:9] guides[1]) (1 + t[9] lit(z - t[10])).

    t is the (H, W, TERMS) raster at each (N, 3) place, guides are (2, N), and `lit` is a signed logarithm.
    It passes no gradient.
    """
    return implementation("retouch", colors.device)(colors.detach(), terms.detach(), place, guides)


def reference(colors: Tensor, terms: Tensor, place: Tensor, guides: Tensor) -> Tensor:
    found = bilinear(terms, place)
    changed = colors + found[:, :3] + found[:, 3:6] * guides[0, :, None] + found[:, 6:9] * guides[1, :, None]
    rise = place[:, 2:] - found[:, 10:11]
    return changed * (1 + found[:, 9:10] * (rise.abs().clamp(max=RISE) * STEEPNESS).log1p().copysign(rise))
