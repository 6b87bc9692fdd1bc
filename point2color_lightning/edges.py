"""Move a soft picture's changes of color onto the edges that the points show.

Aerial photos lean and lie a little off their LiDAR, so a network that learns from them hedges every edge over meters.
A guided filter (He, Sun and Tang, 2010) finds how color goes with height, intensity and roughness round each place;
each point then gets the color that goes with how it differs from its surroundings.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from common.ops.bilinear import bilinear
from point2color_lightning.terrain import Guides, box_sum

_BLOCK = 4  # cells: one fit for each block, over 3 by 3 blocks
_RIDGE = 0.003
_OWN_INTENSITY = 0.3  # the rest is its cell's mean, since a single return's is noisy


def edge_terms(colors: Tensor, guides: Guides) -> Tensor:
    """Return (H, W, 16) for `sharpened`, from one sample's (3, H, W) colors and its guides."""
    values, weight, count = guides.values, guides.weight[None], len(guides.values)

    def local(fields: Tensor) -> Tensor:
        return box_sum(avg_pool2d(fields, _BLOCK), 1)

    weighted, total = torch.cat([values, colors]) * weight, local(weight) + 1e-6
    means = local(weighted) / total
    products = torch.stack([local(weighted * guide) for guide in values]) / total
    covariance = (products - means[:count, None] * means).permute(2, 3, 0, 1)
    within = torch.diag_embed((local(guides.variances) / total).permute(1, 2, 0) + _RIDGE)
    slopes = torch.linalg.solve(covariance[..., :count] + within, covariance[..., count:]).permute(2, 3, 0, 1)
    slopes = interpolate(slopes.contiguous(), scale_factor=_BLOCK, mode="bilinear")
    around = box_sum(box_sum(torch.cat([weighted[:count], weight]), 2), 1)
    shares = values.new_tensor([0, 1 - _OWN_INTENSITY, *[1] * (count - 2)])[:, None, None]
    offsets = values * shares - around[:-1] / around[-1].clamp(min=1e-6)
    terms = torch.cat([(slopes * offsets[:, None]).sum(0), slopes[0], slopes[1] * _OWN_INTENSITY])
    return pad(terms.permute(1, 2, 0), (0, 7)).contiguous()  # a whole vector, which `bilinear` reads fastest


def sharpened(colors: Tensor, terms: Tensor, place: Tensor, own: Tensor) -> Tensor:
    """Change (N, 3) colors in place, given one raster's terms and the points' (N, 2) first two guides."""
    found = bilinear(terms, place)
    return colors.add_(found[:, :3]).addcmul_(found[:, 3:6], own[:, :1]).addcmul_(found[:, 6:9], own[:, 1:])
