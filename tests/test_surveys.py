"""Photos, and the datamodules on LiDAR."""

from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
import rasterio
import torch
from PIL import Image
from stand_ins import grss
from surveys import CORNER, GRASS, ROOF, cutting, town, write_las, write_photo

import pointcolor
from common.data import preparation
from common.data.augment import Augment
from common.data.folder import FolderDataModule
from common.data.grss import GRSSDataModule
from common.data.samples import Cropping
from common.errors import InputError
from common.io import photos
from common.io.photos import photo_colors
from common.patches import Patching
from point2color_lightning.geometry import patch_points

BANDS = np.random.default_rng(0).integers(1, 255, (3, 20, 30), np.uint8)
CENTERS = np.stack(np.meshgrid(271460.5 + np.arange(30), 3289708.5 - np.arange(20)), -1).reshape(-1, 2)
COLORS = BANDS.reshape(3, -1).T / 255


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), np.float32(1 / 255)])
def test_a_point_takes_its_pixel_at_any_depth_reading_by_windows(tmp_path, monkeypatch, scale):
    path, sizes = write_photo(tmp_path / "a.tif", BANDS * scale, 271460, 3289709), []
    monkeypatch.setattr(photos, "WINDOW", 8)
    monkeypatch.setattr(photos, "Window", lambda *box: sizes.append(box[2:]) or rasterio.windows.Window(*box))
    rgb, covered = photo_colors([path], np.vstack([CENTERS + 0.4, [[271459.9, 3289700]]]), "EPSG:26915")
    np.testing.assert_allclose(rgb[:-1], COLORS, atol=1e-6)
    assert covered.tolist() == [True] * 600 + [False]
    assert (len(sizes), np.max(sizes)) == (12, 8)


