"""Random points on triangles, with their colors."""

import torch
from torch import Tensor

from common.ops.backends import implementation


def sample_faces(
    corners: Tensor, paint: Tensor, texture: Tensor | None, counts: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor]:
    """Return (N, 3) float64 positions and float32 colors: counts[f] on each face in turn, from (2, N) uniform draws.

    corners is (F, 3, 3) float64. paint is each corner's color, or its (u, v) in an (H, W, 3) uint8 texture, which is
    sampled bilinearly, repeats, and has v running upward.
    """
    return implementation("sample_faces", corners.device)(corners, paint, texture, counts, draws)


def reference(
    corners: Tensor, paint: Tensor, texture: Tensor | None, counts: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor]:
    faces, root = torch.repeat_interleave(counts), draws[0].sqrt()
    weights = torch.stack([1 - root, root * (1 - draws[1]), root * draws[1]], 1)[..., None]
    xyz, painted = (corners[faces] * weights).sum(1), (paint[faces] * weights).sum(1).float()
    if texture is None:
        return xyz, painted
    uv = torch.where((painted < 0) | (painted > 1), painted - painted.floor(), painted)
    where, image = (uv * 2 - 1) * uv.new_tensor([1, -1]), texture.permute(2, 0, 1)[None] / 255
    found = torch.nn.functional.grid_sample(image, where[None, None], padding_mode="border", align_corners=False)
    return xyz, found[0, :, 0].T
