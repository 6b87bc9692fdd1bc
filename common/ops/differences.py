"""How each voxel's color differs from its neighbors', whatever the brightness and contrast."""

import torch
from torch import Tensor

from common.ops.backends import implementation
from common.ops.neighbor_table import CUBE

COLUMNS = 32
SLOPE = slice(27, 30)
SOFTENING = 0.1  # squared voxels: keeps a neighbor that is almost on top of us from ruling the fit
RIDGE = 0.1  # across a surface nothing fixes the slope, so it is pulled to zero
NOISE_FLOOR = 1 / 255  # differences much smaller than one 8-bit step are not magnified


def differences(color: Tensor, anchor: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Return (V, 3, 32) color differences divided by the local contrast, and that (V,) contrast.

    color (V, 3) lies at anchor (V, 3), in voxels from each voxel's center; table is the 27-neighbor table.
    For each channel, columns 0 to 26 are the neighbors' colors less the voxel's own (0 where there is none),
    27 to 29 the least-squares slope through the anchors, 30 the weighted mean difference, and 31 is zero.
    The contrast is the weighted root mean square difference; the divisor is that plus NOISE_FLOOR.
    It passes no gradient.
    """
    return implementation("differences", color.device)(color.detach(), anchor.detach(), table)


def reference(color: Tensor, anchor: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    present = (table >= 0)[..., None].clone()
    present[:, 13] = False
    change = (color[table] - color[:, None]) * present
    step = anchor[table] - anchor[:, None] + anchor.new_tensor(CUBE)
    weight = present / (step.square().sum(2, keepdim=True) + SOFTENING).square()
    with torch.autocast(color.device.type, enabled=False):
        normal = (weight * step).mT @ step + RIDGE * torch.eye(3, device=color.device)
        slope = torch.linalg.solve(normal, (weight * step).mT @ change)
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1e-6)
    contrast = (weight * change.square()).sum(1).mean(1).sqrt()
    mean = (weight * change).sum(1, keepdim=True)
    columns = torch.cat([change, slope, mean, torch.zeros_like(mean)], 1)
    return (columns / (contrast + NOISE_FLOOR)[:, None, None]).mT.contiguous(), contrast
