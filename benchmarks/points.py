"""PointNet++'s operations and rendering, against PyTorch3D and torch-points-kernels, which must be installed."""

from functools import partial

import torch
import torch_points_kernels as kernels
from harness import patches, race
from pytorch3d import ops
from torch import Tensor

from common.batch import Batch
from common.ops.backends import use_backend
from point2color_lightning.geometry import Camera, Level, groupings, interpolations, patch_points, render

LEVEL, CHANNELS = Level(), 64


def ours(batch: Batch, features: Tensor) -> Tensor:
    """Sample half the points, gather their balls' features, and interpolate from the centers to the points."""
    batch.grid.plans.clear()
    (grouping,), (spread,) = groupings(batch, [LEVEL]), interpolations(batch, [LEVEL])
    at_centers = features[: len(grouping.centers.xyz)]
    grouping.members(torch.cat([features, at_centers]))
    return spread(at_centers)


def inverse_squares(squared: Tensor) -> Tensor:
    weights = 1 / squared.clamp(min=1e-16)
    return weights / weights.sum(2, keepdim=True)


def with_pytorch3d(xyz: Tensor, features: Tensor) -> Tensor:
    centers, _ = ops.sample_farthest_points(xyz, K=xyz.shape[1] // 2)
    balls = ops.ball_query(centers, xyz, K=LEVEL.neighbors, radius=LEVEL.radius, return_nn=False)
    ops.knn_gather(features, balls.idx.clamp(min=0))
    nearest = ops.knn_points(xyz, centers, K=3)
    at_centers = features.flatten(0, 1)[: centers.shape[:2].numel()].view(len(xyz), -1, CHANNELS)
    return (ops.knn_gather(at_centers, nearest.idx) * inverse_squares(nearest.dists)[..., None]).sum(2)


def with_kernels(xyz: Tensor, features: Tensor) -> Tensor:
    picks = kernels.furthest_point_sample(xyz, xyz.shape[1] // 2).long()
    centers = xyz.gather(1, picks[..., None].expand(-1, -1, 3))
    kernels.grouping_operation(features, kernels.ball_query(LEVEL.radius, LEVEL.neighbors, xyz, centers)[0])
    distances, nearest = kernels.three_nn(xyz, centers)
    at_centers = features[..., : centers.shape[1]].contiguous()
    return kernels.three_interpolate(at_centers, nearest, inverse_squares(distances.square()))


def rendered(backend: str, batch: Batch, camera: Camera, colors: Tensor, upstream: Tensor) -> tuple[Tensor, ...]:
    batch.grid.plans.clear()
    with use_backend(backend):
        images = render(colors, batch, camera)
    return images, *torch.autograd.grad(images, colors, upstream)


def main() -> None:
    print("| Patches | Points | PyTorch3D, ms | torch-points-kernels, ms | Ours, ms | Speed over the faster |")
    print("|---" * 6 + "|")
    for count, points in ((1, 4096), (4, 8192)):
        batch, features = patches(count, points), torch.randn(count, points, CHANNELS)
        xyz = patch_points(batch).xyz.view(count, points, 3)
        peers = partial(with_pytorch3d, xyz, features), partial(with_kernels, xyz, features.mT.contiguous())
        own = partial(ours, batch, features.flatten(0, 1))
        assert (own() - peers[0]().flatten(0, 1)).abs().mean() < 1e-3
        *others, time = race(*peers, own, rounds=3)
        cells = " | ".join(f"{1e3 * seconds:.1f}" for seconds in (*others, time))
        print(f"| {count} | {points:,} | {cells} | {min(others) / time:.0f}x |", flush=True)

    print("\n| Patches | Pixels | PyTorch3D, ms | Ours, ms | Speed | Largest difference |")
    print("|---" * 6 + "|")
    for count, camera in ((1, Camera()), (4, Camera(pixels=128))):
        batch, colors = patches(count, 4096), torch.rand(count * 4096, 3, requires_grad=True)
        upstream = torch.randn(count, 3, camera.pixels, camera.pixels)
        calls = [partial(rendered, backend, batch, camera, colors, upstream) for backend in ("pytorch3d", "numba")]
        gap = max(float((one - other).detach().abs().max()) for one, other in zip(calls[0](), calls[1](), strict=True))
        peer, time = race(*calls, rounds=3)
        print(f"| {count} | {camera.pixels} | {1e3 * peer:.0f} | {1e3 * time:.1f} | {peer / time:.0f}x | {gap:.0e} |")


if __name__ == "__main__":
    main()
