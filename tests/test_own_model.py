"""A model defined outside the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from shapes import ball, psnr, task
from studies import rows, write_balls

import pointcolor
from common.model import Model
from pointcolor import Cloud

EXAMPLE = Path(__file__).parents[1] / "examples/own_model"


class Forgetful(Model):
    def __init__(self, width: int):
        super().__init__()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_balls()


def test_the_example_goes_through_fit_sweep_compare_and_weights(command, monkeypatch, tmp_path):
    assert len((EXAMPLE / "own_model.py").read_text().splitlines()) <= 40
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target=site"]
    subprocess.run([*pip, shutil.copytree(EXAMPLE, tmp_path / "source")], check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "own_model", raising=False)
    small = "--data.root=balls", "--data.cache=cache", "--data.batch_size=1", "--data.ratio=4"
    command(
        "fit",
        "--model=RegressionModule",
        "--model.network=own_model.OwnModel",
        *small,
        "--model.lr=0.02",
        "--budget=3e5",
    )
    xyz, rgb = ball(14, 9)
    low, means, _ = task(xyz, rgb, 4)
    pointcolor.write("low.ply", Cloud(low, means)), pointcolor.write("dense.ply", Cloud(xyz))
    upsample = (
        "upsample",
        "low.ply",
        "dense.ply",
        "-o",
        "out.ply",
        "--weights=runs/lightning_logs/version_0/weights.safetensors",
    )
    subprocess.run([sys.executable, "-m", "pointcolor", *upsample], env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert psnr(pointcolor.read("out.ply").rgb, rgb) > psnr(pointcolor.Upsampler("nearest")(low, means, xyz), rgb) + 0.5

    command("sweep", EXAMPLE / "sweep.yaml", "-o", "swept", "--data.cache=cache", "--budget=1")
    assert sorted(row["model.network.width"] for row in rows("ranking", "swept")) == ["32", "8"]
    study = (
        "compare",
        "--config",
        EXAMPLE / "study.yaml",
        "-o",
        "out",
        "--budget=1",
        "--data.pebbles.set.data.cache=cache",
    )
    command(*study)
    assert [row["method"] for row in rows()] == ["Nearest", "Mine"] * 2
    with Path("site/own_model.py").open("a") as file:
        file.write("# edited\n")
    command(*study)
    assert len(list(Path("out/trials").iterdir())) == 4


def test_a_model_that_could_not_be_loaded_again_is_refused_before_it_trains(refused):
    model = "--model=RegressionModule", "--model.network=test_own_model.Forgetful", "--model.network.width=3"
    assert "let its `settings` return" in refused("fit", *model, "--data.root=balls", "--data.cache=cache")
