"""What runs on a GPU, checked on a strict stand-in; and on a real one too, where there is one."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from far_device import FAR, far_device
from lightning.pytorch.utilities import move_data_to_device
from shapes import ball, ball_batch, task
from test_guides import GUIDES
from test_network import OURS, PAPER
from test_point2color import patch, small

import pointcolor
from common.batch import collate
from common.ops.backends import use_backend
from common.ops.ball_query import ball_query
from common.ops.farthest_points import farthest_points
from common.ops.nearest_points import nearest_points
from common.tiling import predict
from common.training.regression import RegressionModule
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_upsampler
from point2color_lightning.unet import TerrainUNet
from pointcolor.samples import village
from pointcolor.upsampler import METHODS

TASK = task(*ball(20), 4)


@pytest.fixture(
    params=[FAR, *[torch.device("cuda")] * torch.cuda.is_available()],
    ids=["stand-in", "cuda"][: 1 + torch.cuda.is_available()],
)
def device(request):
    with far_device() if request.param == FAR else nullcontext():
        yield request.param


def moved(batch, device):
    return move_data_to_device(batch._replace(grid=batch.grid._replace(plans={})), device)


def test_the_stand_in_is_strict_and_counts():
    with far_device() as watch:
        values = torch.arange(4.0, device=FAR)
        with pytest.raises(AssertionError, match="mixes devices"):
            values + torch.ones(4)
        with pytest.raises(AssertionError, match="as an array"):
            values.numpy()
        assert not watch.waits
        assert float(values[values > 1].sum()) == 5
        assert watch.waits.total() == 2


@pytest.mark.parametrize("method", METHODS)
def test_tensors_on_a_device_get_the_cpus_colors_there(device, method):
    arrays = TASK[0], np.uint8(TASK[1] * 255), np.vstack([TASK[2], [[np.nan] * 3]])
    found = pointcolor.Upsampler(method, device=device)(*(torch.tensor(one).to(device) for one in arrays))
    assert (found.device.type, found.dtype) == (device.type, torch.uint8)
    assert np.abs(found.cpu().numpy() - pointcolor.Upsampler(method, device="cpu")(*arrays).astype(int)).mean() < 0.01


@pytest.mark.parametrize("name", ["own grid", "odd centroids", "noise", "random", "part"])
def test_every_guide_is_understood_on_a_device(device, name):
    arrays = GUIDES[name][0] if name in GUIDES else (TASK[0][:300], TASK[1][:300], TASK[2])
    (found, reading), (expected, own) = (pointcolor.Upsampler(device=one).explain(*arrays) for one in (device, "cpu"))
    assert str(reading) == str(own)
    assert np.abs(found - expected).mean() < 1e-4


def test_tiles_on_a_device(device):
    batch = ball_batch(30, 2)
    found = predict(load_upsampler("default").to(device), moved(batch, device), 500)
    torch.testing.assert_close(found.cpu(), predict(load_upsampler("default"), batch), atol=1e-4, rtol=0)


@pytest.mark.parametrize("weights", ["default", "tests/stored/format1_pointnet2.safetensors"])
def test_colorizing_on_a_device(device, weights, request):
    weights = weights if weights == "default" else request.config.rootpath / weights
    found, expected = (pointcolor.Colorizer(weights=weights, device=one)(village(30, 2)) for one in (device, "cpu"))
    assert np.abs(found - expected).mean() < 1e-3


def regression_step(module, batch):
    module.log, module.seeded = lambda *_, **__: None, nullcontext
    module.training_step(batch, 0).backward()


def gan_step(module, batch):
    real, fake = module.views(batch.rgb, batch), module.views(module(batch), batch)
    terms = module.critic_terms(real, fake, batch) | module.generator_terms(real, fake, batch)
    sum(terms.values()).backward()


def balls():
    return collate([ball_batch(9, 2, seed) for seed in range(4)])


def patches():
    return collate([patch(seed) for seed in range(2)])


STEPS = {  # a module, its batch, its step, and how often that may wait for the device
    "paper": (lambda: RegressionModule(CUNet(**PAPER), loss="mse"), balls, regression_step, 1),
    "ours": (lambda: RegressionModule(CUNet(**OURS)), balls, regression_step, 1),
    "terrain": (
        lambda: RegressionModule(TerrainUNet((8, 8, 8), (0, 1, 1), False, dropout=0)),
        patches,
        regression_step,
        8,
    ),
    "point2color": (small, patches, gan_step, 12),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_on_a_device_gives_the_cpus_gradients(device, name):
    build, batch, step, _ = STEPS[name]
    module, batch, found = build(), batch(), []
    for where in (device, torch.device("cpu")):
        own = copy.deepcopy(module).to(where)
        torch.manual_seed(0)
        step(own, moved(batch, where))
        found.append(torch.cat([one.grad.flatten() for one in own.network.parameters() if one.grad is not None]).cpu())
    assert (found[0] - found[1]).norm() < 0.02 * found[1].norm()


@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_seldom_waits_for_the_device(name):
    build, batch, step, most = STEPS[name]
    with far_device() as watch:
        module, batch = build().to(FAR), moved(batch(), FAR)
        watch.waits.clear()
        step(module, batch)
    waits = {line: count for line, count in watch.waits.items() if not line.startswith("farthest_points")}
    assert sum(waits.values()) <= most, waits


def test_a_frame_seldom_waits_for_the_device():
    with far_device() as watch:
        upsampler, tensors = pointcolor.Upsampler(device=FAR), [torch.tensor(one).to(FAR) for one in TASK]
        reading = upsampler.explain(*tensors)[1]
        watch.waits.clear()
        upsampler.explain(*tensors, earlier=reading)
    assert watch.waits.total() <= 9, watch.waits


def test_sampling_and_grouping_take_neither_a_call_a_point_nor_memory_for_all_pairs(monkeypatch):
    monkeypatch.setattr("common.ops.packed._PAIRS", 1 << 21)
    with far_device() as watch:
        xyz, bounds = torch.rand(8000, 3).to(FAR), torch.tensor([0, 8000]).to(FAR)
        farthest_points(xyz, bounds, bounds // 2)
        assert watch.waits.total() < 4000 / 30
        ball_query(xyz, bounds, xyz, bounds, 0.1, 16), nearest_points(xyz, bounds, xyz, bounds, 3)
    assert watch.largest < 4 * 8000**2 / 20


@pytest.mark.parametrize("name", STEPS)
def test_the_references_train_in_bfloat16(name):
    build, batch, step, _ = STEPS[name]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    module, found = build().to(device), []
    module.backend, batch = "reference", batch()
    for mixed in (True, False):
        module.zero_grad()
        torch.manual_seed(0)
        with torch.autocast(device, torch.bfloat16, mixed), use_backend("reference"):
            step(module, moved(batch, torch.device(device)))
        found.append(torch.cat([one.grad.flatten() for one in module.network.parameters() if one.grad is not None]))
    assert torch.cosine_similarity(*found, 0) > 0.9
