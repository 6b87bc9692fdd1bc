"""`pointcolor colorize` on one file."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
import rasterio
import torch
from PIL import Image
from surveys import write_photo
from test_las import REAL, each_real_file, records

import pointcolor
from common.io import streams
from pointcolor.samples import village

WEST, SOUTH = 500_000, 4_800_000


@pytest.fixture(autouse=True)
def cloud(tmp_path, monkeypatch, brief_learning):
    monkeypatch.chdir(tmp_path)
    pointcolor.write("in.laz", made := village(99.9, 2))
    return made


def notes(path):
    return [record.record_data.decode() for record in laspy.read(path).vlrs if record.user_id == "pointcolor"]


def test_a_file_is_streamed_to_the_colors_that_python_gives(command, cloud, monkeypatch):
    expected = pointcolor.Colorizer()(cloud)
    monkeypatch.setattr(streams, "PART", 3000)
    assert (
        command("colorize", "in.laz", "-o", "out.laz", "--preview", "a.png")
        == f"Wrote {len(cloud):,} points to out.laz\n"
    )
    assert np.abs(pointcolor.read("out.laz").rgb - expected).mean() < 0.2 / 255
    assert np.asarray(Image.open("a.png")).std((0, 1)).min() > 8
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "in.laz", "out.laz"]


def test_a_file_cut_short_is_refused_when_another_process_decompresses_it(refused, monkeypatch):
    monkeypatch.setattr(streams, "PART", 3000)
    Path("cut.laz").write_bytes(Path("in.laz").read_bytes()[:-9000])
    assert "cut.laz: it is damaged, cut short" in refused("colorize", "cut.laz", "-o", "out.laz")


def test_a_file_that_changes_meanwhile_is_refused():
    stream = streams.open_stream(Path("in.laz"))
    pointcolor.write("in.laz", village(99.9, 2, seed=1))
    with pytest.raises(pointcolor.InputError, match="changed while"):
        stream.recolor(Path("out.laz"), np.zeros((stream.count, 3), np.uint16), "")
    assert not Path("out.laz").exists()


def test_the_file_records_once_that_its_colors_are_predicted(command):
    command("colorize", "in.laz", "-o", "a.las")
    command("colorize", "a.las", "-o", "b.laz", "--recolor")
    command("colorize", "b.laz", "-o", "c.ply", "--recolor")
    command("colorize", "c.ply", "-o", "d.ply", "--recolor")
    assert notes("a.las") == notes("b.laz") == ["colors are predicted, not measured"]
    assert Path("d.ply").read_bytes().count(b"comment pointcolor: colors are predicted") == 1
    assert np.abs(pointcolor.read("d.ply").rgb - pointcolor.read("a.las").rgb).max() < 1 / 255


@each_real_file
def test_a_real_file_keeps_all_but_its_colors(data, command, row, monkeypatch):
    monkeypatch.setattr(streams, "PART", 9000)
    printed = command("colorize", REAL / row["path"], "-o", "out.laz", "--recolor")
    before, after = laspy.read(REAL / row["path"]), laspy.read("out.laz")
    for name in set(before.points.array.dtype.names) - {"red", "green", "blue"}:
        assert before.points.array[name].tobytes() == after.points.array[name].tobytes(), name
    assert np.array_equal(before.xyz, after.xyz) and (after.green > 255).mean() > 0.9
    assert [one for one in records(after) if one[0] != "pointcolor"] == records(before)
    assert ("COPC" in printed) == ("copc" in row["path"]) and after.header.version.minor >= 2
    assert ("--units overrides" in printed) == (row["horizontal_unit"] == "unknown")
    # PDAL reads no waveform format.
    if (pdal := shutil.which("pdal")) and after.point_format.id not in (5, 10) and "PDAL shows" not in printed:
        shown = subprocess.run([pdal, "info", "--stats", "out.laz"], capture_output=True, check=True).stdout
        green = next(one for one in json.loads(shown)["stats"]["statistic"] if one["name"] == "Green")
        assert green["count"] == len(before) and green["average"] == pytest.approx(after.green.mean())


def red_photo(name, west=0, width=100):
    bands = np.broadcast_to(np.array([200, 40, 30], np.uint8)[:, None, None], (3, 102, width)).copy()
    return write_photo(Path(name), bands, WEST + west - 0.005, SOUTH + 101, crs="EPSG:32610")


def test_photos_give_true_colors_and_the_gaps_take_their_look(command, cloud):
    printed = command("colorize", "in.laz", "-o", "out.laz", "--photo", red_photo("photos/a.tif", width=60).parent)
    rgb, covered = pointcolor.read("out.laz").rgb * 255, cloud.xyz[:, 0] < WEST + 59.995
    assert np.abs(rgb[covered] - [200, 40, 30]).max() < 0.01
    assert np.abs(rgb[~covered] - [200, 40, 30]).mean() < 25
    assert f"{covered.sum():,} from photos" in printed and f"predicted at {(~covered).sum()}" in notes("out.laz")[0]


def test_a_tile_that_a_vrt_covers_needs_no_pytorch():
    from rasterio.shutil import copy

    with rasterio.open(red_photo("a.tif", width=101)) as photo:
        copy(photo, "all.vrt", driver="VRT")
    arguments = "-X", "importtime", "-m", "pointcolor", "colorize", "in.laz", "-o", "out.laz", "--photo", "all.vrt"
    assert b" torch" not in subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stderr
    assert np.abs(pointcolor.read("out.laz").rgb * 255 - [200, 40, 30]).max() < 0.01


def test_a_real_photo_gives_its_tile_the_stored_colors(data, command):
    tile, photo = data / "lidar/train/autzen/x1_y2.laz", data / "photos/us_autzen/x1_y2.tif"
    command("colorize", tile, "-o", "out.laz", "--recolor", "--photo", photo)
    assert np.abs(pointcolor.read("out.laz").rgb - pointcolor.read(tile).rgb).mean() < 2.5 / 255


def test_saved_weights_repeat_a_look_which_black_does_not_enter(command, cloud):
    rgb = np.where((cloud.xyz[:, :1] < WEST + 70), 0, [0.2, 0.3, 0.8])
    Path("near").mkdir()
    pointcolor.write("near/a.laz", cloud.with_rgb(rgb))
    pointcolor.write("near/bare.laz", cloud.with_rgb(0 * rgb))
    command("colorize", "in.laz", "-o", "a.laz", "--like", "near", "--save-weights", "blue.safetensors")
    command("colorize", "in.laz", "-o", "b.laz", "--weights", "blue.safetensors")
    assert Path("a.laz").read_bytes() == Path("b.laz").read_bytes()
    assert np.abs(pointcolor.read("a.laz").rgb - [0.2, 0.3, 0.8]).mean() < 0.1


def test_assumed_units_are_stated(command, cloud):
    pointcolor.write("bare.laz", replace(cloud, crs=None))
    assert "taken as meters; --units overrides" in command("colorize", "bare.laz", "-o", "out.laz")
    assert "taken" not in command("colorize", "bare.laz", "-o", "out.laz", "--units", "ft")
    pointcolor.write("globe.laz", replace(cloud, xyz=cloud.xyz / [1e5, 1e5, 1], crs=None))
    assert "taken as degrees" in command("colorize", "globe.laz", "-o", "out.laz")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("colored.laz -o out.laz", "--recolor"),
        ("colored.laz -o out.laz --photo a.tif", "--recolor"),
        ("in.laz -o in.laz", "also an input"),
        ("in.laz -o colored.laz --like colored.laz", "also an input"),
        ("in.laz -o out.copc.laz", "COPC cannot be written"),
        ("in.laz -o out.laz --units yards", "yards"),
        ("in.laz -o out.laz --crs nonesuch", "CRS is not understood"),
        ("in.laz -o out.laz --crs EPSG:4326", "in degrees"),
        ("in.laz -o out.laz --like in.laz", "no colors to learn from"),
        ("in.laz -o out.laz --like empty", "holds no"),
        ("in.laz -o out.laz --photo far.tif", "no photo covers"),
        ("in.laz -o out.laz --photo colored.laz", "cannot read it as a photo"),
        ("in.laz -o out.laz --weights best", "no such weights"),
        ("in.laz -o out.laz --save-weights out.laz", ".safetensors"),
        ("nonesuch.laz -o out.laz", "no such file"),
        ("cut.laz -o out.laz", "cut short"),
        ("empty -o out", "holds no"),
        (". -o .", "another folder"),
        (". -o out.laz", "another folder"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(refused, cloud, arguments, cause):
    pointcolor.write("colored.laz", cloud.with_rgb(np.ones((len(cloud), 3))))
    Path("cut.laz").write_bytes(Path("in.laz").read_bytes()[:30_000])
    Path("empty").mkdir()
    red_photo("a.tif"), red_photo("far.tif", west=5000)
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    assert cause in refused("colorize", *arguments.split())
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_fit_fine_tunes_the_shipped_weights(command, cloud):
    Path("mine/train").mkdir(parents=True)
    pointcolor.write("mine/train/a.laz", cloud.with_rgb(np.tile([0.8, 0.2, 0.2], (len(cloud), 1))))
    small = "--data.root=mine", "--data.cache=cache", "--data.batch_size=1", "--trainer.max_steps=15"
    command("fit", "--config", "colorize", "--model.weights", "default", "--trainer.precision=32", *small)
    tuned = pointcolor.Colorizer(weights="runs/lightning_logs/version_0/weights.safetensors")
    before, after = (np.abs(one(cloud) - [0.8, 0.2, 0.2]).mean() for one in (pointcolor.Colorizer(), tuned))
    assert after < 0.8 * before and tuned.model.looks.fixed


def test_fit_gives_each_survey_its_own_look_and_learns_to_tell_them_apart(command):
    surveys = {"sparse": (village(40, 1), [0.7, 0.3, 0.3]), "dense": (village(40, 6), [0.3, 0.3, 0.7])}
    for name, (cloud, color) in surveys.items():
        pointcolor.write(f"two/train/{name}/a.laz", cloud.with_rgb(np.tile(color, (len(cloud), 1))))
    small = "--data.root=two", "--data.cache=cache", "--data.augment.thin=0", "--trainer.precision=32"
    network = (
        "--model.generator.widths=[8,8,8]",
        "--model.generator.depths=[0,0,0]",
        "--model.generator.looks=[sparse,dense]",
    )
    command("fit", "--config", "colorize", *small, *network, "--model.lr=0.02", "--trainer.max_steps=60")
    colorizer = pointcolor.Colorizer(weights="runs/lightning_logs/version_0/weights.safetensors")
    for cloud, color in surveys.values():
        assert np.abs(colorizer(cloud) - color).mean() < 0.08
    colorizer.model.looks.fixed.fill_(1)
    colorizer.model.looks.blend.copy_(torch.tensor([0, 1]))
    red, _, blue = colorizer(surveys["sparse"][0]).mean(0)
    assert red - blue < 0.2


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".xyz", ".pts", ".csv", ".npz"])
def test_any_format_gets_the_colors_that_python_gives(command, suffix):
    small = village(30, 2)
    pointcolor.write(f"a{suffix}", pointcolor.Cloud(np.vstack([small.xyz, small.xyz[:9], [[np.nan] * 3]])))
    command("colorize", f"a{suffix}", "-o", f"b{suffix}")
    before, after = pointcolor.read(f"a{suffix}"), pointcolor.read(f"b{suffix}")
    np.testing.assert_equal(after.xyz, before.xyz)
    assert np.abs(after.rgb - pointcolor.Colorizer()(before)).max() < 1 / 255
