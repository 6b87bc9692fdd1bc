"""Sweeps, and W&B's real client in offline mode."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import stand_ins
import yaml
from studies import QUICK, rows, write_balls
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from pointcolor import presets
from pointcolor.study import trials
from pointcolor.study.plan import flags
from pointcolor.study.sweeps import Sweep

SMALL = "--data.root=balls", "--data.cache=cache", "--budget=3000"
SWEEP = {
    "program": "pointcolor",
    "command": ["${env}", "${program}", "fit", "--config", "default", "--wandb", *flags(QUICK), "${args}"],
    "method": "grid",
    "metric": {"name": "val/psnr", "goal": "maximize"},
    "parameters": {"model.lr": {"values": [1e-6, 3e-3, 1e-4]}, "data.ratio": {"value": 2}},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_balls()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, value in {
        "MODE": "offline",
        "ERROR_REPORTING": "false",
        "CONFIG_DIR": tmp_path,
        "CACHE_DIR": tmp_path,
    }.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))


def write_sweep(**changes):
    Path("sweep.yaml").write_text(yaml.safe_dump(SWEEP | changes))
    return "sweep", "sweep.yaml", "-o", "out", *SMALL


def agents_command(stated, values):
    """Return the command that `wandb agent` runs for some values, built by the client's own functions."""
    macros = create_sweep_command_args({"args": {name: {"value": value} for name, value in values.items()}})
    macros |= {"env": ["env"], "program": [stated["program"]]}
    return [word for part in create_sweep_command(stated["command"]) for word in macros.get(part[2:-1], [part])]


def logged_to_wandb():
    (run,) = Path("runs/wandb").glob("offline-run-*")
    media = sorted(
        path.name.split("_")[0]
        for path in (run / "files").rglob("*")
        if path.suffix in (".png", ".json") and "media" in path.parts
    )
    return next(run.glob("*.wandb")).read_bytes(), media


@pytest.mark.parametrize("name", presets.presets("sweep"))
def test_every_value_of_every_sweep_file_is_accepted(name):
    stated = presets.read_yaml(presets.find(name, "sweep"))
    Sweep(presets.find(name, "sweep"), (), Path("out"))
    choices = {
        key: one.get("values") or [one[end] for end in ("value", "min", "max") if end in one]
        for key, one in stated["parameters"].items()
    }
    for turn in range(max(map(len, choices.values()))):
        values = {key: own[turn % len(own)] for key, own in choices.items()}
        command = agents_command(stated, values)
        assert command[:3] == ["env", "pointcolor", "fit"]
        assert trials.build(command[3:])._stated().items() >= values.items()


@pytest.mark.parametrize("name", presets.presets("sweep"))
def test_a_sweeps_run_logs_to_wandb_as_under_its_agent(name):
    sweep = Sweep(presets.find(name, "sweep"), (), Path("out"))
    values = sweep._suggest() | {"data.root": "balls", "budget": 3000}
    Path("params.yaml").write_text(
        yaml.safe_dump({"wandb_version": 1} | {key: {"value": one} for key, one in values.items()})
    )
    given = {"WANDB_SWEEP_ID": "abc", "WANDB_RUN_ID": "run1", "WANDB_SWEEP_PARAM_PATH": "params.yaml"}
    command = [
        *agents_command(sweep.stated, values),
        "--data.cache=cache",
        "--data.augment.repaint=0",
    ]
    subprocess.run(command, env=os.environ | given, check=True, timeout=300)
    record, media = logged_to_wandb()
    assert set(media) == {"cloud", "picture"}
    assert all(word.encode() in record for word in (sweep.metric, "model.optimizer", json.dumps(values["model.lr"])))
    assert Path("runs/lightning_logs/version_0/metrics.csv").exists()


def test_wandb_gets_pictures_of_publishable_faces_alone_and_no_points():
    stand_ins.facescape(Path("faces"))
    data = "--data=FaceScapeDataModule", "--data.root=faces", "--data.cache=cache", "--data.preparation.resolution=40"
    subprocess.run(["pointcolor", "test", *data, "--model.weights=default", "--wandb"], check=True, timeout=300)
    record, media = logged_to_wandb()
    assert media == ["picture"] * 2 and b"122/models_reg" in record and b"529/models_reg" not in record


def test_a_sweep_ranks_on_validation_resumes_and_stays_off_the_network(command):
    sweep = write_sweep()
    command(*sweep, "--count=2")
    before = {path: path.stat().st_mtime_ns for path in Path("out/trials").glob("*/trial.json")}
    printed = command(*sweep)
    after = {path: path.stat().st_mtime_ns for path in Path("out/trials").glob("*/trial.json")}
    assert (len(before), len(after)) == (2, 3) and before.items() < after.items()
    assert [float(row["model.lr"]) for row in rows("ranking")] == [3e-3, 1e-4, 1e-6] and "model.lr=0.003" in printed
    assert not list(Path().rglob("wandb"))
    command("fit", "--config=out/best.yaml")
    assert float(rows("metrics", "runs/lightning_logs/version_0")[-1]["val/psnr"]) == pytest.approx(
        float(rows("ranking")[0]["val/psnr"])
    )


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_a_search_draws_new_values_for_each_run(command, method):
    parameters = {
        "model.lr": {"distribution": "log_uniform_values", "min": 1e-4, "max": 1e-2},
        "data.ratio": {"value": 2},
    }
    command(*write_sweep(method=method, parameters=parameters, run_cap=3, metric={"name": "val/mae"}))
    ranking = rows("ranking")
    assert len({row["model.lr"] for row in ranking}) == 3
    assert [float(row["val/mae"]) for row in ranking] == sorted(float(row["val/mae"]) for row in ranking)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"metric": {"name": "test/psnr"}}, "ranked on validation"),
        ({"metric": {"name": "val/nonesuch"}}, "did not log val/nonesuch"),
        ({"command": ["python", "train.py"]}, "must run `pointcolor fit`"),
        ({"method": "random"}, "run_cap or --count"),
        ({"method": "nonesuch"}, "not a W&B sweep"),
        ({"parameters": {"model.nonesuch": {"values": [1]}}}, "nonesuch"),
    ],
)
def test_a_mistake_is_one_line(refused, changes, cause):
    assert cause in refused(*write_sweep(**changes))
