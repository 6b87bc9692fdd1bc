from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from shapes import ball, psnr, task, voxel_means

import pointcolor
from pointcolor import InputError

XYZ, RGB = ball(40)
LOW, MEANS, _ = TASK = task(XYZ, RGB, 4)
UTM = np.array([271460.3, 3289689.7, 12.0])


@pytest.fixture(scope="module", params=["default", "best"])
def shipped(request):
    return pointcolor.Upsampler(weights=request.param, device="cpu")


@pytest.fixture(scope="module")
def upsampler():
    return pointcolor.Upsampler(device="cpu")


def nearest(low, colors, dense):
    return colors[KDTree(low).query(dense)[1]]


@pytest.mark.parametrize("ratio", [2, 3, 4, 8, 16])
def test_one_set_of_weights_beats_the_nearest_color_at_every_ratio(shipped, ratio):
    xyz, rgb = ball(48, frequency=0.4 / ratio)
    arrays = task(xyz, rgb, ratio)
    assert psnr(shipped(*arrays), rgb) > psnr(nearest(*arrays), rgb) + 3


@pytest.mark.parametrize(("ratio", "published"), [(2, 43.06), (4, 35.88), (8, 32.01)])
def test_shipped_weights_beat_the_published_ones_on_a_real_frame(data, shipped, ratio, published):
    cloud = pointcolor.read(data / "8i/loot_vox10_1200.ply")
    assert psnr(shipped(*task(cloud.xyz - cloud.xyz.min(0), cloud.rgb, ratio)), cloud.rgb) > published + 0.5


@pytest.mark.parametrize("kind", ["means", "meters", "subset"])
def test_colors_do_not_depend_on_order_shift_or_threads(shipped, kind, set_threads):
    random = np.random.default_rng(0)
    low, colors, dense, step = LOW, MEANS, XYZ, 4
    if kind == "meters":
        low, dense, step = LOW * 0.0018 + UTM, (XYZ + random.uniform(-0.3, 0.3, XYZ.shape)) * 0.0018 + UTM, 4 * 0.0018
    if kind == "subset":
        low, colors = XYZ[::13], RGB[::13]
    expected = shipped(low, colors, dense)
    one, other, shift = random.permutation(len(low)), random.permutation(len(dense)), step * np.array([-301, 7, 10**4])
    assert np.abs(shipped(low[one], colors[one], dense[other]) - expected[other]).max() < 1e-4
    assert np.abs(shipped(low + shift, colors, dense + shift) - expected).max() < 1e-4
    for threads in (1, 2, 3):
        set_threads(threads)
        assert np.abs(shipped(low, colors, dense) - expected).max() < 1e-4
        assert torch.get_num_threads() == threads


@pytest.mark.parametrize("low", [LOW, LOW[::2], XYZ[::17]], ids=["means", "holes", "samples"])
def test_a_flat_color_stays_flat(shipped, low):
    color = np.float32([0.83, 0.2, 0.0])
    assert np.abs(shipped(low, np.tile(color, (len(low), 1)), XYZ) - color).max() < 1e-5


def test_colors_stay_in_bounds_on_noise_and_in_a_solid(shipped):
    """Inputs far from any training cloud must not make the network run away."""
    random = np.random.default_rng(0)
    solid = np.argwhere(random.random((48, 48, 48)) < 0.3).astype(float)
    low, _, _ = task(solid, np.zeros_like(solid), 2)
    for colors in (random.random((len(low), 3)), np.repeat(random.random((len(low), 1)) < 0.03, 3, 1)):
        assert np.abs(shipped(low, 0.45 + 0.1 * colors, solid) - 0.5).max() < 0.35


def test_each_voxel_keeps_its_mean(upsampler):
    gentle = 0.3 + 0.4 * RGB
    arrays = task(XYZ, gentle, 4)
    np.testing.assert_allclose(voxel_means(XYZ, upsampler(*arrays), 4)[1], arrays[1], atol=1e-5)
    np.testing.assert_allclose(upsampler(XYZ, RGB, XYZ), RGB, atol=1e-5)


@pytest.mark.parametrize(
    ("low", "dense", "options"),
    [
        (LOW, XYZ, {"voxel_size": 4}),
        (LOW, XYZ, {"voxel_size": 4, "origin": (0, 0, 0), "guide": "mean"}),
        (LOW + 0.5, XYZ, {}),
        (LOW - 1.5, XYZ, {}),
        (LOW - 1.5, XYZ, {"origin": (0, 0, 0)}),
        ((LOW - 1.5) / 4, XYZ, {}),
        ((LOW - 1.5) / 4, XYZ, {"voxel_size": 4}),
        (LOW - 1001, XYZ - 1001, {}),
        (LOW * 0.0018 + UTM, XYZ * 0.0018 + UTM, {}),
        (np.float32(LOW * 0.013), np.float32(XYZ * 0.013), {}),
    ],
)
def test_every_way_to_place_voxel_means_gives_the_same_colors(upsampler, low, dense, options):
    assert np.abs(upsampler(low, MEANS, dense, **options) - upsampler(*TASK)).max() < 2e-4


