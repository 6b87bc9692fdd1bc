"""Point2color through `fit` and `colorize`."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import Trainer
from PIL import Image
from surveys import CORNER, town, write_las
from test_point2color import patch, small

import pointcolor
from pointcolor import Cloud
from pointcolor.cli import main
from pointcolor.presets import presets

SMALL = "--data.root", "town", "--data.cache", "cache", "--trainer.accelerator", "cpu", "--data.batch_size", 2
NARROW = "--config", "point2color_narrow", *SMALL, "--model.generator.patching.points", 400, "--data.cropping.count", 8
RUN = Path("runs/lightning_logs/version_0")


def write_town(root):
    for seed, split in enumerate(["train", "val", "test"]):
        write_las(root / f"town/{split}/a.laz", *town(seed=seed, corner=CORNER + 100 * seed * np.array([1, 0, 0])))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_town(tmp_path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a run that has learned the town."""
    root = tmp_path_factory.mktemp("trained")
    write_town(root)
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(root)
        assert main(["fit", *map(str, NARROW), "--data.cropping.count=200", "--trainer.max_epochs=1"]) == 0
    return root / RUN


def logged(run):
    with (run / "metrics.csv").open() as file:
        return {key: float(value) for row in csv.DictReader(file) for key, value in row.items() if value}


def test_the_gan_learns_and_validation_logs_scores_and_pictures(trained):
    scores, (_, rgb) = logged(trained), town(seed=1, corner=CORNER + np.array([100, 0, 0]))
    assert scores["val/constant_mae"] == pytest.approx(np.abs(rgb - np.median(town()[1], 0)).mean() / 255)
    assert scores["val/mae"] < 0.7 * scores["val/constant_mae"]
    assert 0.7 < scores["val/colorfulness"] < 1.3
    true, predicted = np.hsplit(np.asarray(Image.open(trained / "pictures/val_0_step100.png"), float), 2)
    assert 0 < np.abs(true - predicted).mean() < 12 < true.std()


def test_colorize_colors_every_point_as_validation_did_and_keeps_the_rest(trained, command):
    true = laspy.read("town/val/a.laz")
    write_las(Path("bare.laz"), true.xyz)
    printed = command(
        "colorize", "bare.laz", "-o", "out.laz", "--weights", *trained.glob("*/*.ckpt"), "--preview", "a.png"
    )
    assert "taken as meters" in printed and Path("a.png").exists()
    out = laspy.read("out.laz")
    assert np.array_equal(out.xyz, true.xyz) and np.array_equal(out.intensity, true.intensity)
    scores = json.loads(command("evaluate", "out.laz", "town/val/a.laz", "--json"))
    assert scores["mae"] == pytest.approx(logged(trained)["val/mae"], abs=2e-3)


def test_colors_do_not_depend_on_order_or_units(trained):
    colorizer, (xyz, _) = pointcolor.Colorizer(weights=trained / "weights.safetensors"), town(70)
    rgb, order = colorizer(Cloud(xyz)), np.random.default_rng(0).permutation(len(xyz))
    assert np.abs(colorizer(Cloud(xyz[order])) - rgb[order]).mean() < 1e-5
    assert np.abs(colorizer(Cloud(xyz / 0.3048, crs="EPSG:2994")) - rgb).mean() < 1 / 255
    assert np.abs(colorizer(Cloud(xyz / [0.3048, 0.3048, 1]), units="ft,m") - rgb).mean() < 1 / 255
    assert np.abs(colorizer(Cloud(xyz / 0.3048)) - rgb).mean() > 2 / 255


def test_stray_points_do_no_harm(trained):
    colorizer, (xyz, true) = pointcolor.Colorizer(weights=trained / "weights.safetensors"), town(70)
    strays = np.array([[0, 0, 0], xyz[0] - [0, 0, 130], [np.nan] * 3])
    clean, rgb = colorizer(Cloud(xyz)), colorizer(Cloud(np.vstack([xyz, strays])))
    assert np.abs(rgb[:-3] - true / 255).mean() < 1.2 * np.abs(clean - true / 255).mean()
    assert rgb[-3:-1].all() and not rgb[-1].any()
    assert colorizer(Cloud(xyz[:1])).all()


def test_attributes_are_read_when_asked_for(command):
    command("fit", *NARROW, "--model.generator.inputs", "[intensity, returns, class]", "--trainer.max_steps", 2)
    colorizer, cloud = pointcolor.Colorizer(weights=RUN / "weights.safetensors"), pointcolor.read("town/val/a.laz")
    for name in ("intensity", "number_of_returns", "classification"):
        changed = replace(cloud, attributes=cloud.attributes | {name: np.full(len(cloud), 5)})
        assert np.abs(colorizer(changed) - colorizer(cloud)).mean() > 1e-3
    with pytest.raises(pointcolor.InputError, match="read intensity"):
        colorizer(Cloud(cloud.xyz))


