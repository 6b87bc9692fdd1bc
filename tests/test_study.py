import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import stand_ins
import torch
from shapes import ball, psnr, task
from studies import QUICK, STUDY, rows, write_balls, write_study

import pointcolor
from common import weights
from pointcolor import Cloud, presets
from pointcolor.study import spec, trials
from pointcolor.study.plan import Plan

TRIALS = Path("out/trials")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_balls()


def finished():
    return {
        path: path.stat().st_mtime_ns for path in [*TRIALS.glob("*/trial.json"), *Path("out/scores").glob("*.json")]
    }


def test_a_study_scores_every_method_on_the_same_points(command):
    printed, cells = command(*write_study()), rows()
    assert [(row["ratio"], row["method"], row["seed"]) for row in cells] == [
        ("2.0", "Constant color", ""),
        ("2.0", "Nearest", ""),
        ("2.0", "CU-Net", "0"),
        ("2.0", "CU-Net", "1"),
        ("0.0", "Constant color", ""),
        ("0.0", "CU-Net", "0"),
        ("0.0", "CU-Net", "1"),
    ]
    assert len({row["points"] for row in cells}) == 1 and cells[2]["psnr"] != cells[3]["psnr"]
    assert all(
        4000 <= float(row["train_points"]) < 5000 < 1e6 * float(row["train_seconds"]) for row in cells if row["seed"]
    )
    clouds = [ball(12 + seed, seed) for seed in (3, 4)]
    arrays = [task(*cloud, 2) for cloud in clouds]
    nearest = np.mean(
        [psnr(pointcolor.Upsampler("nearest")(*one), rgb) for one, (_, rgb) in zip(arrays, clouds, strict=True)]
    )
    assert float(cells[1]["psnr"]) == pytest.approx(nearest) and f"{nearest:.2f}" in printed
    assert float(cells[1]["bits"]) == pytest.approx(np.mean([24 * len(low) / len(dense) for low, _, dense in arrays]))
    median = np.median(np.vstack([ball(12 + seed, seed)[1] for seed in (0, 1)]), 0)
    assert float(cells[4]["mae"]) == pytest.approx(
        np.mean([np.abs(rgb - median).mean() for _, rgb in clouds]), rel=1e-4
    )
    seeds = [float(row["psnr"]) for row in cells[2:4]]
    assert rf"{np.mean(seeds):.2f} $\pm$ {np.std(seeds, ddof=1):.2f}" in Path("out/tables.tex").read_text()
    assert len(rows("clouds")) == 2 * len(cells)


def test_only_what_has_changed_is_done_again(command):
    study = *write_study(seeds=[0], ratios=[2]), "--methods.Linear", "linear"
    command(*study)
    before = finished()
    Path("balls").rename("moved")
    command(*study, "--data.balls.root=moved", "--title", "Another: title")
    assert finished() == before and len(before) == 4
    Path("moved").rename("balls")
    command(*study, "--seeds", "[0, 1]")
    assert len(finished()) == 6 and before.items() < finished().items()
    for change, more in (
        (["--methods.CU-Net.set.model.lr", "0.01"], 2),
        ("balls/test/ball3.ply", 3),
        ("balls/train/ball0.ply", 2),
    ):
        count = len(finished())
        if isinstance(change, str):
            pointcolor.write(change, Cloud(*ball(11, 9)))
        command(*study, *(change if isinstance(change, list) else ()))
        assert len(finished()) == count + more


