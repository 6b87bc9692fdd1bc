import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from shapes import ball, ball_batch, psnr, task

import pointcolor
from common.batch import make_batch
from common.grid import Guide, Kind
from common.tiling import predict
from cunet_lightning.baselines import BASELINES, baseline, fgtv, fsmmr

XYZ, RGB = ball()
# What the CU-Net authors' code gives at 2x, 4x and 8x.
AUTHORS = {
    "longdress_vox10_1300": {
        "nearest": (30.66, 26.04, 23.21),
        "knn": (30.23, 25.77, 23.00),
        "waan": (31.16, 26.05, 22.94),
    },
    "loot_vox10_1200": {"nearest": (39.38, 34.32, 31.14), "knn": (39.33, 34.09, 31.07), "waan": (40.37, 34.40, 31.01)},
}


@pytest.mark.parametrize("frame", AUTHORS)
def test_real_frames_get_the_authors_scores(data, frame):
    cloud = pointcolor.read(data / f"8i/{frame}.ply")
    for column, ratio in enumerate((2, 4, 8)):
        arrays = task(cloud.xyz - cloud.xyz.min(0), cloud.rgb, ratio)
        for method, scores in AUTHORS[frame].items():
            assert psnr(pointcolor.Upsampler(method)(*arrays), cloud.rgb) == pytest.approx(scores[column], abs=0.05)


@pytest.mark.parametrize("kept", [1, 0.3], ids=["whole", "with holes"])
def test_knn_and_waan_follow_their_definitions(kept):
    random, ratio = np.random.default_rng(0), 4
    dense = np.vstack([XYZ + 0.5 + random.uniform(-0.4, 0.4, XYZ.shape), [[-30.2, 20.1, 20.3]]])  # no ties; a stray
    low, colors, _ = task(dense, np.vstack([RGB, [[1, 0, 0]]]), ratio)
    rows = random.random(len(low)) < kept
    low, colors = low[rows] + 0.5, colors[rows]
    gaps, nearest = KDTree(low).query(dense, 7)
    weights = ratio / 8 * gaps[:, 1:2] / gaps * (gaps < np.sqrt((ratio + 0.5) ** 2 + 0.5))
    weights[:, 0] = 1
    expected = {"knn": colors[nearest[:, :3]].mean(1), "waan": np.average(colors[nearest], 1, np.dstack([weights] * 3))}
    batch = make_batch(
        torch.from_numpy(dense), Guide(*map(torch.from_numpy, (low, colors)), Kind.MEAN), (0, 0, 0), ratio
    )
    for method, rgb in expected.items():
        made = baseline(method)(batch).numpy()
        assert (np.abs(made - rgb).max(1) > 1e-5).mean() < 1e-3


def test_fgtv_reaches_a_linear_programs_objective():
    random, count = np.random.default_rng(0), 60
    colors = random.random((3, 3, count))
    weights = -np.sort(-np.exp(-(random.uniform(0, 1.5, (3, count)) ** 2)), 0)
    assert 10 < (weights[0] > weights[1:].sum(0)).sum() < count - 10
    found = fgtv.solve(torch.from_numpy(colors), torch.from_numpy(weights)).numpy()
    reached = (weights * np.abs(colors - found).max(1)).sum(0)
    # The unknowns are a color and three bounds: +-(color - link's color) <= the link's bound, in each channel.
    signs = np.array(
        [np.r_[sign * np.eye(3)[channel], -np.eye(3)[link]] for sign in (1, -1) for link, channel in np.ndindex(3, 3)]
    )
    for point in range(count):
        limits = np.r_[colors[..., point].ravel(), -colors[..., point].ravel()]
        assert reached[point] == pytest.approx(linprog(np.r_[0, 0, 0, weights[:, point]], signs, limits).fun, abs=1e-9)


def test_fgtv_solves_a_small_cloud_as_one_patch_in_the_unit_cube():
    xyz, rgb = ball(8)
    xyz = (xyz + np.random.default_rng(0).uniform(0.1, 0.9, xyz.shape)) * [1, 1, 0.5]
    low, colors, _ = task(xyz, rgb, 4)
    made, side = pointcolor.Upsampler("fgtv")(low + 0.5, colors, xyz, 4, (0, 0, 0)), np.ptp(xyz, axis=0)
    gaps, links = KDTree((low + 0.5) / side).query(xyz / side, 3)
    expected = fgtv.solve(torch.from_numpy(colors[links]).permute(1, 2, 0), torch.from_numpy(np.exp(-(gaps**2)).T))
    np.testing.assert_allclose(made, expected.T, atol=1e-5)


