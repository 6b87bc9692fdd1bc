"""`pointcolor colorize` on a folder of tiles."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import laspy
import numpy as np
import pytest
from surveys import part, write_photo

import pointcolor
from point2color_lightning import adaptation
from pointcolor.cli import main
from pointcolor.samples import village

CLOUD = village(199.9, 2)
PLACE = CLOUD.xyz - [500_000, 4_800_000, 0]
JOB = "colorize", "tiles", "-o"
PROCESS = sys.executable, "-m", "pointcolor", *JOB


def write_tiles(root, buffer=0):
    """Write the village as four tiles, and return each one's rows."""
    rows = {}
    for corner in product((0, 100), repeat=2):
        name = f"{corner[0]}/{corner[1]}.laz"
        rows[name] = (
            (PLACE[:, :2] >= np.subtract(corner, buffer)) & (PLACE[:, :2] < np.add(corner, 100 + buffer))
        ).all(1)
        pointcolor.write(root / name, part(CLOUD, rows[name]))
    return rows


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tiles(Path("tiles"))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The outputs of an unbroken job with one process."""
    root = tmp_path_factory.mktemp("plain")
    write_tiles(root / "tiles")
    assert main(["colorize", str(root / "tiles"), "-o", str(root / "out"), "--jobs", "1"]) == 0
    return colors(root / "out")


def colors(folder):
    found = (path for path in sorted(Path(folder).glob("[!.]*/*.laz")))
    return {path.relative_to(folder).as_posix(): pointcolor.read(path).rgb for path in found}


def assert_same(one, other):
    assert one.keys() == other.keys()
    assert max(np.abs(one[name] - other[name]).max() for name in one) < 2 / 65535


def status():
    return json.loads(Path("out/pointcolor-status.json").read_text())


def written():
    return {path.relative_to("out").as_posix(): path.stat().st_mtime_ns for path in Path("out").glob("[!.]*/*.laz")}


@pytest.mark.parametrize("buffer", [0, 12])
def test_tiles_get_the_colors_of_the_whole_survey(command, buffer):
    rows = write_tiles(Path("tiles"), buffer)
    printed = command(*JOB, "out", "--save-weights", "look.safetensors", "--preview", "a.png")
    whole, found = pointcolor.Colorizer(weights="look.safetensors")(CLOUD), colors("out")
    assert (
        np.quantile(np.concatenate([np.abs(found[name] - whole[own]) for name, own in rows.items()]), 0.999) < 1 / 255
    )
    alone = pointcolor.Colorizer(weights="look.safetensors")(part(CLOUD, rows["0/0.laz"]))
    assert np.abs(alone - whole[rows["0/0.laz"]]).max() > 10 / 255
    assert "1 of 4 tiles, about" in printed and Path("a.png").exists()
    assert (status()["done"], status()["total"], status()["seconds_left"]) == (4, 4, 0)
    assert {path.name.partition("-")[0] for path in Path("out/.pointcolor").iterdir()} == {"locks", "look", "look.json"}


def test_a_header_with_wrong_bounds_changes_no_color(command, plain):
    with Path("tiles/0/0.laz").open("r+b") as file:
        file.seek(179)
        file.write(np.array([1.0, 0.0] * 3).tobytes())
    command(*JOB, "out")
    assert_same(colors("out"), plain)


def test_a_second_run_does_only_what_is_missing_or_changed(command, plain):
    pointcolor.write("tiles/far/a.laz", replace(CLOUD, xyz=CLOUD.xyz + 5000))
    command(*JOB, "out")
    before = written()
    Path("out/0/0.laz").unlink()
    command(*JOB, "out")
    assert {name for name, when in written().items() if when != before[name]} == {"0/0.laz"}
    before = written()
    os.utime("tiles/0/0.laz", (0, 0))
    command(*JOB, "out")
    assert {name for name, when in written().items() if when != before[name]} == set(plain)
    before = written()
    command(*JOB, "out", "--units", "ft")
    assert all(when != before[name] for name, when in written().items())


def test_a_killed_job_resumes_to_the_same_colors(command, plain):
    with subprocess.Popen([*PROCESS, "out"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"1 of 4")
        process.kill()
    before = {name: when for name, when in written().items() if name in status()["tiles"]}
    assert 1 <= len(before) < 4
    command(*JOB, "out")
    assert before.items() <= written().items()
    assert_same(colors("out"), plain)


def test_several_processes_give_the_same_colors(command, plain):
    command(*JOB, "out", "--jobs", 2)
    assert_same(colors("out"), plain)


def test_torchrun_shares_the_tiles_out(plain):
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    run = subprocess.run(
        [sys.executable, *launch, "--local-addr=127.0.0.1", *PROCESS[1:], "out"], capture_output=True, timeout=600
    )
    assert run.returncode == 0 and run.stdout.count(f"Wrote {len(CLOUD):,} points".encode()) == 2
    assert_same(colors("out"), plain)


def test_a_slurm_task_whose_fellows_never_start_does_their_share_too(command, plain, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    command(*JOB, "out")
    assert min(status()["tiles"].items(), key=lambda pair: pair[1]["time"])[0].startswith("100/")
    assert_same(colors("out"), plain)


def test_bad_tiles_are_reported_and_skipped_and_tried_again(capsys, command, rows):
    good = Path("tiles/0/0.laz").read_bytes()
    Path("tiles/0/0.laz").write_bytes(good[: len(good) // 2])
    Path("tiles/0/te\x1bxt.las").write_text("no points")
    pointcolor.write("tiles/0/colored.laz", replace(CLOUD, xyz=CLOUD.xyz + 900, rgb=np.ones((len(CLOUD), 3))))
    assert main([*JOB, "out"]) == 2
    *causes, last = capsys.readouterr().err.splitlines()
    assert len(causes) == 3 and "3 of 6 tiles failed" in last and "te\\x1bxt.las" in causes[2]
    assert set(status()["failed"]) == {"0/0.laz", "0/te\x1bxt.las", "0/colored.laz"}
    assert set(written()) == set(rows) - {"0/0.laz"}
    Path("tiles/0/0.laz").write_bytes(good)
    Path("tiles/0/te\x1bxt.las").unlink()
    command(*JOB, "out", "--recolor")
    assert (status()["done"], status()["failed"]) == (5, {})


def test_the_look_is_learned_once_and_kept(command, monkeypatch, brief_learning):
    bands = np.broadcast_to(np.array([40, 60, 200], np.uint8)[:, None, None], (3, 100, 90)).copy()
    photo = write_photo(Path("a.tif"), bands, 500_000, 4_800_100, crs="EPSG:32610")
    command(*JOB, "out", "--photo", photo)
    first = colors("out")
    assert np.abs(first["100/100.laz"] * 255 - [40, 60, 200]).mean() < 25
    monkeypatch.setattr(adaptation, "adapt", None)
    Path("out/100/100.laz").unlink()
    command(*JOB, "out", "--photo", photo)
    assert_same(colors("out"), first)


def test_a_tile_from_another_scanner_gets_its_own_intensity_scale(command):
    louder = CLOUD.attributes | {"intensity": CLOUD.attributes["intensity"] * 256}
    pointcolor.write("tiles/far/a.laz", replace(CLOUD, xyz=CLOUD.xyz + 3200, attributes=louder))
    command(*JOB, "out", "--save-weights", "look.safetensors")
    found, whole = colors("out"), pointcolor.Colorizer(weights="look.safetensors")(CLOUD)
    assert np.abs(found["0/0.laz"] - whole[(PLACE[:, :2] < 100).all(1)]).mean() < 3 / 255
    assert np.abs(found["far/a.laz"] - whole).mean() < 3 / 255


def test_an_output_folder_inside_the_input_is_not_read_back(command):
    for _ in range(2):
        assert f"{len(CLOUD):,} points" in command(*JOB, "tiles/colored")


def test_outputs_that_would_collide_or_replace_an_input_are_refused(refused):
    pointcolor.write("tiles/tiles/0/0.laz", CLOUD)
    assert "would replace" in refused(*JOB, ".")
    Path("tiles/0/0.copc.laz").write_bytes(Path("tiles/0/0.laz").read_bytes())
    assert "would replace" in refused(*JOB, "out")
    assert not Path("out").exists()


def test_copc_loses_that_name(data, command):
    Path("copc").mkdir()
    Path("copc/a.copc.laz").symlink_to(data / "formats/las/pdal_autzen_clip_4326.copc.laz")
    assert "1 of 1 tiles: COPC" in command("colorize", "copc", "-o", "out", "--recolor")
    assert not laspy.read("out/a.laz").vlrs.get_by_id("copc")