def test_a_killed_study_goes_on_from_its_checkpoint(command, monkeypatch):
    Path("stall.py").write_text(
        "import os, time, lightning\n"
        "class Stall(lightning.Callback):\n"
        "    def on_train_batch_start(self, trainer, *_):\n"
        "        print('step', trainer.global_step, flush=True)\n"
        "        if trainer.global_step == 5 and os.environ.get('STALL'):\n"
        "            time.sleep(10.1)\n"
        "        if trainer.global_step == 8 and os.environ.get('STALL'):\n"
        "            open(f'stalled{os.getpid()}', 'w').close(), time.sleep(600)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    method = {"config": "default", "set": QUICK | {"trainer.callbacks+": "stall.Stall"}}
    study = [sys.executable, "-m", "pointcolor", *write_study(ratios=[2], methods={"CU-Net": method})]
    doomed = subprocess.Popen([*study, "--jobs=2"], env=os.environ | {"STALL": "1"})
    while len(stalled := list(Path().glob("stalled*"))) < 2:
        assert doomed.poll() is None
        time.sleep(0.1)
    doomed.send_signal(signal.SIGKILL)  # its workers must follow, or their locks would hold the next run forever
    doomed.wait()
    assert str(doomed.pid) not in str(stalled)
    command(*study[3:])
    assert all(
        log.read_text().count("step 0\n") == 1 and log.read_text().count("step 7\n") == 2
        for log in TRIALS.glob("*/log.txt")
    )
    command(*study[3:], "-o", "unbroken")
    for trial in TRIALS.iterdir():
        resumed, whole = (
            weights.load(top / trial.name / "weights.safetensors") for top in (TRIALS, Path("unbroken/trials"))
        )
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=1e-4, rtol=0)


def test_a_method_may_be_a_checkpoint_or_a_folder_of_predictions(command, refused):
    command(
        "fit", "--config=default", "--data.root=balls", "--data.cache=cache", "--budget=1", "--data.augment.repaint=0"
    )
    (checkpoint,) = Path("runs").rglob("*.ckpt")
    methods = {
        "Saved": {"weights": str(checkpoint)},
        "Ours": {"weights": "default"},
        "Theirs": {"predictions": "theirs/{ratio}"},
    }
    study = write_study(methods=methods, ratios=[4])
    assert "no colors for 2 of the test clouds" in refused(*study)
    assert [row["method"] for row in rows()] == ["Saved", "Ours"]
    for dense in Path("out/inputs").glob("*/dense/test/*.ply"):
        command("upsample", str(dense).replace("dense", "guide"), dense, "-o", f"theirs/4/test/{dense.name}")
    command(*study)
    assert float(rows()[2]["psnr"]) == pytest.approx(float(rows()[1]["psnr"]), abs=0.3)
    xyz, rgb = ball(15, 3)
    pointcolor.write("theirs/4/test/ball3.ply", Cloud(xyz[::-1] + 50, rgb[::-1]))  # in the data set's own frame
    command(*study)
    assert rows("clouds")[4]["mae"] == "0.0"
    pointcolor.write("theirs/4/test/ball3.ply", Cloud(xyz[9:], rgb[9:]))
    assert "its points are not those of" in refused(*study)


def test_one_failed_trial_leaves_the_others(refused):
    methods = STUDY["methods"] | {"Wild": {"config": "paper/cunet_2x", "set": {"model.lr": 1e30}}}
    assert "Wild, balls, 2x, seed 0: it diverged" in refused(
        *write_study(methods=methods, seeds=[0], ratios=[2], budget=9000)
    )
    assert [row["method"] for row in rows()] == ["Nearest", "CU-Net"] and "diverged" in Path(
        "out/report.html"
    ).read_text()


def test_the_cunet_papers_tables_come_from_the_downloads(command):
    stand_ins.facescape(Path("faces")), stand_ins.vslf(Path("people"))
    coarse = [
        "--data.facescape.set",
        "{data.workers: 0, data.preparation: {resolution: 60, points: 20000}}",
    ]
    study = "compare", "--config=studies/cunet_paper", "-o", "out", "--data.8i.root=people", *coarse
    assert "Table 2: PSNR, dB, MPEG 8i" in command(*study) and not TRIALS.exists()
    tables = command(*study, "--data.facescape.root=faces", "--budget=1").split("### ")
    assert [table[:7] for table in tables[1:]] == [f"Table {number}" for number in (1, 1, 2, 2, 3, 4)]
    assert len(list(TRIALS.iterdir())) == 3
    assert "| 2x | 2x, published | 5x | 5x, published |" in tables[6] and "| 30.65 |" in tables[6]
    assert "R²" in tables[5] and "3,282,690" in tables[5]
    page = Path("out/report.html").read_text()
    assert "122/models_reg" in page and "529/models_reg" not in page and "vox12" not in page


