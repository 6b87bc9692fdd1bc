import csv
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from conftest import SHARED
from surveys import town, write_las

import pointcolor
from common.units import in_meters
from pointcolor import Cloud, InputError

REAL = SHARED / "data/formats/las"
EXPECTED = list(csv.DictReader((REAL / "expected.csv").read_text().splitlines())) if REAL.exists() else [{"path": ""}]
each_real_file = pytest.mark.parametrize(
    "row", [row for row in EXPECTED if row.get("points") != "0"], ids=lambda row: row["path"]
)


def records(las):
    found = [*las.vlrs, *(las.evlrs or [])]
    return [(one.user_id, one.record_id, one.record_data_bytes()) for one in found if one.user_id != "copc"]


@each_real_file
def test_real_files_are_read_with_their_units_and_color_depth(data, row):
    cloud, las = pointcolor.read(REAL / row["path"]), laspy.read(REAL / row["path"])
    assert len(cloud) == int(row["points"])
    assert (cloud.crs.axis_info[0].unit_name if cloud.crs else "unknown").lower() == row["horizontal_unit"].lower()
    if top := int(row["rgb_max"] or 0):
        np.testing.assert_allclose(cloud.rgb[:, 0], las.red / (255 if top < 256 else 65535), atol=1e-6)
    else:
        assert cloud.rgb is None


@each_real_file
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_recoloring_a_real_file_changes_nothing_else(data, tmp_path, row, suffix):
    cloud, before = pointcolor.read(REAL / row["path"]), laspy.read(REAL / row["path"])
    rgb = np.random.default_rng(0).integers(0, 65536, (len(cloud), 3), np.uint16)
    pointcolor.write(tmp_path / f"out{suffix}", cloud.with_rgb(rgb))
    after = laspy.read(tmp_path / f"out{suffix}")
    assert np.array_equal(np.column_stack([after.red, after.green, after.blue]), rgb)
    for name in set(before.points.array.dtype.names) - {"red", "green", "blue"}:
        assert before.points.array[name].tobytes() == after.points.array[name].tobytes(), name
    assert np.array_equal(before.xyz, after.xyz)
    assert records(after) == records(before)
    assert not after.vlrs.get_by_id("copc")


def test_waveforms_inside_a_file_survive(data, tmp_path):
    def waveforms(path):
        return path.read_bytes()[laspy.read(path).header.start_of_waveform_data_packet_record :]

    cloud = pointcolor.read(REAL / "laspy_simple1_3.las")
    pointcolor.write(tmp_path / "out.las", cloud.with_rgb(np.ones((len(cloud), 3))))
    assert waveforms(tmp_path / "out.las") == waveforms(REAL / "laspy_simple1_3.las") != b""


def test_a_new_cloud_keeps_its_positions_attributes_and_crs(tmp_path):
    xyz, rgb = town()
    attributes = {"intensity": np.arange(len(xyz), dtype=np.uint16), "score": np.linspace(0, 1, len(xyz))}
    pointcolor.write(tmp_path / "new.LAZ", Cloud(xyz, rgb, attributes, "EPSG:26915"))
    cloud = pointcolor.read(tmp_path / "new.LAZ")
    assert laspy.read(tmp_path / "new.LAZ").header.are_points_compressed
    np.testing.assert_allclose(cloud.xyz, xyz, atol=1e-7, rtol=0)
    np.testing.assert_allclose(cloud.rgb * 255, rgb, atol=1e-4)
    assert cloud.crs.to_epsg() == 26915
    assert all(np.array_equal(cloud.attributes[name], values) for name, values in attributes.items())


def test_changed_positions_are_written(tmp_path):
    cloud = pointcolor.read(write_las(tmp_path / "in.las", *town()))
    pointcolor.write(tmp_path / "out.las", replace(cloud, xyz=cloud.xyz * 3))
    np.testing.assert_allclose(pointcolor.read(tmp_path / "out.las").xyz, cloud.xyz * 3, atol=1e-6, rtol=0)


def test_a_field_that_does_not_fit_its_las_namesake_is_kept_beside_it(tmp_path):
    pointcolor.write(tmp_path / "out.las", Cloud([[0, 0, 0]], None, {"intensity": np.array([0.5])}))
    assert pointcolor.read(tmp_path / "out.las").attributes["intensity_"].tolist() == [0.5]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("kept", [0.001, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = write_las(tmp_path / f"in{suffix}", *town())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        pointcolor.read(path)


@pytest.mark.parametrize(("crs", "height_unit"), [("EPSG:2278", 0.3048006), ("EPSG:2278+5703", 1), ("EPSG:4269", 1)])
def test_feet_and_degrees_become_meters(crs, height_unit):
    xyz, _ = town()
    moved = pyproj.Transformer.from_crs(26915, pyproj.CRS(crs).to_2d(), always_xy=True).transform(*xyz[:, :2].T)
    meters = in_meters(np.column_stack([*moved, xyz[:, 2] / height_unit]), crs)
    distances = [np.linalg.norm(points - points[0], axis=1) for points in (meters, xyz)]
    np.testing.assert_allclose(*distances, atol=0.03)


@pytest.mark.parametrize(
    ("place", "cause"), [(0, "not LAS"), (24, "version is 127"), (103, "damaged"), (246, "damaged")]
)
def test_a_damaged_header_is_refused(tmp_path, place, cause):
    content = bytearray(write_las(tmp_path / "in.las", *town()).read_bytes())
    content[place] = 127
    (tmp_path / "in.las").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        pointcolor.read(tmp_path / "in.las")


def test_plain_laz_is_not_written_under_a_copc_name(tmp_path):
    with pytest.raises(InputError, match="COPC cannot be written"):
        pointcolor.write(tmp_path / "a.copc.laz", Cloud(town()[0]))
