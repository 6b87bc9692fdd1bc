"""The gated data sets, on generated stand-ins in their real layouts."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stand_ins
from stand_ins import PUBLISHABLE, TEST, TRAIN, VAL, facescape, grss, vfb, vslf

import pointcolor
from common.data import store
from common.data.facescape import FaceScapeDataModule, authors_split
from common.data.folder import FolderDataModule
from common.data.grss import GRSSDataModule
from common.data.licenses import Public
from common.data.mpeg8i import MPEG8iDataModule

COARSE = "--data.preparation.resolution=40", "--data.preparation.points=20000"
FACES = "--data=FaceScapeDataModule", "--data.root=data", "--data.cache=cache", *COARSE
ROOT = Path("data")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def owners(module, of):
    return {split: sorted({of(path) for path in paths}) for split, paths in module.files.items()}


def subjects(**settings):
    return owners(FaceScapeDataModule(root="data", **settings), lambda path: int(path.parts[-3]))


def test_the_split_is_the_authors():
    split = authors_split()
    assert [len(numbers) for numbers in split.values()] == [678, 84, 85]
    assert sorted(number for numbers in split.values() for number in numbers) == list(range(1, 848))
    starts = split["train"][:4], split["val"][:4], split["test"][8:12]
    assert starts == ([341, 368, 724, 142], [823, 556, 660, 597], [594, 610, 529, 330])


@pytest.mark.parametrize("layout", ["", "origin/TU-Model", "TU/facescape_trainset_{first:03}_{last:03}"])
def test_every_facescape_layout_is_split_by_subject(layout):
    facescape(ROOT, layout)
    stand_ins.head(ROOT / "fsmview_trainset/341", "1_neutral_scan")
    assert subjects() == {"train": list(TRAIN), "val": [VAL], "test": [PUBLISHABLE, TEST]}


def test_linked_archives_are_read_and_a_copy_counts_once():
    facescape(Path("elsewhere"))
    ROOT.mkdir()
    (ROOT / "linked").symlink_to(Path("elsewhere").resolve())
    (ROOT / "loop").symlink_to(ROOT.resolve())
    shutil.copytree("elsewhere/341", ROOT / "again/341")
    assert [len(paths) for paths in FaceScapeDataModule(root="data").files.values()] == [4, 2, 4]


@pytest.mark.parametrize("text", ["529,823", "\ufeff529, 823,\r\n\r\n", "529\n0823\n", "529;823"])
@pytest.mark.parametrize("place", ["data", "lists"])
def test_the_users_lists_replace_the_split(text, place):
    facescape(ROOT)
    Path(place).mkdir(exist_ok=True)
    for name, content in (("train", text), ("valid", "341"), ("test", "122")):
        Path(place, f"{name}.txt").write_text(content)
    assert subjects(lists="lists" * (place == "lists")) == {"train": [529, 823], "val": [341], "test": [122]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id\n341", "'id' is not a subject's number"),
        (b"122", "122 is in another"),
        ("341".encode("utf-16"), "UTF-8"),
        (None, "no such file"),
    ],
)
def test_a_bad_list_is_refused(refused, content, cause):
    facescape(ROOT)
    for name, own in (("train", b"122"), ("valid", content), ("test", b"529")):
        if own:
            (ROOT / f"{name}.txt").write_bytes(own)
    line = refused("prepare", *FACES)
    assert "valid.txt" in line and cause in line


def test_broken_faces_are_skipped_and_reported(command):
    facescape(ROOT)
    (ROOT / "341/models_reg/1_neutral.jpg").unlink()
    (ROOT / "368/models_reg/1_neutral.obj").write_text("")
    cut = ROOT / "823/models_reg/1_neutral.jpg"
    whole = cut.read_bytes()
    cut.write_bytes(whole[: len(whole) // 2])
    printed = command("prepare", *FACES)
    assert [line.split("/")[1] for line in printed.splitlines() if line.startswith("Skipped")] == ["341", "368", "823"]
    assert "train: 2 clouds" in printed and "val: 1 clouds" in printed
    command("fit", *FACES, "--trainer.max_epochs=1", "--model.network.width=8")
    cut.write_bytes(whole)
    assert "val: 2 clouds" in command("prepare", *FACES)


def test_only_publishable_faces_may_be_shown_whatever_reads_them():
    facescape(ROOT)
    for module in (FaceScapeDataModule(root="data"), FolderDataModule("data")):
        allowed = {number: module.public(f"{number}/models_reg/1_neutral.obj#2@2.5") for number in (PUBLISHABLE, TEST)}
        assert allowed == {PUBLISHABLE: Public.PICTURES, TEST: Public.NOTHING}
    assert FolderDataModule("data/529/models_reg").public("1_neutral.obj") == Public.NOTHING
    names = "loot_vox10_1200.ply", "test/271460_3289689_4.laz", "test/mug.obj"
    assert list(map(FolderDataModule().public, names)) == [Public.NOTHING, Public.NOTHING, Public.POINTS]
    assert FolderDataModule(show="none").public("mug.obj") == Public.NOTHING


def test_8i_is_split_by_person_and_vox12_is_reduced_to_vox10():
    vfb(ROOT)
    module = MPEG8iDataModule(root="data", every=2)
    people = owners(module, lambda path: path.name.split("_")[0])
    assert people == {"train": ["soldier"], "val": ["redandblack"], "test": ["longdress", "loot"]}
    assert [path.stem[-4:] for path in module.files["train"]] == ["1000", "1002"]
    vslf(ROOT / "8iVSLF")
    module = MPEG8iDataModule(root="data", cache="cache", test=["Thaidancer"])
    module.prepare(["test"])
    (cloud,), whole = module.clouds("test"), pointcolor.read(*module.files["test"])
    assert len(cloud.load()) == len(np.unique(whole.xyz // 4, axis=0))
    assert [len(MPEG8iDataModule(root="data", release=one).files["test"]) for one in ("8iVFB", "both")] == [6, 8]


@pytest.mark.parametrize(("kind", "make"), [("FaceScape", facescape), ("MPEG8i", vfb)])
def test_a_plain_folder_does_not_split_people_by_chance(refused, kind, make):
    assert f"add --data {kind}DataModule" in refused("fit", "--data.root", make(ROOT))


def test_grss_is_split_by_named_tiles(command):
    grss(ROOT)
    tiles = owners(GRSSDataModule(root="data", val=["271460_3289689"], test=[2720563290290]), lambda path: path.stem)
    assert (len(tiles["train"]), tiles["val"], tiles["test"]) == (12, ["271460_3289689"], ["272056_3290290"])
    named = "--data.test", "[271460_3289689, 271460_3290290, 272056_3289689]"
    assert "test: 3 clouds" in command("prepare", "--data=GRSSDataModule", "--data.root=data", "--data.cache=c", *named)


@pytest.mark.parametrize(
    ("kind", "site"), [("FaceScape", "facescape.nju.edu.cn"), ("MPEG8i", "mpeg-pcc.org"), ("GRSS", "ieee-dataport.org")]
)
def test_a_missing_data_set_says_where_it_looked_and_where_to_apply(refused, kind, site):
    ROOT.mkdir()
    for root in ("data", "nowhere"):
        line = refused("prepare", f"--data={kind}DataModule", f"--data.root={root}")
        assert str(Path(root).absolute()) in line and site in line


@pytest.mark.parametrize("ratio", [0, 2], ids=["unguided", "guided"])
@pytest.mark.parametrize("config", ["paper/cunet_10x", "point2color_narrow"])
@pytest.mark.parametrize(("kind", "make"), [("FaceScape", facescape), ("MPEG8i", vslf), ("GRSS", grss)])
def test_prepare_fit_and_test(command, monkeypatch, kind, make, config, ratio):
    make(ROOT)
    data = f"--config={config}", f"--data={kind}DataModule", *FACES[1:], f"--data.ratio={ratio}", "--data.batch_size=2"
    command("prepare", *data)
    monkeypatch.setattr(store, "prepare", None)
    command("fit", *data, "--trainer.max_steps=2")
    weights = "runs/lightning_logs/version_0/weights.safetensors"
    command("test", *data, "--model.weights", weights)
    with Path("runs/lightning_logs/version_1/metrics.csv").open() as file:
        (scores,) = csv.DictReader(file)
    assert float(scores["test/psnr"]) > (12 if ratio else 5) and 0 < float(scores["test/ssim"]) < 1
    assert ("test/gain" in scores, "test/constant_mae" in scores) == (ratio > 0, ratio == 0)
    assert (pointcolor.Upsampler if ratio else pointcolor.Colorizer)(weights=weights).model.recipe["guide"] == (
        ratio > 0
    )


def cached(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_preparing_in_parallel_or_again_gives_the_same_cache(command, monkeypatch):
    facescape(ROOT)
    command("prepare", *FACES, "--jobs=1")
    whole, kept = cached("cache"), sorted(Path("cache").iterdir())
    assert len(whole) == 10 and sum(map(len, whole.values())) < 9.1 * sum(len(np.load(path)) for path in kept)
    for path in kept[3:]:
        path.unlink()
    times = [path.stat().st_mtime_ns for path in kept[:3]]
    monkeypatch.setattr(store, "_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(store, "prepare", None)  # only other processes can do it now
    command("prepare", *FACES, "--jobs=2")
    assert cached("cache") == whole and times == [path.stat().st_mtime_ns for path in kept[:3]]


def test_processes_that_start_at_once_prepare_each_file_once():
    facescape(ROOT)
    script = (
        "import sys, time, pathlib\n"
        "from common.data import facescape, preparation, store\n"
        "def watched(path, *rest):\n"
        "    print(path, flush=True), time.sleep(0.1)\n"
        "    yield from preparation.prepare(path, *rest)\n"
        "store.prepare = watched\n"
        "pathlib.Path(sys.argv[1]).touch()\n"
        "while len(list(pathlib.Path().glob('ready*'))) < 2: time.sleep(0.01)\n"
        "small = preparation.Preparation(40, 20000)\n"
        "module = facescape.FaceScapeDataModule(root='data', cache='cache', preparation=small)\n"
        "module.prepare_data()\n"
        "assert len(list(module.test_dataloader())) == 4\n"
    )
    ranks = [
        subprocess.Popen([sys.executable, "-c", script, f"ready{rank}"], stdout=subprocess.PIPE) for rank in (0, 1)
    ]
    shares = [rank.communicate(timeout=300)[0].split() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert len(shares[0] + shares[1]) == len({*shares[0], *shares[1]}) == len(cached("cache")) == 10
