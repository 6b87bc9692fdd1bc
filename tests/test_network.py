import dataclasses

import numpy as np
import pytest
import torch
import yaml
from shapes import ball_batch, psnr, task

import pointcolor
from common.batch import collate
from common.data.guides import GuideMix
from common.ops.backends import use_backend
from common.tiling import predict, tiles
from cunet_lightning.heads import paper_offsets
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_upsampler
from cunet_lightning.settings import Settings
from pointcolor.presets import presets

PAPER = dataclasses.asdict(Settings(width=16, depth=2))
OURS = CUNet(**yaml.safe_load(presets()["default"].read_text())["model"]["init_args"]["network"]).settings
ONE_SWITCH = [
    OURS | {"context": 1},
    OURS | {"chroma": True},
    *(OURS | {name: value} for name, value in PAPER.items() if OURS[name] != value),
    *(PAPER | {name: value} for name, value in OURS.items() if PAPER[name] != value),
    OURS | {"block": "gated", "stencil": 19},
]


@pytest.mark.parametrize("name", ["10x_b4c64_ratio10", "10x_b4c64_ratio4", "2x_b4c32_ratio2"])
@pytest.mark.parametrize("backend_name", ["reference", "numba"])
def test_published_weights_give_the_published_outputs(data, name, backend_name):
    stored, (weights, ratio) = np.load(data / "published/outputs.npz"), name.split("_ratio")
    upsampler = pointcolor.Upsampler(weights=data / f"published/face_vox_{weights}_epoch_25.pth", backend=backend_name)
    colors = upsampler(*task(stored["dense_xyz"].astype(float), stored["dense_rgb"] / 255, int(ratio)))
    assert np.abs(colors - stored[name]).max() < 1e-4


def test_published_weights_give_the_authors_psnr_on_a_real_frame(data):
    cloud = pointcolor.read(data / "8i/loot_vox10_1200.ply")
    upsampler = pointcolor.Upsampler(weights=data / "published/face_vox_10x_b4c64_epoch_25.pth")
    colors = upsampler(*task(cloud.xyz - cloud.xyz.min(0), cloud.rgb, 8))
    assert psnr(colors, cloud.rgb) == pytest.approx(32.01, abs=0.02)


def test_the_default_settings_are_the_papers_network():
    assert sum(values.numel() for values in CUNet().state_dict().values()) == 784_651


@pytest.mark.parametrize(("ratio", "places"), [(1, [0]), (2, [-1, 1]), (5, [-1, -0.5, 0, 0.5, 1])])
def test_offsets_follow_the_papers_second_equation(ratio, places):
    assert paper_offsets(ball_batch(ratio=ratio)).round(decimals=5).unique().tolist() == places


@pytest.mark.parametrize(
    "settings", [PAPER, OURS, *ONE_SWITCH], ids=lambda settings: "-".join(map(str, settings.values()))
)
def test_each_switch_trains_batches_and_tiles(settings):
    network = CUNet(**settings)
    parts = [ball_batch(14, 2), ball_batch(9, 3, 1, GuideMix(0, subset=1))]
    batch = collate(parts)
    (network(batch) - batch.rgb).square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert all(parameter.grad.any() for parameter in network.parameters() if parameter.ndim > 1)

    network.eval()
    with torch.no_grad():
        together = network(batch)
        torch.testing.assert_close(together, torch.cat([network(part) for part in parts]))
        with use_backend("reference"):
            torch.testing.assert_close(together, network(batch), atol=1e-4, rtol=0)
    torch.testing.assert_close(predict(network, parts[0], limit=75), predict(network, parts[0]))


@pytest.mark.parametrize("name", ["default", "best"])
def test_tiles_give_the_colors_of_one_pass(name):
    network, batch, shares = load_upsampler(name), ball_batch(45, 2, mix=GuideMix(0, holed=1)), []
    whole = predict(network, batch)
    torch.testing.assert_close(predict(network, batch, 1000, shares.append), whole, atol=1e-6, rtol=0)
    assert len(shares) > 3
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_halo_one_voxel_short_would_show(monkeypatch):
    network, batch = CUNet(**OURS).eval(), ball_batch(30, 2)
    whole = predict(network, batch)
    monkeypatch.setattr(CUNet, "reach", network.reach - 1)
    assert not torch.equal(predict(network, batch, 300), whole)


@pytest.mark.parametrize("far", [0, 10**12])
def test_cores_partition_the_voxels(far):
    coords = ball_batch(30, 2).grid.coords
    coords = torch.cat([coords, coords[:3] + 1000 + far])
    cores = [rows[core] for rows, core in tiles(coords, 2, 500)]
    assert max(map(len, cores)) <= 500
    assert torch.equal(torch.cat(cores).sort().values, torch.arange(len(coords)))


@pytest.mark.parametrize("dead", [0, 5, 8])
def test_folding_batch_norm_and_dropping_dead_channels_change_nothing(dead):
    trunk, grid = CUNet(width=8, depth=2).trunk, ball_batch().grid
    x = torch.randn(len(grid.coords), 3)
    trunk.convs[3].kernel.data[:, 8 - dead :] = 0
    trunk([x * 3 + 1], grid)
    for layer in trunk.convs:
        layer.norm.eval()
    torch.testing.assert_close(trunk([x], grid), trunk.eval()([x], grid))


def test_training_under_autocast():
    network, batch = CUNet(**OURS), ball_batch()
    with torch.autocast("cpu", torch.bfloat16):
        colors = network(batch)
    colors.square().mean().backward()
    torch.testing.assert_close(colors, network(batch), atol=0.02, rtol=0)
