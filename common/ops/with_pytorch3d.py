"""The operations that PyTorch3D can run."""

from pytorch3d.renderer.compositing import alpha_composite
from pytorch3d.renderer.points.rasterize_points import rasterize_points
from pytorch3d.structures import Pointclouds
from torch import Tensor

from common.ops.splat import Renderer


def splat(view: Tensor, samples: Tensor, pixels: int, radius: float, k: int) -> Renderer:
    clouds = (view * view.new_tensor([-1, 1, 1])).split(samples.diff().tolist())  # its x points left
    points, _, squared = rasterize_points(Pointclouds(list(clouds)), pixels, radius, k)
    points, opacity = points.long().permute(0, 3, 1, 2), (1 - squared / radius**2).permute(0, 3, 1, 2)
    return lambda values: alpha_composite(points, opacity, values.float().T).permute(0, 2, 3, 1).flatten(0, 2)
