"""The guides that people bring, with no options given."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from shapes import ball, psnr, task, voxel_means

import pointcolor
from pointcolor import Cloud

XYZ, RGB = ball(60)
CELLS, MEANS, PARENT = voxel_means(XYZ, RGB, 4)
CENTERS, FIRST = CELLS * 4 + 1.5, np.unique(PARENT, return_index=True)[1]
RANDOM = np.random.default_rng(0)
SCAN = XYZ + RANDOM.uniform(-0.3, 0.3, XYZ.shape)
SOME = RANDOM.permutation(len(XYZ))[: len(XYZ) // 16]
MOST = np.random.default_rng(1).random(len(XYZ)) < 0.6


def centroids(xyz, size, origin):
    return voxel_means(xyz - origin, xyz, size)[1], voxel_means(xyz - origin, RGB, size)[1], xyz


def own_grid(scale, rounding=0.0):
    return *voxel_means(XYZ + rounding * scale, RGB, scale)[:2], XYZ


def fractional(size):
    cells, means, _ = voxel_means(XYZ, RGB, size)
    return (cells + 0.5) * size, means, XYZ


CENTROIDS = centroids(SCAN / 9, 0.5, 0)
GUIDES = {
    "fractional": (fractional(2.5), "voxel means at voxel centers, voxel size 2.5"),
    "fractional again": (fractional(3.3), "voxel means at voxel centers, voxel size 3.3"),
    "own grid": (own_grid(4), "in their own integer grid, voxel size 4"),
    "own grid, rounded": (own_grid(4, 0.5), "in their own integer grid, voxel size 4"),
    "own grid, fractional": (own_grid(8 / 3), "in their own integer grid, voxel size 2.66667"),
    "centroids": (centroids(XYZ, 4, 0), "voxel means at their centroids, voxel size 4"),
    "as Open3D": (centroids(SCAN / 500, 0.007, SCAN.min(0) / 500 - 0.0035), "at their centroids, voxel size 0.007"),
    "odd centroids": (centroids(SCAN, 4.1371, [0.9, 2.2, 3.1]), "voxel means at their centroids, voxel size 4.13"),
    "noise": ((CENTERS, (MEANS + RANDOM.normal(0, 0.02, MEANS.shape)).clip(0, 1), XYZ), "voxel means"),
    "moved": ((CENTERS, MEANS, XYZ + RANDOM.normal(0, 0.5, XYZ.shape)), "lossy voxel means at voxel centers"),
    "one a voxel": ((XYZ[FIRST], RGB[FIRST], XYZ), "point samples"),
    "random, in LAS's steps": (((SCAN[SOME] / 9).round(3), RGB[SOME], (SCAN / 9).round(3)), "samples off the grid"),
    "random, in coarse steps": (((SCAN[SOME] / 9).round(1), RGB[SOME], (SCAN / 9).round(1)), "samples off the grid"),
    "most, in LAS's steps": (((SCAN[MOST] / 9).round(3), RGB[MOST], (SCAN / 9).round(3)), "samples off the grid"),
    "random, in float32": ((np.float32(SCAN[SOME] + 300), RGB[SOME], np.float32(SCAN + 300)), "samples off the grid"),
    "centroids, in LAS's steps": ((CENTROIDS[0].round(3), CENTROIDS[1], CENTROIDS[2].round(3)), "at their centroids"),
    "random": ((SCAN[SOME], RGB[SOME], SCAN), "point samples"),
}


@pytest.fixture(scope="module")
def upsampler():
    return pointcolor.Upsampler(device="cpu")


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_is_understood_and_beats_nearest_and_inverse_distance(upsampler, name):
    (low, colors, dense), said = GUIDES[name]
    found, reading = upsampler.explain(low, colors, dense)
    assert said in str(reading)
    distance, index = KDTree(reading.guide.xyz.numpy()).query(dense, 4)
    weight = 1 / (distance**2 + 1e-12)
    blended = (weight[..., None] * colors[index]).sum(1) / weight.sum(1, keepdims=True)
    assert psnr(found, RGB) > max(psnr(colors[index[:, 0]], RGB), psnr(blended, RGB)) + 1


@pytest.mark.parametrize("frequency", [0.03, 0.06])
def test_noise_is_told_from_curves_of_color(upsampler, frequency):
    low, means, xyz = task(*ball(60, frequency=frequency), 4)
    noisy = (means + np.random.default_rng(0).normal(0, 0.02, means.shape)).clip(0, 1)
    assert ["lossy" in str(upsampler.explain(low, colors, xyz)[1]) for colors in (means, noisy)] == [False, True]


def test_the_kind_given_overrides_the_guess(upsampler):
    for kind, said in (("lossy", "lossy voxel means"), ("sample", "point samples")):
        assert said in str(upsampler.explain(CENTERS, MEANS, XYZ, guide=kind)[1])
    noisy = 0.25 + GUIDES["noise"][0][1] / 2
    np.testing.assert_allclose(voxel_means(XYZ, upsampler(CENTERS, noisy, XYZ, guide="mean"), 4)[1], noisy, atol=1e-5)


def test_centroids_give_the_colors_that_centers_give(upsampler):
    for size in (None, 4):
        np.testing.assert_allclose(upsampler(*centroids(XYZ, 4, 0), size), upsampler(CENTERS, MEANS, XYZ), atol=1e-4)


def test_a_part_in_its_own_integer_grid_is_placed(upsampler):
    part, inside = CELLS[:, 0] < 20, XYZ[:, 0] < 60
    colors, reading = upsampler.explain(CELLS[part], MEANS[part], XYZ)
    assert "own integer grid, voxel size 4;" in str(reading)
    assert np.abs(colors - upsampler(CENTERS, MEANS, XYZ))[inside].mean() < 1e-3


def test_dense_points_that_are_in_the_guide_keep_its_colors(upsampler):
    speckled = RANDOM.random(RGB.shape, np.float32)
    assert np.abs(upsampler(SCAN, speckled, SCAN) - speckled).max() < 0.5 / 255
    assert np.abs(upsampler(SCAN[SOME], speckled[SOME], SCAN)[SOME] - speckled[SOME]).max() < 0.5 / 255


def test_the_nearest_method_copies_the_nearest_sample():
    colors = pointcolor.Upsampler("nearest")(SCAN[SOME], RGB[SOME], SCAN)
    assert np.array_equal(colors, RGB[SOME][KDTree(SCAN[SOME]).query(SCAN)[1]])


def test_a_depth_frame_whose_density_falls_with_distance(data, upsampler):
    cloud = pointcolor.read(data / "rgbd/pcl_milk_cartoon_all_small_clorox.pcd").finite()
    low, colors = cloud.xyz[::13], cloud.rgb[::13]
    nearest = colors[KDTree(low).query(cloud.xyz)[1]]
    assert psnr(upsampler(low, colors, cloud.xyz), cloud.rgb) > psnr(nearest, cloud.rgb) + 1


@pytest.mark.parametrize("suffix", [".laz", ".pcd", ".xyz", ".pts", ".csv", ".npz"])
def test_any_format_is_a_guide_a_dense_cloud_and_an_output(command, upsampler, tmp_path, suffix):
    xyz, rgb = ball(12)
    low, means, _ = task(xyz, rgb, 3)
    paths, means = [tmp_path / f"{name}{suffix}" for name in ("low", "dense", "out")], np.uint8(means * 255)
    pointcolor.write(paths[0], Cloud(low, means))
    pointcolor.write(paths[1], Cloud(xyz))
    command("upsample", *paths[:2], "-o", paths[2])
    np.testing.assert_allclose(pointcolor.read(paths[2]).rgb * 255, upsampler(low, means, xyz), atol=0.51)


def test_a_mesh_is_a_guide_and_takes_colors_at_its_vertices(command, tmp_path):
    def painted(xyz):
        return np.uint8(127 + 120 * np.sin(3 * xyz))

    coarse, fine = trimesh.creation.icosphere(3), trimesh.creation.icosphere(5)
    coarse.visual.vertex_colors = painted(coarse.vertices)
    coarse.export(tmp_path / "low.glb")
    fine.export(tmp_path / "dense.obj")
    command("upsample", tmp_path / "low.glb", tmp_path / "dense.obj", "-o", tmp_path / "out.ply")
    out = trimesh.load(tmp_path / "out.ply", process=False)
    assert np.array_equal(out.faces, fine.faces)
    assert np.abs(out.visual.vertex_colors[:, :3].astype(int) - painted(fine.vertices)).mean() < 2
