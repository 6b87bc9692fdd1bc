"""CU-Net with no guide, and Point2color with one and on objects."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from shapes import ball, ball_batch, psnr, task, voxel_means
from studies import rows
from surveys import cutting

import pointcolor
from common import weights
from common.batch import collate, make_batch, select_points
from common.data.augment import Augment
from common.data.folder import FolderDataModule
from common.data.samples import Cropping
from common.patches import Patching
from common.tiling import predict
from cunet_lightning.network import CUNet
from point2color_lightning.generator import PointNet2
from point2color_lightning.geometry import Camera, Level, render
from pointcolor import Cloud

SMALL = {"levels": [Level(0.25, 2, 8, (8, 8))], "summary": (), "decoder": [(8,)], "head": (8,), "dropout": 0}


def unguided():
    return (
        CUNet(width=16, depth=1, block="plain", head="field", differences=True, blends=2).for_task(False, True).eval()
    )


def bare(xyz):
    return make_batch(torch.from_numpy(xyz), None, (0, 0, 0), 4)


def test_unguided_cunet_sees_farther_than_a_point2color_patch():
    model, ground = unguided(), np.indices((200, 30, 1)).reshape(3, -1).T + 0.5
    raised = ground + [0, 0, 9] * (ground[:, :1] < 16)
    change = (predict(model, bare(raised)) - predict(model, bare(ground))).abs().amax(1).numpy()
    farthest = ground[change > 1e-7, 0].max() - 16
    assert Patching().context < farthest <= 4 * model.reach  # spacings, and a patch reaches half its 60


def test_unguided_cunet_gives_the_same_colors_in_tiles_and_in_a_batch():
    model, batches = unguided(), [bare(ball(70)[0]), bare(ball(9)[0])]
    whole = [predict(model, batch) for batch in batches]
    torch.testing.assert_close(predict(model, batches[0], limit=400), whole[0], atol=1e-5, rtol=0)
    torch.testing.assert_close(model(collate(batches)).clamp(0, 1), torch.cat(whole), atol=1e-5, rtol=0)


def test_chosen_points_keep_their_voxels_and_guide():
    batch = ball_batch()
    slots = torch.randperm(len(batch.xyz))[:200]
    part, points = select_points(batch, slots), batch.grid.members.order[slots]
    assert torch.equal(part.rgb, batch.rgb[points])
    assert torch.equal(part.guide.color[part.grid.members.parent], batch.guide.color[batch.grid.members.parent[points]])
    assert torch.equal(part.grid.members.unsort(part.grid.members.offset), batch.grid.members.offset[slots])


def test_a_guided_patch_holds_the_whole_clouds_means(tmp_path):
    xyz, rgb = ball(40)
    pointcolor.write(tmp_path / "train/ball.ply", Cloud(xyz, rgb))
    module = FolderDataModule(str(tmp_path), 8, cropping=Cropping(6), batch_size=1, cache=str(tmp_path / "cache"))
    module.prepare(["train"])
    patching = Patching(10, 12, 300, 0, cubes=True)
    cutting(module, patching)
    cells, means, _ = voxel_means(xyz, rgb, 8)
    for batch in module.train_dataloader():
        assert len(batch.xyz) == 300 and (batch.xyz.amax(0) - batch.xyz.amin(0)).max() <= 24
        own = [cells.tolist().index(cell) for cell in batch.grid.coords.tolist()]
        np.testing.assert_allclose(batch.guide.color, means[own], atol=1e-5)


@pytest.mark.parametrize("upright", [False, True])
def test_guided_pointnet_colors_every_point_itself(tmp_path, upright):
    model, arrays = PointNet2(Patching(points=500), **SMALL).for_task(True, upright), task(*ball(30), 2)

    def colors(xyz):
        weights.save(tmp_path / "w.safetensors", model)
        return pointcolor.Upsampler(weights=tmp_path / "w.safetensors")(*arrays[:2], xyz)

    nearest, order = pointcolor.Upsampler("nearest")(*arrays), np.random.default_rng(0).permutation(len(arrays[2]))
    np.testing.assert_allclose(colors(arrays[2]), nearest, atol=1e-6)  # untrained, it adds nothing, and blurs nothing
    torch.nn.init.normal_(model.head[-1].weight)
    changed = colors(arrays[2])
    assert psnr(changed, nearest) < 45
    np.testing.assert_allclose(colors(arrays[2][order]), changed[order], atol=1e-5)


@pytest.mark.parametrize("axis", range(3))
def test_some_side_faces_any_wall(axis):
    wall = np.roll(np.indices((1, 40, 40)).reshape(3, -1).T, axis, 1).astype(float)
    batch, camera = collate([bare(wall), bare(wall[:400])]), Camera(30, 30, 0.8, 2, sides=3)
    covered = render(torch.ones(len(batch.xyz), 1), batch, camera).gt(0).sum((1, 2, 3)).view(3, 2)
    facing = [1, 2, 0][axis]
    assert covered[facing].tolist() == pytest.approx([400, 100], rel=0.55) and covered[:, 0].sum() < 600
    assert len(render(batch.xyz, batch, replace(camera, sides=6))) == 12


def test_colors_are_not_changed_where_there_is_no_guide():
    batch = ball_batch()._replace(guide=None)
    assert torch.equal(Augment(recolor=1).batch(batch, np.random.default_rng(0)).rgb, batch.rgb)
    painted = Augment(repaint=1).cloud(batch.xyz.double(), batch.rgb, False, np.random.default_rng(0))[1]
    torch.testing.assert_close(painted, batch.rgb)


@pytest.mark.parametrize("config", ["default", "pointnet2_narrow"])
def test_weights_trained_on_objects_colorize_one_as_validation_did(command, refused, tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    xyz, rgb = ball(14)
    for split in ("train", "val"):
        pointcolor.write(f"balls/{split}/ball.ply", Cloud(xyz + 7, rgb))
    data = "--data.root=balls", "--data.cache=cache", "--data.ratio=0", "--data.batch_size=1"
    command("fit", "--config", config, *data, "--budget=3e4")
    run = "runs/lightning_logs/version_0"
    colorize = "colorize", "balls/val/ball.ply", "-o", "out.ply", f"--weights={run}/weights.safetensors"
    assert "--recolor" in refused(*colorize)
    assert "color objects" in refused(*colorize, "--like", "balls/train")
    command(*colorize, "--recolor", "--preview=out.png")
    assert psnr(pointcolor.read("out.ply").rgb, rgb) == pytest.approx(
        float(rows("metrics", run)[-1]["val/psnr"]), abs=0.01
    )
