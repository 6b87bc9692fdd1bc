"""Real DDP processes on the CPU: gloo, over loopback."""

import csv
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from shapes import ball
from test_point2color_commands import write_town

import pointcolor
from pointcolor import Cloud

COMMON = "--data.cache=cache", "--trainer.accelerator=cpu", "--data.batch_size=2", "--data.cropping.count=8"
BALLS = "--data.root=clouds", "--data.ratio=3", "--data.eval_ratio=[3]", "--data.augment.repaint=0", *COMMON
MODELS = {
    "cunet": ("--config=default", *BALLS, "--data.cropping.points=400"),
    "point2color": ("--config=point2color_narrow", *BALLS, "--model.generator.patching.points=300"),
}
OTHERS = {
    "paper in bf16": (
        "--config=paper/cunet_2x",
        *BALLS,
        "--data.preparation.reduction=1",
        "--data.cropping.points=400",
        "--trainer.precision=bf16-mixed",
    ),
    "terrain in bf16": ("--config=colorize", "--data.root=town", *COMMON),
}
WATCHER = """
import os, time, lightning, torch
class Watcher(lightning.Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen = batch.xyz
        if trainer.global_step == int(os.environ.get("STALL", -1)):
            open(f"stalled{trainer.global_rank}", "w").close(), time.sleep(600)
    def on_train_end(self, trainer, module):
        torch.save((module.state_dict(), self.seen, trainer.global_step), f"rank{trainer.global_rank}.pt")
"""
WATCHED = "--trainer.max_epochs=2", "--trainer.callbacks+=watcher.Watcher"
RUNS = Path("runs/lightning_logs")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    Path("watcher.py").write_text(WATCHER)
    for seed, split in enumerate(["train"] * 2 + ["val"] + ["test"] * 3):
        pointcolor.write(f"clouds/{split}/ball{seed}.ply", Cloud(*ball(9 + seed, seed)))


def start(*arguments, launcher=(), **environment):
    command = [sys.executable, *launcher, "-m", "pointcolor", *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return subprocess.Popen(command, env=os.environ | environment, **options)


def finish(process):
    printed = process.communicate(timeout=600)[0]
    assert process.returncode == 0, printed


def agreed_weights():
    (one, seen, steps), (other, also_seen, _) = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    own = [name for name in one if ".norm.running" in name]  # DDP hands rank 0's out before each pass
    torch.testing.assert_close(
        *({key: state[key] for key in state.keys() - own} for state in (one, other)), atol=0, rtol=0
    )
    assert steps == 8 and not torch.equal(seen, also_seen)  # as many steps as one process takes: the batch is global
    return one


def last_scores():
    with (max(RUNS.iterdir()) / "metrics.csv").open() as file:
        return {name: float(value) for row in csv.DictReader(file) for name, value in row.items() if "test/" in name}


@pytest.mark.parametrize("model", MODELS)
def test_ranks_agree_and_a_killed_run_resumes(model):
    fit = "fit", *MODELS[model], *WATCHED, "--trainer.devices=2"
    finish(start(*fit))
    whole, doomed = agreed_weights(), start(*fit, STALL="6")
    while len(list(Path().glob("stalled*"))) < 2:
        assert doomed.poll() is None
        time.sleep(0.1)
    os.killpg(doomed.pid, signal.SIGKILL)
    doomed.communicate()
    for path in Path().glob("rank*"):
        path.unlink()
    finish(start("fit", "--config", RUNS / "version_1/config.yaml", "--ckpt_path", *RUNS.glob("version_1/*/*.ckpt")))
    torch.testing.assert_close(agreed_weights(), whole)


def test_uneven_shares_of_the_test_clouds_count_each_once(command):
    test = "test", *MODELS["cunet"], "--model.weights=default"
    finish(start(*test, "--trainer.devices=2"))
    shared = last_scores()
    command(*test)
    assert len(shared) > 8 and shared == pytest.approx(last_scores(), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("model", OTHERS)
def test_other_recipes_need_no_other_flag(model):
    write_town(Path())
    finish(start("fit", *OTHERS[model], *WATCHED, "--trainer.devices=2"))
    agreed_weights()


def test_two_nodes_under_torchrun_learn_what_one_process_does(command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fit, launcher = (
        ("fit", *MODELS["cunet"], *WATCHED, "--model.optimizer=adam"),
        ["-m", "torch.distributed.run", "--nnodes=2"],
    )
    launcher += ["--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={port}"]
    for node in [start(*fit, "--trainer.num_nodes=2", launcher=[*launcher, f"--node-rank={rank}"]) for rank in (0, 1)]:
        finish(node)
    shared = agreed_weights()
    command(*fit)
    alone = torch.load("rank0.pt")[0]
    assert torch.cat([(alone[name] - shared[name]).flatten() for name in alone]).abs().mean() < 1e-5
