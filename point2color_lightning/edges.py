"""Move a soft picture's changes of color onto the edges that the points show.

Aerial photos lean and lie a little off their LiDAR, so a network that learns from them hedges every edge over meters.
A guided filter (He, Sun and Tang, 2010) finds how color goes with height, intensity and roughness round each place;
each point then gets the color that goes with how it differs from its surroundings. Where the points are far denser
than any in training, what stands out of them is also lit, and what lies between is shaded.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from common.ops.packed import beside
from common.ops.retouch import TERMS
from point2color_lightning.maps import Guides, box_sum

_BLOCK = 4  # cells: one fit for each block, over 3 by 3 blocks
_RIDGE = 0.003
_RELIEF, _DENSE = 0.045, 12.0  # the light's strength, full at twice these points a square meter and none below them
_OWN_INTENSITY = 0.3  # the rest is its cell's mean, since a single return's is noisy


def edge_terms(colors: Tensor, guides: Guides) -> Tensor:
    """Return the raster for `retouch`, from one sample's (3, H, W) colors and its guides."""
    values, weight, count = guides.values, guides.weight[None], len(guides.values)

    def local(fields: Tensor) -> Tensor:
        return box_sum(avg_pool2d(fields, _BLOCK), 1)

    weighted, total = torch.cat([values, colors]) * weight, local(weight) + 1e-6
    means = local(weighted) / total
    products = torch.stack([local(weighted * guide) for guide in values]) / total
    covariance = (products - means[:count, None] * means).permute(2, 3, 0, 1)
    within = torch.diag_embed((local(guides.variances) / total).permute(1, 2, 0) + _RIDGE)
    slopes = torch.linalg.solve_ex(covariance[..., :count] + within, covariance[..., count:]).result
    slopes = interpolate(slopes.permute(2, 3, 0, 1).contiguous(), scale_factor=_BLOCK, mode="bilinear")
    around = box_sum(box_sum(torch.cat([weighted[:count], weight]), 2), 1)
    shares = beside(values, [0, 1 - _OWN_INTENSITY, *[1] * (count - 2)])[:, None, None]
    offsets = values * shares - around[:-1] / around[-1].clamp(min=1e-6)
    density = interpolate((local(guides.count[None]) / total)[None], scale_factor=_BLOCK, mode="bilinear")[0]
    light = (density / _DENSE - 1).clamp_(0, 1).mul_(_RELIEF)
    terms = torch.cat(
        [(slopes * offsets[:, None]).sum(0), slopes[0], slopes[1] * _OWN_INTENSITY, light, guides.level[None]]
    )
    return pad(terms.permute(1, 2, 0), (0, TERMS - len(terms)))
