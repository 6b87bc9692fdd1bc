"""The manual's commands and Python run as they are written, on small stand-ins for the files that they name."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import stand_ins
import torch
import yaml
from shapes import ball, task
from studies import write_balls
from surveys import CORNER, town, town_photo, write_las

import pointcolor
from pointcolor import Cloud, presets
from pointcolor.study import spec

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/weights/*.md")])
SMALL = "--data.cache=cache --data.preparation.points=3000 --data.preparation.views=0 --data.workers=0 --jobs=1"
BRIEF = f"{SMALL} --budget=1 --data.batch_size=1 --data.cropping.points=300 --data.augment.repaint=0"
ADDED = {
    "prepare": SMALL,
    "test": SMALL,
    "fit": f"{BRIEF} --trainer.devices=1 --trainer.num_nodes=1 --trainer.limit_val_batches=0",
    "sweep": f"{BRIEF} --count=1",
    "compare": "--budget=1 --seeds=[0] --ratios=[8] --methods.PointNet++=null",
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    """Return the arguments of each `pointcolor` command, without its launcher."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = [shlex.split(line, comments=True) for line in lines]
    return [one[one.index("pointcolor") + 1 :] for one in words if "pointcolor" in one]


def each_page(has):
    return pytest.mark.parametrize("page", list(filter(has, PAGES)), ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def files(tmp_path, monkeypatch, brief_learning):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples/own_model")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_model", raising=False)
    Path("examples").symlink_to(ROOT / "examples")
    xyz, rgb = ball()
    clouds = {"low": task(xyz, rgb, 4)[:2], "dense": [xyz], "true": (xyz, rgb), "predicted": (xyz, rgb[::-1])}
    for name, arrays in clouds.items():
        for folder in (".", f"{name}_folder"):
            pointcolor.write(f"{folder}/{name if folder == '.' else 'frame'}.ply", Cloud(*arrays))
    for name in ("tile.laz", "tiles/tile.laz"):
        write_las(Path(name), town()[0], crs="EPSG:26915")
    write_las(Path("colored_nearby/tile.laz"), *town(seed=1), crs="EPSG:26915")
    town_photo(Path("orthophotos/photo.tif"), *CORNER[:2], 41)
    write_balls("FOLDER")
    for seed, split in enumerate(["train", "val", "test"]):
        write_las(Path(f"TILES/{split}/tile.laz"), *town(seed=seed))
    Path("OBJECTS").symlink_to("FOLDER")
    Path("LIDAR").symlink_to("TILES")
    for subject in (stand_ins.TRAIN[0], stand_ins.VAL):
        stand_ins.head(Path(f"FACESCAPE/{subject}/models_reg"), "1_neutral")


@each_page(commands)
def test_a_pages_commands_run_in_order(files, command, page):
    for code in blocks(page, "python"):
        if found := re.search(r"(?m)^class (\w+)", code):
            Path(f"{found[1].lower()}.py").write_text(code)
    for name, *arguments in commands(page):
        if name == "compare" and len(arguments) > 2:  # test_study.py runs those that need data
            assert spec.load(presets.find(arguments[1], "study"), without_jobs(arguments[2:])).methods
        else:
            command(name, *arguments, *ADDED.get(name, "").split())


def without_jobs(arguments):
    return arguments[: arguments.index("--jobs")] if "--jobs" in arguments else arguments


@each_page(lambda page: blocks(page, "python"))
def test_a_pages_python_runs(files, page):
    xyz, rgb = map(torch.from_numpy, ball())
    for code in blocks(page, "python"):
        exec(code, {"xyz": xyz, "true": rgb, "predicted": rgb / 2})
    assert Path("colored.ply").exists() == ("colored.ply" in code)


def test_the_example_study_is_one(tmp_path):
    (example,) = blocks(ROOT / "docs/studies.md", "yaml")
    (tmp_path / "study.yaml").write_text(example)
    assert list(spec.load(tmp_path / "study.yaml").methods) == list(yaml.safe_load(example)["methods"])


@each_page(bool)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], target