def test_weights_for_the_other_job_are_refused(trained):
    with pytest.raises(pointcolor.InputError, match="use them with `colorize`"):
        pointcolor.Upsampler(weights=trained / "weights.safetensors")
    with pytest.raises(pointcolor.InputError, match="use them with `upsample`"):
        pointcolor.Colorizer(weights=Path(__file__).with_name("stored") / "format1_paper.safetensors")


def test_any_model_can_be_the_generator(command):
    generator = {"class_path": "cunet_lightning.network.CUNet", "init_args": {"width": 8, "depth": 1, "geometry": True}}
    Path("other.yaml").write_text(yaml.safe_dump({"model": {"init_args": {"generator": generator}}}))
    command("fit", "--config", "point2color_narrow", "--config", "other.yaml", *SMALL, "--trainer.max_steps", 2)
    command("colorize", "town/val/a.laz", "-o", "out.ply", "--recolor", "--weights", RUN / "weights.safetensors")
    assert pointcolor.read("out.ply").rgb.std(0).max() > 0


@pytest.mark.parametrize("name", [name for name in presets() if "paper/point2color" in name])
def test_the_full_size_configs_fit(command, name):
    if "pytorch3d" in name:
        pytest.importorskip("pytorch3d")
    command("fit", "--config", name, *SMALL, "--model.generator.patching.points=300", "--trainer.max_steps=1")
    assert pointcolor.Colorizer(weights=RUN / "weights.safetensors")(Cloud(town()[0])).std(0).min() > 0


def test_a_datamodule_is_chosen_by_name_and_keeps_the_configs_settings(command):
    command("fit", *NARROW, "--data", "GRSSDataModule", "--trainer.max_steps=1")
    data = yaml.safe_load((RUN / "config.yaml").read_text())["data"]
    assert (data["class_path"], data["init_args"]["cropping"]["count"]) == ("common.data.grss.GRSSDataModule", 8)


def test_training_in_mixed_precision(command):
    command("fit", *NARROW, "--trainer.precision=bf16-mixed", "--trainer.max_steps=3")
    assert pointcolor.Colorizer(weights=RUN / "weights.safetensors")(Cloud(town()[0])).std(0).min() > 0


def test_the_twin_config_differs_only_in_its_back_end():
    paper, twin = (yaml.safe_load(presets()[f"paper/point2color{end}"].read_text()) for end in ("", "_pytorch3d"))
    paper["model"]["init_args"]["backend"] = "pytorch3d"
    assert twin == paper


def fit(module, steps):
    trainer = Trainer(
        max_steps=steps, accelerator="cpu", logger=False, enable_checkpointing=False, enable_model_summary=False
    )
    seen = []
    module.on_train_batch_start = lambda *_: seen.append(None)
    trainer.fit(module, torch.utils.data.DataLoader([patch()] * 9, None, collate_fn=lambda batch: batch))
    return len(seen), trainer.global_step


@pytest.mark.parametrize("settings", [{"point": 0, "image": 0}, {"point": 0}, {"critic_steps": 3}])
def test_a_step_limit_counts_batches(settings):
    assert fit(small(**settings), 4) == (4, 4)


def test_each_part_is_updated_by_its_own_loss_alone():
    module, changes = small(), []
    descend = module._descend

    def watched(part, loss):
        before = [(one.detach().clone(), one.grad is not None and one.grad.clone()) for one in module.parameters()]
        descend(part, loss)
        changed = [
            name.split(".")[0]
            for (name, one), (value, gradient) in zip(module.named_parameters(), before, strict=True)
            if not torch.equal(one, value) or (one.grad is not None and (one.grad != gradient).any())
        ]
        changes.append(set(changed))

    module._descend = watched
    fit(module, 2)
    assert changes == [{"critics"}, {"network"}] * 2


@pytest.mark.parametrize(("stop", "workers"), [(4, 0), (6, 2)], ids=["between epochs", "within one, with workers"])
def test_a_resumed_run_equals_an_unbroken_one(command, stop, workers):
    saving = (
        "--trainer.callbacks+=ModelCheckpoint",
        "--trainer.callbacks.save_top_k=-1",
        "--trainer.callbacks.every_n_train_steps=2",
    )
    command(
        "fit", *NARROW, "--model.generator.dropout=0.5", "--data.workers", workers, "--trainer.max_epochs=3", *saving
    )
    command("fit", "--config", RUN / "config.yaml", "--ckpt_path", *RUN.glob(f"checkpoints/*step={stop}.ckpt"))
    whole, resumed = (
        torch.load(*run.glob("*/*step=12.ckpt"), weights_only=True) for run in (RUN, RUN.with_name("version_1"))
    )
    torch.testing.assert_close(resumed["state_dict"], whole["state_dict"], atol=0, rtol=0)


def test_a_patch_model_must_draw_some_points(refused):
    assert "patching.points" in refused("fit", *NARROW, "--model.generator.patching.points=0")
