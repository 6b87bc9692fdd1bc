"""A small study, and what reads its results."""

import csv
from pathlib import Path

import yaml
from shapes import ball

import pointcolor
from pointcolor import Cloud

QUICK = {"data.batch_size": 1, "data.cropping.points": 300, "data.augment.repaint": 0, "model.optimizer": "adam"}
STUDY = {
    "budget": 4000,
    "seeds": [0, 1],
    "ratios": [2, "none"],
    "data": {"balls": {"root": "balls", "set": {"data.cache": "cache"}}},
    "methods": {"Nearest": "nearest", "CU-Net": {"config": "default", "set": QUICK}},
}


def write_balls(root="balls"):
    for seed, split in enumerate(["train", "train", "val", "test", "test"]):
        pointcolor.write(f"{root}/{split}/ball{seed}.ply", Cloud(*ball(12 + seed, seed)))


def write_study(**changes):
    Path("study.yaml").write_text(yaml.safe_dump(STUDY | changes, sort_keys=False))
    return "compare", "--config", "study.yaml", "-o", "out"


def rows(name="results", folder="out"):
    with Path(folder, f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
