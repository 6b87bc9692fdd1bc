"""One training step of Point2color, against the same networks written the usual way, on PyTorch3D."""

import copy
from functools import partial
from typing import Any

import torch
from harness import patches, preset_module, race
from pytorch3d import ops
from torch import Tensor

from common.batch import Batch
from common.ops.backends import use_backend
from point2color_lightning.geometry import SCALE, Level, patch_points
from point2color_lightning.module import Point2ColorModule


def gather(values: Tensor, table: Tensor) -> Tensor:
    rows = table + values.shape[1] * torch.arange(len(values))[:, None, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(*table.shape, -1)


def pool(layers: Any, x: Tensor) -> Tensor:
    return layers.norm(layers.last(layers.inner(x)).max(-2).values).relu()


def encode(encoder: Any, levels: list[Level], batch: Batch, x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Sample and group anew, and gather before the first layer."""
    xyz = patch_points(batch).xyz.view(len(batch.ids), -1, 3)
    stages = [(xyz, x.view(*xyz.shape[:2], -1))]
    for layer, level in zip(encoder, levels, strict=True):
        xyz, x = stages[-1]
        centers, _ = ops.sample_farthest_points(xyz, K=int(xyz.shape[1] * level.keep))
        table = ops.ball_query(centers, xyz, K=level.neighbors, radius=level.radius, return_nn=False).idx
        table = table.where(table >= 0, table[..., :1])
        balls = torch.cat([gather(x, table), (gather(xyz, table) - centers[:, :, None]) * layer.scale], 3)
        stages.append((centers, pool(layer.pool, layer.first(balls).relu())))
    return stages


def generate(network: Any, batch: Batch) -> Tensor:
    stages, decoder = encode(network.encoder, network.levels, batch, network.features(batch)), list(network.decoder)
    centers, x = stages.pop()
    if network.summary:
        summary = pool(network.summary, torch.cat([x, centers / SCALE], 2))
        x = decoder.pop(0)(torch.cat([summary[:, None].expand(-1, x.shape[1], -1), x], 2))
    for layers, (xyz, skip) in zip(decoder, reversed(stages), strict=True):
        nearest = ops.knn_points(xyz, centers, K=3)
        weights = torch.nn.functional.normalize(1 / nearest.dists.clamp(min=1e-16), 1, 2)
        centers, x = xyz, layers(torch.cat([(gather(x, nearest.idx) * weights[..., None]).sum(2), skip], 2))
    return network.head(x).sigmoid().flatten(0, 1)


def judge(critic: Any, colors: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    _, x = encode(critic.encoder, critic.settings.levels, batch, 2 * colors - 1)[-1]
    return critic.score(pool(critic.hidden, x))[:, 0], torch.arange(len(x) + 1)


def usual(module: Point2ColorModule) -> Point2ColorModule:
    """Return a copy that shares no indices between PointNet++'s passes. It still rasterizes only once a step."""
    module = copy.deepcopy(module)
    module.network.forward = partial(generate, module.network)
    module.critics["point"].forward = partial(judge, module.critics["point"])
    module.backend = "pytorch3d"
    return module


def step(module: Point2ColorModule, optimizers: list[torch.optim.Adam], batch: Batch) -> dict[str, float]:
    """Do what `training_step` does, without a trainer, and return the critics' losses."""
    torch.manual_seed(0)
    batch.grid.plans.clear()
    module.zero_grad()
    with use_backend(module.backend):
        real, fake = module.views(batch.rgb, batch), module.views(module(batch), batch)
        judged = module.critic_terms(real, fake, batch)
        sum(judged.values()).backward()
        optimizers[0].step()
        module.critics.requires_grad_(False)
        sum(module.weights[name] * term for name, term in module.generator_terms(real, fake, batch).items()).backward()
        optimizers[1].step()
        module.critics.requires_grad_(True)
    return {name: term.item() for name, term in judged.items()}


def main() -> None:
    print("| Config | Patches | The usual way, ms | Ours, ms | Speed |")
    print("|---" * 5 + "|")
    for name, count in (("point2color_narrow", 4), ("paper/point2color", 1)):
        module, batch, steps = preset_module(name), patches(count, 4096), []
        for one in (usual(module), module):
            optimizers = [torch.optim.Adam(part.parameters(), 2e-4) for part in (one.critics, one.network)]
            steps.append(partial(step, one, optimizers, batch))
        torch.testing.assert_close(steps[0](), steps[1](), atol=1e-3, rtol=1e-3)
        peer, time = race(*steps, rounds=3)
        print(f"| `{name}` | {count} | {1e3 * peer:,.0f} | {1e3 * time:,.0f} | {peer / time:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