def test_fgtvs_patches_cover_every_point_about_three_times():
    crowd = np.random.default_rng(0).normal(24, 0.01, (3 * fgtv.PATCH, 3))  # farthest-point centers pass it by
    for xyz, most in ((ball(50)[0], 3.1), (np.vstack([ball(50)[0], crowd]), 6)):
        covers = np.bincount(torch.cat(list(fgtv.patches(torch.from_numpy(xyz)))).flatten(), minlength=len(xyz))
        assert covers.min() >= 1 and 2.7 < covers.mean() < most


def cosines(places):
    """Return the 64 bases at (n, 2) places."""
    waves = np.cos(np.pi * np.arange(8) * (2 * places[..., None] - 1) / 16) * np.sqrt([1 / 8] + [2 / 8] * 7)
    return (waves[:, 0, :, None] * waves[:, 1, None, :]).reshape(-1, 64)


def test_fsmmr_recovers_a_signal_made_of_a_few_bases():
    random, weights = np.random.default_rng(0), np.zeros((3, 64))
    weights[:, 0], weights[0, [1, 8]], weights[1, [9, 16]], weights[2, [2, 19]] = 4, (1, -0.7), (0.8, 0.5), (-0.6, 0.4)
    known, wanted = random.uniform(0.5, 8.5, (48, 2)), random.uniform(0.5, 8.5, (200, 2))
    resample = fsmmr.Kernel(_resampled)
    np.testing.assert_allclose(
        resample(known, (cosines(known) @ weights.T).astype(np.float32), wanted), cosines(wanted) @ weights.T, atol=2e-3
    )


def _resampled(known, colors, wanted):
    return (fsmmr.bases(wanted)[:, None, :] * fsmmr.pursue(fsmmr.bases(known), colors)).sum(2)


def _flattened(xyz):
    return fsmmr.flatten(xyz)


def test_fsmmr_flattens_along_the_minimum_spanning_tree():
    xyz = np.random.default_rng(0).uniform(0, 8, (60, 3)) * [1, 0.2, 1]
    order, sources = breadth_first_order(minimum_spanning_tree(cdist(xyz, xyz)), 0, directed=False)
    expected = np.zeros((60, 2))
    for point in order[1:]:
        step = xyz[point] - xyz[sources[point]]
        expected[point] = expected[sources[point]] + np.sign(step[[0, 2]]) * np.hypot(step[[0, 2]], step[1])
    np.testing.assert_allclose(fsmmr.Kernel(_flattened)(xyz), expected - expected.min(0), atol=1e-9)


def test_fsmmr_gives_a_cube_with_one_known_point_its_color():
    arrays = task(XYZ, RGB, 8)
    np.testing.assert_allclose(
        pointcolor.Upsampler("fsmmr")(*arrays), pointcolor.Upsampler("nearest")(*arrays), atol=1e-5
    )


@pytest.mark.parametrize("guide", ["mean", "sample"])
def test_linear_follows_a_gradient(guide):
    xyz = np.random.default_rng(0).uniform(0, 24, (20_000, 3))
    low, colors, _ = task(xyz, xyz / 24, 4)
    if guide == "sample":
        low = low + 0.5 + np.random.default_rng(1).uniform(-1, 1, low.shape)
    arrays = (low + 0.5, colors, xyz) if guide == "mean" else (low, low / 24, xyz)
    linear, nearest = (pointcolor.Upsampler(name)(*arrays, 4, (0, 0, 0), guide) for name in ("linear", "nearest"))
    assert psnr(linear, xyz / 24) > psnr(nearest, xyz / 24) + 20


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize("ratio", [2, 5, 16])
def test_no_point_is_left_uncolored(method, ratio):
    line, flat = np.arange(40.0)[:, None] * [1, 0, 0], np.float32([0.2, 0.5, 0.9])
    for xyz in (XYZ, XYZ[:1], line, np.ones((9000, 3)), np.vstack([XYZ, XYZ + 1e6])):
        low, colors, _ = task(xyz, np.tile(flat, (len(xyz), 1)), ratio)
        np.testing.assert_allclose(
            pointcolor.Upsampler(method)(low, colors, xyz, ratio), np.tile(flat, (len(xyz), 1)), atol=1e-3
        )


@pytest.mark.parametrize("method", sorted(BASELINES.keys() - {"fgtv"}))
def test_tiles_give_the_colors_of_one_pass(method):
    model, batch = baseline(method), ball_batch(30, 2)
    torch.testing.assert_close(predict(model, batch, limit=500), predict(model, batch), atol=1e-5, rtol=0)