def test_a_world_file_places_a_plain_picture(tmp_path):
    Image.fromarray(BANDS.transpose(1, 2, 0)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png: it is not georeferenced"):
        photo_colors([tmp_path / "a.png"], CENTERS, None)
    (tmp_path / "a.pgw").write_text("1\n0\n0\n-1\n271460.5\n3289708.5\n", "utf-16")
    with pytest.raises(InputError, match=r"a\.pgw does not place it"):
        photo_colors([tmp_path / "a.png"], CENTERS, None)
    (tmp_path / "a.pgw").write_text("1\n0\n0\n-1\n271460.5\n3289708.5\n")
    np.testing.assert_allclose(photo_colors([tmp_path / "a.png"], CENTERS, None)[0], COLORS, atol=1e-6)


def test_a_second_photo_fills_the_first_ones_nodata(tmp_path):
    holed = BANDS.copy()
    holed[:, :5], holed[0, 5] = 255, 255
    paths = [write_photo(tmp_path / "a.tif", holed, 271460, 3289709, nodata=255)]
    assert photo_colors(paths, CENTERS, None)[1].tolist() == [False] * 150 + [True] * 450
    rgb, covered = photo_colors([*paths, write_photo(tmp_path / "b.tif", BANDS, 271460, 3289709)], CENTERS, None)
    assert covered.all()
    np.testing.assert_allclose(rgb[:150], COLORS[:150], atol=1e-6)
    assert (rgb[150:180, 0] == 1).all()


@pytest.mark.parametrize("crs", ["EPSG:4269", "EPSG:2278+5703"])
def test_points_in_another_crs_find_their_pixels(tmp_path, crs):
    path = write_photo(tmp_path / "a.tif", BANDS, 271460, 3289709, crs="EPSG:26915")
    moved = pyproj.Transformer.from_crs(26915, pyproj.CRS(crs).to_2d(), always_xy=True).transform(*CENTERS.T)
    np.testing.assert_allclose(photo_colors([path], np.column_stack(moved), crs)[0], COLORS, atol=1e-6)


@pytest.mark.parametrize(
    ("tile", "pattern"),
    [("lidar/train/autzen/x1_y2.laz", "us_autzen/*.tif"), ("lidar/train/autzen/x1_y2.laz", "us_autzen/*.jpg")],
)
def test_real_photos_give_a_real_tiles_colors(data, tile, pattern):
    cloud = pointcolor.read(data / tile)
    rgb, covered = photo_colors(sorted((data / "photos").glob(pattern)), cloud.xyz[:, :2], cloud.crs)
    assert covered.mean() > 0.99
    assert np.abs(rgb - cloud.rgb)[covered].mean() < 4 / 255


def prepared(kind, root, patching=Patching(), **settings):  # noqa: B008
    module = kind(root=str(root), cache=str(root / "cache"), ratio=0, **settings)
    module.prepare_data()
    return cutting(module, patching)


@pytest.fixture
def download(tmp_path):
    return grss(tmp_path)


def test_the_download_is_split_by_tile_and_colored_from_its_photos(download):
    module = prepared(GRSSDataModule, download)
    eastings = {split: sorted(int(path.name[:6]) for path in paths) for split, paths in module.find_files().items()}
    assert (len(eastings["train"]), eastings["val"], eastings["test"]) == (10, [274440] * 2, [275036] * 2)
    batch = next(iter(module.test_dataloader()))
    assert 2300 < len(batch.xyz) < 2500
    roofs = torch.where(batch.xyz[:, 2:] > 0, torch.tensor(ROOF), torch.tensor(GRASS))
    assert ((batch.rgb * 255).round() == roofs).float().mean() > 0.995  # a point on an edge takes either side
    assert 700 < len(next(iter(prepared(GRSSDataModule, download, channel="C1").test_dataloader())).xyz) < 900


def test_a_tile_is_read_once_until_its_photo_changes(download, monkeypatch):
    prepared(GRSSDataModule, download)
    monkeypatch.setattr(preparation, "read_survey", None)
    assert len(list(prepared(GRSSDataModule, download).train_dataloader())) > 0
    next(download.rglob("*.tif")).touch()
    with pytest.raises(TypeError, match="not callable"):
        prepared(GRSSDataModule, download)


def test_a_download_with_no_photos_or_no_tiles_names_the_cause(download):
    for pattern, cause in (
        ("*.tif", "has no colors; give its aerial photos"),
        ("*.las", "found no C123/.*ieee-dataport"),
    ):
        for path in download.rglob(pattern):
            path.unlink()
        with pytest.raises(InputError, match=cause):
            prepared(GRSSDataModule, download)


def test_training_loses_the_ground_that_a_later_split_holds(tmp_path):
    for split, east in (("train", 0), ("val", 30), ("test", 60)):
        write_las(tmp_path / f"{split}/a.laz", *town(corner=CORNER + np.array([east, 0, 0])), crs="EPSG:26915")
    module = prepared(FolderDataModule, tmp_path)
    counts = [len(module.clouds(split)[0].load()) for split in ("train", "val", "test")]
    assert counts == pytest.approx([2400, 2400, 3200], abs=80)


@pytest.mark.parametrize(("crs", "unit"), [("EPSG:26915", 1), ("EPSG:2994", 0.3048)])
@pytest.mark.parametrize(("density", "points"), [(8, 4096), (2, 1740)])
def test_patches_are_30_m_with_25_scored_upright_and_without_strays(tmp_path, crs, unit, density, points):
    xyz, rgb = town(60, density)
    xyz[::900, 2] = -130
    write_las(tmp_path / "train/a.laz", xyz / unit, rgb, crs)
    for split in ("val", "test"):
        write_las(tmp_path / f"{split}/a.laz", *town(5))
    module = prepared(FolderDataModule, tmp_path, cropping=Cropping(6), batch_size=1, augment=Augment(turn=1))
    for batch in module.train_dataloader():
        meters = patch_points(batch).xyz
        assert len(meters) == pytest.approx(points, abs=0 if density == 8 else 150)
        assert (meters.amax(0) - meters.amin(0)).tolist() == pytest.approx([30, 30, 6.2], abs=0.4)
        assert float(meters[batch.scored, :2].abs().max()) == pytest.approx(12.5, abs=0.2)
        assert torch.equal(meters[:, 2] > 3, batch.rgb[:, 0] > 0.5)
        assert torch.equal(meters[:, 2] > 3, batch.attributes[:, 3] == 6)


def test_fixed_patches_come_back_each_epoch(download):
    def epoch(number, fixed):
        module = prepared(GRSSDataModule, download, cropping=Cropping(5, fixed=fixed), batch_size=1)
        module.load_state_dict({"trained": 5 * number})
        return sorted(float(batch.xyz.sum()) for batch in module.train_dataloader())

    assert epoch(0, True) == epoch(3, True)
    assert epoch(0, False) != epoch(3, False)


def test_the_authors_ready_colored_patches_load(data, tmp_path):
    module = GRSSDataModule(root=str(data / "grss2018"), ratio=0, cache=str(tmp_path))
    module.trainer = SimpleNamespace(state=SimpleNamespace(fn=SimpleNamespace(value="test")))
    module.prepare_data()
    assert [len(batch.xyz) for batch in module.test_dataloader()] == [28205, 38352]
    assert 0.2 < module.constant.min() < module.constant.max() < 0.5
