import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from shapes import ball, task
from skimage import color, metrics
from torchmetrics import MetricCollection

import pointcolor
from common.metrics import ciede, modules
from common.metrics.colors import errors, yuv_psnr
from common.metrics.ssim import rendered_ssim, similarity
from common.render import Rig, paint
from pointcolor import Cloud

XYZ, RGB = ball()
NOISY = (np.rint(np.random.default_rng(0).normal(RGB * 255, 9)).clip(0, 255) / 255).astype(np.float32)
BT709 = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
SSIM = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "full": True}


@pytest.fixture
def evaluate(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pointcolor.write("true.ply", Cloud(XYZ, RGB))
    pointcolor.write("noisy.ply", Cloud(XYZ, NOISY))
    return lambda *paths: json.loads(command("evaluate", *paths, "--json"))


def test_psnr_agrees_with_scikit_image():
    assert errors(NOISY, RGB)["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(RGB, NOISY, data_range=1))
    expected = [metrics.peak_signal_noise_ratio(RGB @ row, NOISY @ row, data_range=1) for row in BT709]
    assert list(yuv_psnr(NOISY + 0.001, RGB).values()) == pytest.approx(expected)  # it rounds to 8 bits


@pytest.mark.parametrize("spread", [0.02, 1])
def test_ciede2000_agrees_with_scikit_image(spread):
    random = np.random.default_rng(0)
    one = np.vstack([random.random((40_000, 3)), np.eye(3), np.zeros((2, 3)), np.ones((2, 3))]).astype(np.float32)
    other = random.normal(one, spread).clip(0, 1).astype(np.float32)
    other[-1], other[-3] = 1, 0
    expected = color.deltaE_ciede2000(*(color.rgb2lab(rgb.astype(np.float64)) for rgb in (one, other)))
    np.testing.assert_allclose(ciede.differences(one, other), expected, atol=5e-3)


@pytest.mark.parametrize("shape", [(11, 11), (64, 200), (131, 70)])
def test_ssim_agrees_with_scikit_image(shape):
    random = np.random.default_rng(0)
    one = np.sin(np.indices(shape).sum(0) / 7) * 0.4 + 0.5
    other = random.normal(one, 0.05).clip(0, 1)
    expected = metrics.structural_similarity(one, other, **SSIM)[1]
    np.testing.assert_allclose(similarity(one.astype(np.float32), other.astype(np.float32)), expected, atol=1e-3)


def test_rendered_ssim_is_the_mean_over_what_six_views_show():
    shown = Rig.around(XYZ).shown(XYZ)
    assert len(shown) == 6 and len(np.unique(shown)) > 0.6 * len(XYZ)
    values = []
    for view in shown:
        assert (view >= 0).sum() == pytest.approx(np.pi * 24**2, rel=0.15)
        pictures = (paint(view, rgb[view]) @ BT709[0] for rgb in (NOISY, RGB))
        values.append(metrics.structural_similarity(*pictures, **SSIM)[1][view >= 0])
    assert rendered_ssim(NOISY, RGB, shown)["ssim"] == pytest.approx(np.concatenate(values).mean(), abs=1e-4)


def test_torchmetrics_give_evaluates_means_over_clouds(evaluate):
    kinds = {
        "psnr": modules.PSNR(),
        "mae": modules.MAE(),
        "ciede2000": modules.CIEDE2000(),
        "ssim": modules.RenderedSSIM(),
    }
    kinds |= {"colorfulness": modules.Colorfulness()} | {f"psnr_{one}": modules.YUVPSNR(one) for one in "yuv"}
    collection, clouds = MetricCollection(kinds), [(XYZ, NOISY, RGB), (XYZ[:900], NOISY[:900] // 0.2 * 0.2, RGB[:900])]
    for index, (xyz, predicted, true) in enumerate(clouds):
        collection.update(*map(torch.from_numpy, (predicted, true, xyz)))
        pointcolor.write(f"ours/deep/{index}.PLY", Cloud(xyz, predicted))
        pointcolor.write(f"theirs/deep/{index}.ply", Cloud(xyz, true))
    scores = evaluate("ours", "theirs")
    assert {name: float(value) for name, value in collection.compute().items()} == pytest.approx(
        {name: scores[name] for name in kinds}, rel=1e-4
    )
    assert scores["files"]["deep/0.ply"] == evaluate("noisy.ply", "true.ply")
    assert scores["points"] == len(XYZ) + 900


def test_points_are_matched_by_position(evaluate):
    order, scaled = np.random.default_rng(0).permutation(len(XYZ)), XYZ * 0.0018 + 0.3
    pointcolor.write("shuffled.ply", Cloud(XYZ[order], NOISY[order]))
    assert evaluate("shuffled.ply", "true.ply") == evaluate("noisy.ply", "true.ply")
    pointcolor.write("meters.ply", Cloud(scaled, RGB))
    pointcolor.write("single.ply", Cloud(scaled.astype(np.float32)[order], RGB[order]))
    scores = evaluate("single.ply", "meters.ply")
    assert (scores["mae"], scores["psnr"], scores["ssim"], "gap" in scores) == (0, None, 1, False)


def test_unequal_geometry_is_scored_by_the_worse_direction(evaluate):
    xyz, rgb = ball(9)
    low, means, _ = task(xyz, rgb, 2)
    clouds, expected = [(low, np.rint(means * 255)), (xyz, np.rint(rgb * 255))], []
    for (places, colors), (others, other_colors) in (clouds, clouds[::-1]):
        distances = cdist(places, others)
        tied = np.isclose(distances, distances.min(1, keepdims=True))
        difference = (np.floor(tied @ other_colors / tied.sum(1, keepdims=True) + 0.5) - colors) @ BT709.T
        expected.append(10 * np.log10(255**2 / np.square(difference).mean(0)))
    pointcolor.write(
        "low.ply", Cloud(np.vstack([low, low[:9]]), np.vstack([means, means[:9]]))
    )  # duplicates count once
    pointcolor.write("dense.ply", Cloud(xyz, rgb))
    for pair in (("low.ply", "dense.ply"), ("dense.ply", "low.ply")):
        scores = evaluate(*pair)
        assert [scores[f"psnr_{one}"] for one in "yuv"] == pytest.approx(np.minimum(*expected), abs=1e-4)
        assert scores["gap"] == pytest.approx(np.sqrt(0.75))


@pytest.mark.parametrize(
    "xyz", [XYZ[:1], XYZ[:2], np.ones((9, 3)), np.arange(50.0)[:, None] * [0, 0, 1], np.vstack([XYZ, XYZ + 1e6])]
)
def test_odd_shapes_are_scored(evaluate, xyz):
    pointcolor.write("light.ply", Cloud(xyz, np.full(xyz.shape, 0.6)))
    pointcolor.write("dark.ply", Cloud(xyz, np.full(xyz.shape, 0.2)))
    scores = evaluate("dark.ply", "light.ply")
    assert scores["mae"] == pytest.approx(0.4) and 0 < scores["ssim"] < 1


def test_what_cannot_be_compared_is_refused(evaluate, refused):
    pointcolor.write("far.ply", Cloud(XYZ + 1000, RGB))
    assert "far.ply and true.ply: the clouds do not overlap" in refused("evaluate", "far.ply", "true.ply")
    for path in ("a/one.ply", "a/two.ply", "b/one.laz"):
        pointcolor.write(path, Cloud(XYZ, RGB))
    for pair in ("a", "b"), ("b", "a"):
        assert f"{Path('a/two.ply')}: it has no file of its name in b" in refused("evaluate", *pair)
    assert "two files or two folders" in refused("evaluate", "a", "true.ply")
    pointcolor.write("a/one.las", Cloud(XYZ, RGB))
    assert "have the same name" in refused("evaluate", "a", "b")
