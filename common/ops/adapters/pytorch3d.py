"""Sampling, grouping and rendering on PyTorch3D."""

from pytorch3d import ops
from pytorch3d.renderer.compositing import alpha_composite
from pytorch3d.renderer.points.rasterize_points import rasterize_points
from pytorch3d.structures import Pointclouds
from torch import Tensor

from common.ops.adapters.picks import distinct
from common.ops.farthest_points import in_rows
from common.ops.packed import padded_rows
from common.ops.splat import Renderer


def farthest_points(xyz: Tensor, samples: Tensor, picks: Tensor, count: int) -> Tensor:
    rows, _ = padded_rows(samples)
    chosen = ops.sample_farthest_points(xyz[rows], samples.diff(), picks.diff())[1]
    return in_rows(distinct(chosen, rows.shape[1]), samples, picks, count)


def ball_query(xyz: Tensor, samples: Tensor, centers: Tensor, center_samples: Tensor, radius: float, k: int) -> Tensor:
    (rows, _), (wanted, own) = padded_rows(samples), padded_rows(center_samples)
    found = ops.ball_query(centers[wanted], xyz[rows], center_samples.diff(), samples.diff(), k, radius, False).idx
    return (found + samples[:-1, None, None]).where(found >= 0, -1)[own].int()


def splat(view: Tensor, samples: Tensor, pixels: int, radius: float, k: int) -> Renderer:
    clouds = (view * view.new_tensor([-1, 1, 1])).split(samples.diff().tolist())  # its x points left
    points, _, squared = rasterize_points(Pointclouds(list(clouds)), pixels, radius, k)
    points, opacity = points.long().permute(0, 3, 1, 2), (1 - squared / radius**2).permute(0, 3, 1, 2)
    return lambda values: alpha_composite(points, opacity, values.float().T).permute(0, 2, 3, 1).flatten(0, 2)
