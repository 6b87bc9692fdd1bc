"""The shipped colorizer, from Python."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj
import pytest
import safetensors.torch
import yaml
from surveys import part

import pointcolor
from common import lidar, windows
from common.metrics.colors import colorfulness
from point2color_lightning.presets import load_colorizer
from point2color_lightning.shipped import SHIPPED
from pointcolor import Cloud, Colorizer, InputError
from pointcolor.presets import presets
from pointcolor.samples import village

FEET = 0.3048


@pytest.fixture(scope="module")
def colorizer():
    return Colorizer(device="cpu")


@pytest.fixture(scope="module")
def cloud():
    return village(150, 4)


@pytest.fixture(scope="module")
def rgb(colorizer, cloud):
    return colorizer(cloud)


def gap(one, other):
    return float(np.abs(one - other).mean()) * 255


def added(cloud, xyz, **attributes):
    """Return the cloud with more points at its end."""
    zeros = np.zeros(len(cloud), np.uint8)
    fields = {name: cloud.attributes.get(name, zeros) for name in {*cloud.attributes, *attributes}}
    fields = {name: np.r_[values, np.full(len(xyz), attributes.get(name, 1))] for name, values in fields.items()}
    return Cloud(np.vstack([cloud.xyz, xyz]), None, fields, cloud.crs)


@pytest.mark.parametrize("kept", [lidar.ATTRIBUTES, ["intensity"], []], ids=["all", "intensity", "positions"])
def test_lawns_are_green_trees_darker_and_roofs_neither(colorizer, cloud, kept):
    rgb = colorizer(replace(cloud, attributes={name: cloud.attributes[name] for name in kept}))
    classes, bright = cloud.attributes["classification"], cloud.attributes["intensity"] > 100
    lawn, tree, roof = (np.median(rgb[own], 0) for own in (bright, classes == 5, classes == 6))
    assert lawn[1] > lawn[2] + 0.04 and tree[1] > tree[0] + 0.04
    assert tree.mean() < lawn.mean() - 0.03
    assert roof[1] - roof[::2].mean() < 0.5 * (lawn[1] - lawn[::2].mean())


def test_roads_are_told_from_lawns(cloud, rgb):
    ground, dark = cloud.attributes["classification"] == 2, cloud.attributes["intensity"] < 60
    road, lawn = (
        np.median(rgb[ground & own & (cloud.attributes["number_of_returns"] == 1)], 0) for own in (dark, ~dark)
    )
    assert np.ptp(road) < 0.6 * np.ptp(lawn) and road.mean() > lawn.mean()


@pytest.mark.parametrize("name", lidar.ATTRIBUTES)
def test_each_attribute_is_read(colorizer, cloud, name):
    fields = dict(cloud.attributes)
    if "return" in name:  # classes would say all that returns do
        del fields["classification"]
    changed = fields | {name: np.ones(len(cloud), np.uint8)}
    if name == "return_number":
        changed[name] = fields["number_of_returns"]
    assert gap(*(colorizer(replace(cloud, attributes=one)) for one in (fields, changed))) > 0.3


def test_the_points_order_and_the_intensity_scale_do_not_matter(colorizer, cloud, rgb):
    order = np.random.default_rng(0).permutation(len(cloud))
    assert gap(colorizer(part(cloud, order)), rgb[order]) < 0.01
    assert (
        gap(
            colorizer(replace(cloud, attributes=cloud.attributes | {"intensity": cloud.attributes["intensity"] * 257})),
            rgb,
        )
        < 0.1
    )


def test_feet_give_the_colors_of_meters(colorizer, cloud, rgb):
    assert gap(colorizer(replace(cloud, xyz=(cloud.xyz / FEET).round(2), crs="EPSG:2994")), rgb) < 0.5
    assert gap(colorizer(replace(cloud, xyz=cloud.xyz / [FEET, FEET, 1], crs="EPSG:2994+5703")), rgb) < 0.01
    assert gap(colorizer(replace(cloud, xyz=cloud.xyz / [1, 1, FEET], crs=None), units="m,ft"), rgb) < 0.01
    assert gap(colorizer(replace(cloud, xyz=cloud.xyz / FEET, crs=None)), rgb) > 4


@pytest.mark.parametrize(("crs", "stated"), [(4326, True), (4326, False), (3857, True)])
def test_degrees_and_web_mercator_are_projected(colorizer, cloud, rgb, crs, stated):
    moved = pyproj.Transformer.from_crs(cloud.crs, crs, always_xy=True).transform(*cloud.xyz.T[:2])
    assert gap(colorizer(replace(cloud, xyz=np.column_stack([*moved, cloud.xyz[:, 2]]), crs=crs * stated)), rgb) < 2


def test_windows_give_the_colors_of_one_pass(colorizer, monkeypatch):
    cloud = village(330, 2)
    whole = colorizer(cloud)
    monkeypatch.setattr(windows, "WINDOW_SIDES", (3, 3))
    shares = []
    assert np.abs(colorizer(cloud, progress=shares.append) - whole).max() < 1 / 255
    assert len(shares) > 8 and shares[-1] == 1


@pytest.mark.parametrize("rise", [-130, 400, -2e7])
def test_a_stray_point_changes_nothing_round_it(colorizer, cloud, rgb, rise):
    found = colorizer(added(cloud, cloud.xyz[:1] + np.array([0, 0, rise]), intensity=9000))
    assert np.abs(found[:-1] - rgb).max() < 0.5 / 255 and found[-1].all()


@pytest.mark.parametrize("flag", [{"classification": 7}, {"classification": 18}, {"withheld": 1}])
def test_noise_and_withheld_points_give_no_context_but_get_colors(colorizer, cloud, rgb, flag):
    haze = cloud.xyz[::9] + np.array([0, 0, 5])
    found = colorizer(added(cloud, haze, intensity=9000, **flag))
    assert np.abs(found[: len(cloud)] - rgb).max() < 0.5 / 255 and found[len(cloud) :].any(1).all()
    assert gap(colorizer(added(cloud, haze))[: len(cloud)], rgb) > 4


@pytest.mark.parametrize(
    "xyz",
    [
        [[1, 2, 3]],
        [[1, 2, 3]] * 50,
        [[0, 0, 0], [1e6, -1e6, 5]],
        [[x, 0, 0] for x in range(99)],
        [[0, 0, 1e9], [0, 1, 0]],
    ],
    ids=["one", "copies", "far apart", "line", "tall"],
)
def test_degenerate_clouds_get_finite_colors(colorizer, xyz):
    found = colorizer(Cloud([*xyz, [np.nan, 0, 0]]))
    assert np.isfinite(found).all() and not found[-1].any() and found[0].any()


def test_absurd_coordinates_are_refused(colorizer):
    with pytest.raises(InputError, match="no survey has"):
        colorizer(Cloud([[0, 0, 0], [0, 0, 1e300]]))


def test_only_a_thinned_sample_is_shrunk(colorizer, cloud, rgb):
    shares = []
    colorizer(replace(part(cloud, slice(2000)), xyz=cloud.xyz[:2000] * [100, 100, 1]), progress=shares.append)
    assert len(shares) == 1
    strays = cloud.xyz[0] + np.random.default_rng(0).uniform(1e3, 1e5, (20, 3)) * [1, 1, 0]
    assert gap(colorizer(added(cloud, strays))[:-20], rgb) < 0.1


def test_the_reference_back_end_agrees(cloud, rgb):
    assert np.abs(Colorizer(device="cpu", backend="reference")(cloud) - rgb).max() < 1e-3


def test_like_learns_a_look_that_can_be_saved(cloud, rgb, tmp_path, brief_learning):
    autumn = village(100, 2, seed=1)
    autumn = autumn.with_rgb(Colorizer()(autumn)[:, [1, 2, 0]])
    adapted = Colorizer(like=autumn)
    assert gap(adapted(cloud), rgb[:, [1, 2, 0]]) < 0.6 * gap(rgb, rgb[:, [1, 2, 0]])
    assert np.array_equal(Colorizer(like=[autumn])(cloud), adapted(cloud))
    adapted.save(tmp_path / "autumn.safetensors")
    assert np.array_equal(Colorizer(weights=tmp_path / "autumn.safetensors")(cloud), adapted(cloud))


@pytest.mark.parametrize(("like", "cause"), [([], "no example"), ([3], "no example"), ("nonesuch", "no such file")])
def test_like_needs_examples(like, cause):
    with pytest.raises(InputError, match=cause):
        Colorizer(like=like)


def test_like_needs_colors(cloud):
    with pytest.raises(InputError, match="no colors to learn from"):
        Colorizer(like=[cloud])


def test_the_shipped_weights_are_small_match_their_config_and_have_a_card():
    config = yaml.safe_load(presets()["colorize"].read_text())["model"]["init_args"]["generator"]["init_args"]
    assert config == load_colorizer("default").settings
    assert SHIPPED["default"].stat().st_size < 3_000_000
    assert "--config colorize" in SHIPPED["default"].with_suffix(".md").read_text()


def test_weights_stored_in_format_1_give_the_colors_that_they_gave():
    stored = Path(__file__).with_name("stored")
    expected = {
        name: one.numpy()
        for name, one in safetensors.torch.load_file(stored / "format1_terrain_colors.safetensors").items()
    }
    cloud = Cloud(expected["xyz"], None, {name: expected[name] for name in lidar.ATTRIBUTES})
    found = Colorizer(weights=stored / "format1_terrain.safetensors", device="cpu")(cloud)
    np.testing.assert_allclose(found, expected["rgb"], atol=1e-3)


def test_real_validation_tiles_beat_one_color(data, colorizer):
    known = np.concatenate([pointcolor.read(path).rgb[::50] for path in (data / "lidar/train").glob("*/x?_y0.laz")])
    shares = []
    for tile in map(pointcolor.read, sorted((data / "lidar/val").glob("*/*.laz"))):
        rgb = colorizer(tile)
        shares.append(
            [gap(rgb, tile.rgb) / gap(np.median(known, 0), tile.rgb), colorfulness(rgb) / colorfulness(tile.rgb)]
        )
    of_constant, color = np.mean(shares, 0)
    assert of_constant < 0.85 and color > 0.7
