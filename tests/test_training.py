import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from shapes import ball, psnr, task

import pointcolor
from cunet_lightning.module import CUNetModule
from pointcolor import Cloud
from pointcolor.presets import presets

SMALL = "--data.root", "clouds", "--data.cache", "cache", "--trainer.accelerator", "cpu"
CROPS = "--data.cropping.count", 16, "--data.cropping.points", 400, "--data.augment.repaint", 0
RUN = Path("runs/lightning_logs/version_0")


@pytest.fixture(autouse=True)
def clouds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(["train"] * 4 + ["val"] * 3 + ["test"]):
        pointcolor.write(f"clouds/{split}/ball{seed}.ply", Cloud(*ball(16, seed)))


def logged(key, run=RUN):
    with (run / "metrics.csv").open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


def score(weights, seeds, ratio):
    upsampler, clouds = pointcolor.Upsampler(weights=weights), [ball(16, seed) for seed in seeds]
    return np.mean([psnr(upsampler(*task(xyz, rgb, ratio)), rgb) for xyz, rgb in clouds])


@pytest.mark.parametrize("name", [name for name in presets() if "color" not in name])
def test_every_config_fits_and_its_files_color_a_cloud(command, name):
    command("fit", "--config", name, *SMALL, *CROPS, "--trainer.max_epochs", 1)
    (checkpoint,) = RUN.glob("checkpoints/*.ckpt")
    assert score(checkpoint, [7], 2) == score(RUN / "weights.safetensors", [7], 2) > 10


@pytest.mark.parametrize(("ratio", "width", "batch", "reduction"), [(2, 32, 16, 5), (5, 64, 8, 2), (10, 64, 4, 1)])
def test_the_papers_configs_say_what_the_paper_says(capsys, ratio, width, batch, reduction):
    with pytest.raises(SystemExit):
        pointcolor.cli.main(["fit", "--config", f"paper/cunet_{ratio}x", "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    model, data = config["model"]["init_args"], config["data"]["init_args"]
    assert (model["network"]["width"], model["loss"], config["trainer"]["max_epochs"]) == (width, "mse", 25)
    assert (data["ratio"], data["batch_size"], data["preparation"]["reduction"]) == (ratio, batch, reduction)
    assert not any(chance for name, chance in data["augment"].items() if name != "degrees")
    del model["network"]
    (optimizer,), (schedule,) = CUNetModule(**model).configure_optimizers()
    assert type(optimizer) is torch.optim.Adam
    assert (optimizer.defaults["lr"], optimizer.defaults["weight_decay"]) == (1e-3, 1e-4)
    assert (schedule.step_size, schedule.gamma) == (10, 0.1)


def test_fit_learns_with_workers_and_leaves_the_thread_count_alone(command, set_threads):
    set_threads(2)
    settings = "--data.workers", 2, "--data.cropping.count", 400, "--data.ratio", 3, "--trainer.max_epochs", 2
    command("fit", *SMALL, *CROPS, *settings, "--config", "default")
    assert torch.get_num_threads() == 2
    assert logged("val/gain_4x")[-1] > 3
    assert logged("val/psnr_4x")[-1] == pytest.approx(score(RUN / "weights.safetensors", [4, 5, 6], 4), abs=1e-3)


def test_resuming_gives_the_weights_of_an_unbroken_run(command):
    every_epoch = "--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.save_top_k=-1"
    command("fit", "--config", "default", *SMALL, *CROPS, "--trainer.max_epochs", 3, *every_epoch)
    command("fit", "--config", RUN / "config.yaml", "--ckpt_path", next(RUN.glob("checkpoints/epoch=0*")))
    whole, resumed = (
        pointcolor.Upsampler(weights=run / "weights.safetensors").model.state_dict()
        for run in (RUN, RUN.with_name("version_1"))
    )
    torch.testing.assert_close(resumed, whole)


def test_validate_and_test_score_a_checkpoint_or_shipped_weights(command, refused):
    command("fit", "--config", "default", *SMALL, *CROPS, "--trainer.max_epochs", 1)
    (checkpoint,) = RUN.glob("checkpoints/*.ckpt")
    command("validate", *SMALL, "--ckpt_path", checkpoint)
    assert logged("val/psnr", RUN.with_name("version_1")) == pytest.approx(logged("val/psnr_4x"))
    command("test", *SMALL, "--model.weights", "default", "--data.ratio", 2)
    assert logged("test/psnr", RUN.with_name("version_2")) == pytest.approx([score("default", [7], 2)], abs=1e-3)
    assert "no weights" in refused("test", *SMALL)


@pytest.mark.parametrize("schedule", ["linear", "step"])
def test_a_budget_ends_the_run_and_paces_the_schedule(command, schedule):
    watched = (
        "--trainer.callbacks+=LearningRateMonitor",
        "--trainer.log_every_n_steps=1",
        f"--model.schedule={schedule}",
    )
    rarely = "--trainer.check_val_every_n_epoch=100", "--data.batch_size=1", "--data.ratio=2"
    command("fit", "--config", "default", *SMALL, *CROPS, "--budget", "2e4", *watched, *rarely)
    points, rates = logged("train/points"), logged("lr-SOAP")
    assert points[-2] < 20_000 <= points[-1]
    assert max(rates) == 0.002 and 0 < rates[-1] < 0.0002
    assert len(logged("val/psnr")) == 1


@pytest.mark.parametrize("config", ["default", "paper/cunet_10x", "pointnet2_narrow"])
@pytest.mark.parametrize("ratio", [0, 3])
def test_mixed_precision(command, config, ratio):
    task = f"--data.ratio={ratio}", f"--data.eval_ratio=[{ratio}]", "--trainer.max_epochs=1"
    command("fit", "--config", config, *SMALL, *CROPS, *task, "--trainer.precision=bf16-mixed")
    assert logged("val/psnr")[-1] > (15 if ratio else 5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--config nonesuch", "nonesuch: no such config"),
        ("--data.root nonesuch", "nonesuch: no such folder"),
        ("--data.root cache", "nothing for the train split"),
        ("--model.loss l7", "l7"),
        ("--model.network.depth 0", "depth is 0"),
        ("--data.ratio 0.5", "ratios"),
        ("--budget -1", "0 or more"),
        ("--model.weights default --data.ratio 0", "need a guide"),
        ("--trainer.devices 3", "use --data.batch_size 3 or 6, or 2 devices"),
        ("--data.batch_size 0", "batch_size"),
        ("--model.nonesuch 1", "nonesuch"),
        ("--ckpt_path nonesuch.ckpt", "nonesuch.ckpt: no such file"),
    ],
)
def test_a_mistake_is_one_line(refused, arguments, cause):
    Path("cache").mkdir()
    assert cause in refused("fit", *SMALL, *arguments.split())
