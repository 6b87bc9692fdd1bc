"""Every format: real files, round trips, and what survives a change of format."""

import csv
import io
import resource
import signal
import struct
import subprocess
import sys
import warnings
import zipfile

import laspy
import lzf
import numpy as np
import pypcd4
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from plyfile import PlyData

import pointcolor
from common.io.formats import CLOUDS
from pointcolor import Cloud, InputError

RANDOM = np.random.default_rng(0)
XYZ = RANDOM.random((500, 3)) * 50 + [271460, 3289689, 12]
RGB = RANDOM.integers(0, 256, XYZ.shape, np.uint8)
GRAY = np.full(XYZ.shape, 9, np.uint8)


def written(path, cloud, **options):
    """Write and read a cloud. Return it, and what was said to be dropped."""
    said = []
    pointcolor.write(path, cloud, say=said.append, **options)
    return pointcolor.read(path), " ".join(said)


def expected(folder):
    with (folder / "expected.csv").open() as file:
        return list(csv.DictReader(file))


def test_real_files_read_as_expected_and_take_new_colors(data, tmp_path):
    rows = expected(data / "formats")
    assert {row["path"].rpartition(".")[2] for row in rows} == {"ply", "pcd", "xyz", "pts", "obj"}
    for row in rows:
        path = data / "formats" / row["path"]
        cloud = pointcolor.read(path, vertices=True)
        assert len(cloud) == int(row["points"])
        np.testing.assert_allclose(cloud.xyz[0], np.array(row["first_xyz"].split(), float), atol=1e-6, rtol=1e-7)
        colors = np.zeros((0, 3), int) if cloud.rgb is None else np.rint(255 * cloud.rgb).astype(int)
        assert " ".join(map(str, colors[:1].ravel())) == row["first_rgb8"]
        assert len(np.unique(colors, axis=0)) == int(row["distinct_colours"])
        output = tmp_path / f"out{path.suffix.replace('.obj', '.ply')}"
        again, said = written(output, cloud.with_rgb(GRAY[:1].repeat(len(cloud), 0)))
        np.testing.assert_equal((again.xyz, again.attributes), (cloud.xyz, cloud.attributes))
        np.testing.assert_allclose(again.rgb, 9 / 255, atol=1e-6)
        assert not said or "materials" in said
        if int(row["faces"] or 0):
            assert PlyData.read(output)["face"].count == int(row["faces"])


def test_every_real_las_reads_as_expected_and_keeps_its_fields_in_other_formats(data, tmp_path):
    for row in expected(data / "formats/las"):
        if not int(row["points"]):
            continue
        cloud = pointcolor.read(data / "formats/las" / row["path"])
        assert (len(cloud), cloud.rgb is not None) == (int(row["points"]), int(row["rgb_max"] or 0) > 0)
        for suffix in (".ply", ".pcd", ".csv", ".npz"):
            again, said = written(tmp_path / f"out{suffix}", cloud)
            assert np.array_equal(again.xyz, cloud.xyz)
            assert np.array_equal(again.attributes["intensity"], cloud.attributes["intensity"])
            assert ("the CRS" in said) == (bool(cloud.crs) and suffix != ".npz")


@st.composite
def clouds(draw):
    count, kind = draw(st.integers(1, 30)), draw(st.sampled_from([np.float32, np.float64]))
    places = st.floats(-(2**23), 2**23, width=8 * np.dtype(kind).itemsize) | st.integers(0, 1023)
    xyz = draw(arrays(kind, (count, 3), elements=places)).astype(np.float64)
    xyz[1:][draw(arrays(bool, count - 1))] = draw(st.sampled_from([np.nan, 0.0]))  # holes, or duplicates
    fields = st.sampled_from([np.uint8, np.int16, np.int32, np.float64]).flatmap(lambda one: arrays(one, count))
    attributes = draw(st.dictionaries(st.sampled_from(["intensity", "label", "gps_time", "file"]), fields))
    return Cloud(xyz, draw(st.none() | arrays(np.uint8, (count, 3))), attributes)