def test_point2colors_comparison_comes_from_the_download(command):
    stand_ins.grss(Path("houston"))
    small = "--data.grss.set.model.generator.patching.points=200", "--budget=1", "--seeds=[0]"
    printed = command("compare", "--config=studies/point2color_patches", "--data.grss.root=houston", *small)
    lines = [line.split("|") for line in printed.splitlines()[2:7]]
    assert [line[3].strip() for line in lines] == ["no guide, published", "---:", "", "0.25", "0.22"]
    assert "stands in" in lines[3][1]


@pytest.mark.parametrize("name", presets.presets("study"))
def test_every_shipped_study_plans_trials_that_the_command_line_accepts(name):
    stand_ins.facescape(Path("data")), stand_ins.vfb(Path("data")), stand_ins.grss(Path("data"))
    study = spec.load(presets.find(name, "study"))
    for data in study.data.values():
        data.root = "balls" if data.kind == "FolderDataModule" else "data"
    plan = Plan(study, Path("out"))
    assert {cell.method for cell in plan.cells} == set(study.methods)
    for trial in {trial.name.rsplit(",", 3)[0] + trial.name.rsplit(",", 2)[1]: trial for trial in plan.trials}.values():
        assert trials.build(trial.arguments).settings.budget == study.budget


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("--bugdet 5", "bugdet: there is no such setting"),
        ("--seeds", "not a setting with its value"),
        ("--ratios [0.5]", "under 1"),
        ("--methods.Nearest nonesuch", "no baseline 'nonesuch'"),
        ("--methods.CU-Net.weights default", "give one of"),
        ("--methods.CU-Net.config nonesuch", "no such config"),
        ("--methods.CU-Net.set.model.nonesuch 1", "nonesuch"),
        ("--methods.CU-Net.set.trainer.devices 2", "use --jobs"),
        ("--methods.CU-Net.data [bals]", "no data set 'bals'"),
        ("--methods.Mine.network nonesuch.Model", "nonesuch"),
        ("--methods.Mine.weights nonesuch.ckpt", "no such weights"),
        ("--data.balls.root nonesuch", "no such folder"),
        ("--data.balls.root=", "--data.balls.root FOLDER"),
        ("-o study.yaml", "cannot write"),
    ],
)
def test_a_mistake_is_one_line_before_any_training(refused, changes, cause):
    assert cause in refused(*write_study(), *changes.split())
    assert not TRIALS.exists()


def test_a_study_file_reads_the_same_however_it_was_saved(refused):
    study, path = write_study(title="Größe"), Path("study.yaml")
    text, clean = path.read_text().replace('"Gr\\xF6\\xDFe"', "Größe"), spec.load(path)
    for content in (text.encode("utf-8-sig"), text.encode("utf-16"), text.replace("\n", "\r\n\r\n").encode()):
        path.write_bytes(content)
        assert spec.load(path) == clean
    for content, cause in (
        (text.encode("latin-1"), "YAML"),
        (b"seeds: [3]\n" + text.encode(), "given twice"),
        (b"", "no settings"),
    ):
        path.write_bytes(content)
        assert cause in refused(*study)


def test_stored_results_of_format_1_are_reused(command, monkeypatch):
    for path in Path("balls").rglob("*.ply"):
        os.utime(path, ns=(0, 10**18))
    shutil.copytree(Path(__file__).with_name("stored") / "format1_study", "out")
    monkeypatch.setattr("pointcolor.study.trials._fit", None)
    monkeypatch.setattr("pointcolor.study.scoring._score", None)
    command("compare", "--config=out/study.yaml", "-o", "out")
    stored = [json.loads(path.read_text()) for path in Path("out/scores").glob("*.json")]
    assert sorted(float(row["psnr"]) for row in rows("clouds")) == sorted(
        one["psnr"] for cell in stored for one in cell["clouds"].values()
    )
    assert "model.lr=0.00" in command("sweep", "out/sweep.yaml", "-o", "out")


@pytest.mark.parametrize("name", presets.presets())
def test_every_recipe_is_accepted_by_the_command_line(name):
    assert trials.build(["--config", name]).model.network.settings
