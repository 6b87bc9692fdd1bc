import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from shapes import ball, psnr, task

import pointcolor
from pointcolor import Cloud

XYZ, RGB = ball()
SCRIPT = Path(sys.executable).with_name("pointcolor")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    low, means, _ = task(XYZ, RGB, 4)
    pointcolor.write("true.ply", Cloud(XYZ, RGB))
    pointcolor.write("low.ply", Cloud(low, means))
    pointcolor.write("dense.ply", Cloud(XYZ, attributes={"id": np.arange(len(XYZ))}))


def by_position(xyz, rgb):
    order = np.lexsort(xyz.T)
    return np.column_stack([xyz, rgb])[order]


@pytest.mark.parametrize("options", [["--ratio", 4], ["--voxel-size", 4, "--ascii"]])
def test_downsample_makes_the_papers_guide(command, options):
    command("downsample", "true.ply", "-o", "made.ply", *options)
    made = pointcolor.read("made.ply")
    np.testing.assert_allclose(by_position(made.xyz, made.rgb), by_position(*task(XYZ, RGB, 4)[:2]), atol=0.501 / 255)


@pytest.mark.parametrize("scale", [1, 0.0018])
@pytest.mark.parametrize("ratio", [2.5, 4])
def test_downsample_upsample_evaluate(command, scale, ratio):
    xyz = XYZ if scale == 1 else (XYZ + np.random.default_rng(0).uniform(-0.2, 0.2, XYZ.shape)) * scale + 3289689.7
    pointcolor.write("true.ply", Cloud(xyz, RGB))
    command("downsample", "true.ply", "--ratio", ratio, "-o", "low.ply")
    assert 0.7 < len(pointcolor.read("low.ply")) * ratio**2 / len(xyz) < 1.4
    scores = {}
    for method in ("nearest", "cunet"):
        assert "at voxel centers" in command("upsample", "low.ply", "true.ply", "-o", "out.ply", "--method", method)
        scores[method] = json.loads(command("evaluate", "out.ply", "true.ply", "--json"))
    colors = pointcolor.read("out.ply").rgb
    expected = {"psnr": psnr(colors, RGB), "mae": np.abs(colors - RGB).mean(), "points": len(RGB)}
    expected["constant_mae"] = np.abs(RGB - np.median(RGB, 0)).mean()
    assert 0.9 < scores["cunet"]["colorfulness"] < 1.1
    assert {name: scores["cunet"][name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert scores["cunet"]["psnr"] > scores["nearest"]["psnr"] + 3


def test_upsample_keeps_the_dense_cloud_and_ignores_its_colors(command):
    command("upsample", "low.ply", "dense.ply", "-o", "out.ply", "--preview", "look.png")
    command("upsample", "low.ply", "true.ply", "-o", "other.ply")
    out = pointcolor.read("out.ply")
    np.testing.assert_equal((out.xyz, out.attributes), (XYZ, {"id": np.arange(len(XYZ))}))
    assert np.array_equal(out.rgb, pointcolor.read("other.ply").rgb)
    zooms = np.array_split(np.asarray(Image.open("look.png"))[-400:], 3, axis=1)
    guide, nearest, result = (len(np.unique(zoom.reshape(-1, 3), axis=0)) for zoom in zooms)
    assert 20 < guide < result / 3
    assert 20 < nearest < result / 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("upsample absent.ply dense.ply", "absent.ply: no such file"),
        ("upsample low.ply cut.ply", "cut.ply: it is cut short"),
        ("upsample low.ply empty.ply", "empty.ply: the file is empty"),
        ("upsample dense.ply low.ply", "dense.ply: it has no colors"),
        ("upsample zeros.ply dense.ply", "zeros.ply: it has no colors"),
        ("upsample low.ply far.ply", "low.ply and far.ply: the clouds do not overlap"),
        ("upsample low.ply .", "give two files or two folders"),
        ("upsample low.ply dense.ply --weights low.ply", "low.ply: it is damaged, or not weights"),
        ("upsample low.ply dense.ply --voxel-size -1", "not a positive number"),
        ("upsample low.ply dense.ply --preview low.ply/look.png", "cannot write"),
        ("upsample low.ply dense.ply --preview look.jpg", "look.jpg"),
        ("upsample low.ply dense.ply -o dense.ply", "also an input"),
        ("upsample low.ply dense.ply -o link.ply", "also an input"),
        ("upsample low.ply dense.ply -o out.stl", "cannot write this kind"),
        ("downsample dense.ply --ratio 2", "dense.ply: it has no colors"),
        ("downsample true.ply", "--ratio"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(refused, tmp_path, arguments, cause):
    Path("cut.ply").write_bytes(Path("dense.ply").read_bytes()[:-9])
    Path("empty.ply").touch()
    Path("link.ply").symlink_to("low.ply")
    pointcolor.write("far.ply", Cloud(XYZ + 1000))
    pointcolor.write("zeros.ply", Cloud(XYZ, RGB * 0))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    name, *rest = arguments.split()
    assert cause in refused(name, "-o", "out.ply", *rest)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_demo(command):
    command("demo")
    sharp, blocky = (
        json.loads(command("evaluate", f"pointcolor-demo/vase_{name}.ply", "pointcolor-demo/vase_true.ply", "--json"))
        for name in ("upsampled", "nearest")
    )
    assert sharp["psnr"] > blocky["psnr"] + 5
    assert Image.open("pointcolor-demo/vase_preview.png").width > 1000
    assert pointcolor.read("pointcolor-demo/village_colored.laz").rgb.std(0).min() > 0.03
    assert Path("pointcolor-demo/village_preview.png").exists()


def printed(*arguments, **environment):
    run = subprocess.run([SCRIPT, *arguments], env=os.environ | environment, capture_output=True, text=True, check=True)
    return run.stdout + run.stderr


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "numpy"),
        ("evaluate true.ply true.ply", "torch"),
        ("upsample low.ply dense.ply -o o.ply", "lightning"),
    ],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    imported = {
        line.split("|")[-1].strip() for line in printed(*arguments.split(), PYTHONPROFILEIMPORTTIME="1").splitlines()
    }
    assert "argparse" in imported
    assert unwanted not in imported


def test_a_second_process_compiles_nothing():
    arguments = "upsample", "low.ply", "dense.ply", "-o", "out.ply"
    printed(*arguments)
    log = printed(*arguments, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


def test_a_command_that_loaded_triton_ends_quietly():
    options = "-o", "out.ply", "--method", "nearest", "--backend", "triton"
    assert "leaked" not in printed("upsample", "low.ply", "dense.ply", *options)


def test_a_users_own_common_module_is_named():
    Path("common.py").touch()
    run = subprocess.run([sys.executable, "-c", "import pointcolor"], capture_output=True, text=True)
    assert "common.py hides pointcolor's own" in run.stderr
    assert "PSNR" in printed("evaluate", "true.ply", "true.ply")