@pytest.mark.parametrize(("suffix", "text"), [*((one, False) for one in CLOUDS), (".ply", True), (".pcd", True)])
@settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(cloud=clouds())
def test_write_then_read_returns_the_cloud(tmp_path, suffix, text, cloud):
    again, said = written(tmp_path / f"cloud{suffix}", cloud, text=text)
    attributes, rgb, step = cloud.attributes, cloud.rgb, 0
    if suffix in (".las", ".laz"):  # it has no NaN, whole steps, and zeros for no color
        assert ("no position" in said) == np.isnan(cloud.xyz).any()
        cloud = cloud.finite()
        attributes, step = cloud.attributes, 1e-8 * max(np.ptp(cloud.xyz, axis=0).max(), 1)
        rgb = cloud.rgb if cloud.rgb is not None and cloud.rgb.any() else None
    elif suffix == ".pts":
        assert all(name in said for name in attributes.keys() - {"intensity"})
        attributes = {name: values for name, values in attributes.items() if name == "intensity"}
    else:
        assert not said
    np.testing.assert_allclose(again.xyz, cloud.xyz, atol=step, rtol=0)
    assert (again.rgb is None) == (rgb is None)
    if rgb is not None:
        np.testing.assert_allclose(again.rgb, rgb, atol=1e-6)
    for name, values in attributes.items():
        np.testing.assert_array_equal(again.attributes.get(f"{name}_", again.attributes[name]), values)


@pytest.mark.parametrize("suffix", [".ply", ".laz", ".pcd", ".csv", ".xyz", ".npz"])
def test_awkward_fields_are_kept_or_named(tmp_path, suffix):
    lists = np.empty(len(XYZ), object)
    lists[:] = [[1, 2]] * len(XYZ)
    fields = {
        "normal": XYZ / 7,
        "Scan Angle": XYZ[:, 0],
        "red": XYZ[:, 1],
        "views": lists,
        "id": 2**60 + RGB[:, 0].astype(int),
    }
    again, said = written(tmp_path / f"a{suffix}", Cloud(XYZ, RGB, fields, crs="EPSG:26915"))
    found = again.attributes
    assert np.array_equal(found["normal"][:, 2] if suffix == ".npz" else found["normal_2"], XYZ[:, 2] / 7)
    assert np.array_equal(found["Scan Angle" if suffix == ".npz" else "Scan_Angle"], XYZ[:, 0])
    assert np.array_equal(np.rint(again.rgb * 255), RGB)
    assert "'views'" in said
    assert "'id'" in said if suffix == ".ply" else np.array_equal(found["id"], fields["id"])
    assert "the CRS" in said if again.crs is None else again.crs.to_epsg() == 26915


def test_dropping_faces_warns_in_python(data, tmp_path):
    with pytest.warns(UserWarning, match="1,610 face rows"):
        pointcolor.write(tmp_path / "a.xyz", pointcolor.read(data / "formats/trimesh_reference.ply"))


def test_a_splat_takes_its_colors_in_its_own_fields(data, tmp_path):
    path = data / "formats/wgpu-3dgs-core_model.ply"
    pointcolor.write(tmp_path / "same.ply", pointcolor.read(path))
    assert (tmp_path / "same.ply").read_bytes() == path.read_bytes()
    pointcolor.write(tmp_path / "a.ply", pointcolor.read(path, colors=False).with_rgb(np.full((9, 3), 0.5)))
    before, after = (PlyData.read(one)["vertex"].data for one in (path, tmp_path / "a.ply"))
    assert after.dtype == before.dtype
    assert not after["f_dc_1"].any()


def test_a_depth_frame_keeps_its_rows_holes_and_encoding(data, tmp_path):
    path = data / "rgbd/pcl_milk_cartoon_all_small_clorox.pcd"
    cloud = pointcolor.read(path)
    assert np.isnan(cloud.xyz).any()
    pointcolor.write(tmp_path / "a.pcd", cloud.with_rgb(1 - cloud.rgb))
    before, after = pypcd4.PointCloud.from_path(path), pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert after.metadata == before.metadata
    np.testing.assert_equal(after.numpy(("x", "y", "z")), before.numpy(("x", "y", "z")))
    assert np.array_equal(after.pc_data["rgba"], before.pc_data["rgba"] ^ 0xFFFFFF)