def test_a_guide_that_covers_a_part_says_so(upsampler):
    part = LOW[:, 0] < 30
    colors, reading = upsampler.explain(LOW[part], MEANS[part], XYZ)
    assert "far from it" in str(reading)
    inside = XYZ[:, 0] < 20
    assert np.abs(colors - upsampler(*TASK))[inside].mean() < 1e-3


def test_a_crop_of_the_dense_cloud_is_colored_as_the_whole_is(upsampler):
    part, inside = XYZ[:, 0] < 20, XYZ[:, 0] < 8
    assert np.abs(upsampler(LOW, MEANS, XYZ[part])[inside[part]] - upsampler(*TASK)[inside]).mean() < 3e-3


def test_the_result_has_the_type_of_the_input(upsampler):
    stored = np.rint(MEANS * 255).astype(np.uint8)
    expected = upsampler(LOW, stored / np.float32(255), XYZ)
    assert expected.dtype == np.float32
    bytes_ = upsampler(LOW, stored, XYZ.astype(np.int32))
    assert bytes_.dtype == np.uint8
    assert np.array_equal(bytes_, np.rint(expected * 255))
    tensor = upsampler(torch.tensor(LOW).float(), torch.tensor(stored), torch.tensor(XYZ).requires_grad_())
    assert torch.equal(tensor, torch.from_numpy(bytes_))
    assert np.array_equal(upsampler(LOW[::-1], stored[::-1], np.asfortranarray(XYZ)), bytes_)
    assert np.array_equal(upsampler(LOW.tolist(), (stored / np.float32(255)).tolist(), XYZ.tolist()), expected)


def test_inputs_and_earlier_results_are_left_alone(upsampler):
    arrays = [array.copy() for array in task(*ball(60), 2)]
    copies, first = [array.copy() for array in arrays], upsampler(*arrays)
    kept = first.copy()
    upsampler(arrays[0], 1 - arrays[1], arrays[2])
    assert all(map(np.array_equal, [*arrays, first], [*copies, kept], strict=True))


def test_calls_from_several_threads_agree(upsampler):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: upsampler(*TASK), range(8)))
    assert all(np.array_equal(colors, upsampler(*TASK)) for colors in found)


def test_rows_that_are_not_finite_are_passed_over(upsampler):
    hole = np.full((1, 3), np.nan)
    colors = upsampler(np.vstack([LOW, hole]), np.vstack([MEANS, hole]), np.vstack([hole, XYZ]))
    assert np.array_equal(colors, np.vstack([np.zeros((1, 3)), upsampler(*TASK)]))


@pytest.mark.parametrize(
    "dense",
    [XYZ[:1], XYZ[:2], np.repeat(XYZ[:1], 50, 0), XYZ * [1, 0, 0], XYZ * [1, 1, 0], np.vstack([XYZ, XYZ + 1e9])],
    ids=["one", "two", "duplicates", "line", "plane", "far apart"],
)
@pytest.mark.parametrize("scale", [1, 0.37])
def test_degenerate_clouds(upsampler, dense, scale):
    true = (np.sin(dense / 9) * 0.4 + 0.5).astype(np.float32)
    low, means, _ = task(dense, true, 4)
    assert psnr(upsampler(low * scale, means, dense * scale) + 1e-6, true) > 30


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((LOW + 500, MEANS, XYZ), {}, "do not overlap"),
        ((LOW + 500, MEANS, XYZ), {"voxel_size": 4}, "do not overlap"),
        ((LOW / 1000, MEANS, XYZ), {}, "do not overlap"),
        ((LOW * 1000, MEANS, XYZ), {}, "do not overlap"),
        ((LOW[:0], MEANS[:0], XYZ), {}, "guide has no point"),
        ((LOW, MEANS, XYZ * np.nan), {}, "dense cloud has no point"),
        ((LOW, None, XYZ), {}, "no colors"),
        ((LOW, MEANS[1:], XYZ), {}, "one for each point"),
        ((LOW, MEANS * 255, XYZ), {}, "run from"),
        ((LOW, MEANS * np.nan, XYZ), {}, "finite"),
        ((LOW, MEANS, XYZ.T), {}, "shape"),
        (TASK, {"voxel_size": 0}, "positive"),
        (TASK, {"origin": (0, 0)}, "three"),
        (TASK, {"guide": "median"}, "no guide kind"),
    ],
)
def test_mistakes_are_named(upsampler, arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        upsampler(*arguments, **options)


@pytest.mark.parametrize("option", ["method", "weights", "device", "backend"])
def test_unknown_options_are_named(option):
    with pytest.raises(InputError, match="nonesuch"):
        pointcolor.Upsampler(**{option: "nonesuch"})
