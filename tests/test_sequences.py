"""`upsample` on two folders of frames."""

from pathlib import Path

import numpy as np
import pytest
from shapes import ball, psnr, task, voxel_means

import pointcolor
from pointcolor import Cloud
from pointcolor.cli import main

STILL, MOVING = ball(30), ball(10, seed=1)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(number):
    """Return a still ball, and a small one that drags the bounding box away."""
    return np.vstack([STILL[0], MOVING[0] - [60 + 37 * number, 5 * number, 0]]), np.vstack([STILL[1], MOVING[1]])


def film(guides, clouds, guide=lambda xyz, rgb: task(xyz, rgb, 4)[:2], scale=1):
    for number, (low, dense) in enumerate(zip(guides, clouds, strict=True)):
        xyz, rgb = frame(number)
        places, colors = guide(xyz, rgb)
        pointcolor.write(Path("low", low), Cloud(places * scale, colors))
        pointcolor.write(Path("dense", dense), Cloud(xyz * scale))


@pytest.mark.parametrize(
    ("guides", "clouds"),
    [
        (["b.pcd", "A.ply", "c/d.ply"], ["b.ply", "a.ply", "c/d.ply"]),
        (["vox8_9.ply", "vox8_10.ply", "vox8_11.ply"], ["vox10_0009.ply", "vox10_0010.ply", "vox10_0011.ply"]),
    ],
    ids=["name", "number"],
)
def test_frames_pair_up_and_the_guide_is_worked_out_once(command, guides, clouds):
    film(guides, clouds)
    assert command("upsample", "low", "dense", "-o", "out", "--preview", "look.png").count("Guide:") == 1
    assert Path("look.png").exists()
    for number, name in enumerate(clouds):
        out = pointcolor.read(Path("out", name))
        assert np.array_equal(out.xyz, frame(number)[0])
        assert psnr(out.rgb, frame(number)[1]) > 33


@pytest.mark.parametrize(
    ("guide", "scale"),
    [
        (lambda xyz, rgb: task(xyz, rgb, 4)[:2], 1),
        (lambda xyz, rgb: voxel_means(xyz, rgb, 4)[:2], 1),
        (lambda xyz, rgb: (voxel_means(xyz + 0.4, xyz, 3.7)[1], voxel_means(xyz + 0.4, rgb, 3.7)[1]), 0.0018),
        (lambda xyz, rgb: (xyz[::13], rgb[::13]), 0.0018),
    ],
    ids=["centers", "own grid", "centroids", "subset"],
)
def test_still_parts_keep_their_colors(command, guide, scale):
    names = [f"{number}.ply" for number in range(4)]
    film(names, names, guide, scale)
    command("upsample", "low", "dense", "-o", "out")
    colors = np.array([pointcolor.read(Path("out", name)).rgb[: len(STILL[0])] for name in names])
    assert np.ptp(colors, axis=0).max() < 1.01 / 255
    assert psnr(colors[-1], STILL[1]) > 28


def test_a_bad_frame_is_named_and_the_others_are_written(capsys):
    film(*[["1.ply", "2.ply", "3.ply"]] * 2)
    Path("dense/2.ply").write_bytes(Path("dense/2.ply").read_bytes()[:999])
    assert main(["upsample", "low", "dense", "-o", "out"]) == 2
    assert "2.ply: it is cut short" in capsys.readouterr().err
    assert sorted(path.name for path in Path("out").iterdir()) == ["1.ply", "3.ply"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("low dense -o out", "3.ply: it has no guide"),
        ("low dense -o dense", "a third folder"),
        ("low dense -o out.ply", "a third folder"),
        ("low dense/1.ply -o out", "two files or two folders"),
        ("low low -o out --method nonesuch", "no method"),
    ],
)
def test_a_mistake_writes_nothing(refused, tmp_path, arguments, cause):
    film(["1.ply", "2.ply"], ["1.ply", "3.ply"])
    before = sorted(tmp_path.rglob("*"))
    assert cause in refused("upsample", *arguments.split())
    assert sorted(tmp_path.rglob("*")) == before