def pcd(fields, size, kind, count, data, body, points=2):
    lines = f"FIELDS {fields}\nSIZE {size}\nTYPE {kind}\n{f'COUNT {count}' * bool(count)}\nWIDTH {points}\nHEIGHT 1\n"
    return f"VERSION .7\n{lines}POINTS {points}\nDATA {data}\n".encode() + body


_BY_FIELD = struct.pack("<6f2I4h", 1, 4, 2, 5, 3, 6, 0xFF0007, 0x040506, 7, 8, 9, 10)
_SQUEEZED = lzf.compress(_BY_FIELD, 100)


@pytest.mark.parametrize(
    "content",
    [
        pcd("x y z rgb", "4 4 4 4", "F F F F", "", "ascii", b"1 2 3 16711687\r\n4\t5  6 263430\r\n\r\n"),
        pcd("x y z rgb", "4 4 4 4", "F F F F", "", "ascii", b"1 2 3 2.34180618e-38\n4 5 6 3.69144054e-40\n"),
        pcd("x y z rgba", "4 4 4 4", "F F F U", "", "ascii", b"1 2 3 4294901767\n4 5 6 4278453510"),
        pcd("X Y Z r g b", "8 8 8 1 1 1", "F F F U U U", "", "ascii", b"1 2 3 255 0 7\n4 5 6 4 5 6\n"),
        pcd(
            *("x y z _ rgb _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 4 1 2", "binary"),
            struct.pack("<3f4xI2x3f4xI2x9x", 1, 2, 3, 0xFF0007, 4, 5, 6, 0x040506),
        ),
        pcd(
            *("x y z rgb pair", "4 4 4 4 2", "F F F F I", "1 1 1 1 2", "binary_compressed"),
            struct.pack("<II", len(_SQUEEZED), len(_BY_FIELD)) + _SQUEEZED,
        ),
    ],
    ids=["bits", "floats", "alpha", "channels", "padding", "vectors"],
)
def test_pcd_as_libraries_write_it(tmp_path, content):
    (tmp_path / "a.pcd").write_bytes(content)
    cloud = pointcolor.read(tmp_path / "a.pcd")
    for one in (cloud, written(tmp_path / "b.pcd", cloud)[0], written(tmp_path / "b.pcd", cloud, text=True)[0]):
        assert one.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
        assert np.rint(one.rgb * 255).tolist() == [[255, 0, 7], [4, 5, 6]]
        assert [values.tolist() for values in one.attributes.values()] == [[[7, 8], [9, 10]]] * (b"pair" in content)


@pytest.mark.parametrize(
    "held",
    [
        {"points": XYZ, "colors": RGB / 255, "pose": np.eye(4)},
        {"x": XYZ[:, 0], "y": XYZ[:, 1], "z": XYZ[:, 2], "R": RGB[:, 0], "G": RGB[:, 1], "B": RGB[:, 2]},
        {"arr_0": np.hstack([XYZ, RGB])},
        {"xyz": XYZ.reshape(20, 25, 3), "rgb": np.hstack([RGB, GRAY[:, :1]]).reshape(20, 25, 4)},
    ],
    ids=["named", "columns", "table", "image"],
)
def test_an_archive_keeps_its_layout(tmp_path, held):
    np.savez_compressed(tmp_path / "a.npz", **held)
    cloud = pointcolor.read(tmp_path / "a.npz")
    np.testing.assert_equal((cloud.xyz, np.rint(cloud.rgb * 255)), (XYZ, RGB))
    again, said = written(tmp_path / "b.npz", cloud.with_rgb(255 - RGB))
    assert np.array_equal(np.rint(again.rgb * 255), 255 - RGB)
    assert not said
    with np.load(tmp_path / "b.npz") as after:
        assert [(name, one.shape, one.dtype) for name, one in after.items()] == [
            (name, one.shape, one.dtype) for name, one in held.items()
        ]


