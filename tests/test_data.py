import sys

import numpy as np
import pytest
import torch
from shapes import ball, ball_batch

import pointcolor
from common.batch import collate, make_batch
from common.data import store
from common.data.augment import Augment
from common.data.folder import FolderDataModule
from common.data.guides import GuideMix
from common.data.preparation import Preparation
from common.data.samples import Cropping
from common.data.splits import SPLITS
from common.grid import Kind
from common.ops.voxel_mean import voxel_mean
from pointcolor import Cloud


@pytest.fixture
def root(tmp_path):
    for seed in range(5):
        pointcolor.write(tmp_path / f"clouds/{seed % 2}/ball{seed}.PLY", Cloud(*ball(14, seed)))
    return tmp_path / "clouds"


def prepared(root, **settings):
    module = FolderDataModule(str(root), cache=str(root.parent / "cache"), **settings)
    module.prepare_data()
    return module


def test_a_plain_folder_is_split_without_overlap(root):
    (root / "._ball0.ply").write_text("what macOS leaves on other disks")
    splits = FolderDataModule(str(root)).find_files()
    assert [len(splits[name]) for name in SPLITS] == [3, 1, 1]
    assert len({path for paths in splits.values() for path in paths}) == 5


def test_the_cache_is_used_until_a_file_or_a_setting_changes(root, monkeypatch):
    prepared(root)
    calls, prepare = [], store.prepare
    monkeypatch.setattr(store, "prepare", lambda path, *rest: calls.append(path.name) or prepare(path, *rest))
    prepared(root, ratio=8)
    assert calls == []
    pointcolor.write(root / "0/ball0.PLY", Cloud(*ball(9)))
    prepared(root)
    assert calls == ["ball0.PLY"]
    prepared(root, preparation=Preparation(reduction=2))
    assert len(calls) == 6


def test_reduction_keeps_each_voxels_first_color(root):
    batch = next(iter(prepared(root, preparation=Preparation(reduction=2)).test_dataloader()))
    cloud = pointcolor.read(FolderDataModule(str(root)).find_files()["test"][0])
    first = np.unique(cloud.xyz // 2, axis=0, return_index=True)[1]
    assert sorted(batch.rgb.tolist()) == sorted(cloud.rgb[first].tolist())


def test_crops_are_fixed_by_the_seed_and_new_each_epoch(root):
    def epoch(number, workers=0):
        settings = {"cropping": Cropping(8, 300), "augment": Augment(0, 1, 1, 1), "ratio": [2, 3], "workers": workers}
        module = prepared(root, **settings)
        module.load_state_dict({"trained": 8 * number})
        return torch.cat([batch.rgb for batch in module.train_dataloader()])

    assert torch.equal(epoch(0), epoch(0, workers=2))
    assert not torch.equal(epoch(0)[:500], epoch(1)[:500])


@pytest.mark.skipif(sys.platform != "linux", reason="only there is forking safe")
def test_workers_import_nothing_anew(root, monkeypatch):
    monkeypatch.setattr("common.data.samples.WholeClouds.__getitem__", lambda *_: ball_batch()._replace(ids=["ours"]))
    assert [batch.ids for batch in prepared(root, workers=1).val_dataloader()] == [("ours",)]


def test_augmentation_keeps_a_batch_consistent():
    batch = ball_batch()
    for seed in range(5):
        turned = Augment(turn=1, recolor=1).batch(batch, np.random.default_rng(seed))
        members = turned.grid.members
        torch.testing.assert_close(voxel_mean(turned.rgb, members), turned.guide.color)
        shift = (turned.grid.coords[members.parent] + members.unsort(members.offset)) * 3 - turned.xyz
        assert shift.std(0).max() < 1e-4
        assert not torch.equal(turned.xyz, batch.xyz)


def test_a_random_subset_leaves_voxels_empty_and_they_get_a_nearby_color():
    batch = ball_batch(20, mix=GuideMix(0, subset=1))
    empty = batch.guide.count == 0
    assert 0.3 < empty.float().mean() < 0.7
    assert torch.equal(batch.guide.kind, torch.where(empty, Kind.NONE, Kind.SAMPLE))
    assert (batch.guide.color - voxel_mean(batch.rgb, batch.grid.members))[empty].abs().mean() < 0.12


def test_unguided_lidar_packs_beside_a_guided_cloud():
    xyz = torch.rand(50, 3, dtype=torch.float64) * 30 + torch.tensor([271460, 3289689, 0])
    lidar = make_batch(xyz, None, (0, 0, 0), 2, 0.5, attributes={"intensity": torch.arange(50)}, name="tile")
    torch.testing.assert_close(lidar.xyz.diff(dim=0), xyz.diff(dim=0).float())
    batch = collate([lidar, ball_batch()])
    assert batch.rgb is None
    assert batch.ratio.tolist() == [4, 3]
    assert batch.present.tolist() == [[True, False, False, False], [False] * 4]
    assert batch.attributes[:, 0].sum() == sum(range(50))
    assert torch.equal(batch.guide.count, (torch.arange(len(batch.grid.coords)) >= len(lidar.grid.coords)).int())