def _archive(array, shape=None):
    content, member = io.BytesIO(), io.BytesIO()
    np.save(member, array)
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(
            "xyz.npy", member.getvalue().replace(b"(500, 3), }" + b" " * 9, shape or b"(500, 3), }" + b" " * 9)
        )
    return content.getvalue()


def _overstated(compress):
    file, las = io.BytesIO(), laspy.create(point_format=3, file_version="1.2")
    las.x = las.y = las.z = np.arange(9.0)
    las.write(file, do_compress=compress)
    return file.getvalue()[:107] + struct.pack("<I", 2_000_000_000) + file.getvalue()[111:]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "", "binary", bytes(24), 10**12), "promises 1,000,000,000,000"),
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "", "ascii", b"1 2 3\n", 10**9), "promises 1,000,000,000"),
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "", "binary_compressed", bytes(30), 10**8), "promises 100,000,000"),
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "1 1 999999999", "binary", bytes(24)), "promises 2"),
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "", "binary_compressed", struct.pack("<II", 4, 2**32 - 1)), "damaged"),
        ("a.pcd", pcd("x y z", "4 4 4", "F F F", "", "ascii", b"1 2 3\n" * 3), "has 3 rows"),
        ("a.pcd", b"ply\n", "not PCD"),
        ("a.pts", b"9000000000\n1 2 3\n", "promises 9,000,000,000"),
        ("a.las", _overstated(False), "promises 2,000,000,000"),
        ("a.laz", _overstated(True), "promises 2,000,000,000"),
        ("a.npz", _archive(XYZ, b"(500000000000, 3), }"), "promises the shape"),
        ("a.npz", _archive(XYZ.astype(object)), "could run code"),
        ("a.npz", _archive(XYZ.T), "no .N, 3. array"),
        ("a.npz", _archive(XYZ)[:900], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_what_it_promises_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        pointcolor.read(tmp_path / name)


def test_a_mesh_of_several_materials_or_vertex_colors_is_sampled_in_them(data):
    spider = pointcolor.read(data / "formats/assimp_spider/spider.obj", resolution=100, points=50_000)
    cube = pointcolor.read(data / "formats/assimp_cube_with_vertexcolors.obj", resolution=20, points=50_000)
    assert spider.rgb.std(0).min() > 0.03
    np.testing.assert_allclose(cube.rgb[(cube.xyz == [19, 0, 0]).all(1)], [[0.094, 0.784, 0.098]], atol=0.06)


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_a_mesh_file_of_points_alone_is_a_cloud(tmp_path, suffix):
    trimesh.PointCloud(XYZ - XYZ[0], RGB).export(tmp_path / f"a{suffix}")
    cloud = pointcolor.read(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(cloud.xyz, XYZ - XYZ[0], atol=1e-5)
    assert np.array_equal(np.rint(cloud.rgb * 255), RGB)


@pytest.mark.parametrize("suffix", CLOUDS)
def test_a_full_disk_harms_nothing(tmp_path, suffix):
    path, limits = tmp_path / f"a{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    cloud = Cloud(RANDOM.random((20_000, 3)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write it"), warnings.catch_warnings(action="error"):
            pointcolor.write(path, cloud)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [(path.name, "earlier")]


def test_a_kill_while_writing_harms_nothing(tmp_path):
    path = tmp_path / "a.ply"
    path.write_text("earlier")
    program = (
        "import pathlib, sys; from common.io.atomic import atomic_output\n"
        "with atomic_output(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(bytes(99999)); print(isinstance(file.name, int), flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-Pc", program, path], stdin=-1, stdout=-1) as process:
        nameless = process.stdout.readline() == b"True\n"
        process.send_signal(signal.SIGKILL)
    assert path.read_text() == "earlier"
    assert [one.name for one in tmp_path.iterdir() if nameless or one.name[0] != "."] == [path.name]
