import csv
import dataclasses

import numpy as np
import pytest
import trimesh
from PIL import Image
from plyfile import PlyData, PlyElement

import pointcolor
from common.io.atomic import atomic_output
from common.io.formats import sources
from pointcolor import Cloud, InputError

HEADER = "ply\nformat ascii 1.0\nelement vertex 2\n" + "".join(f"property float {axis}\n" for axis in "xyz")
COLORS = "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
TEXT = f"{HEADER}{COLORS}end_header\n271460.301 3289689.702 1e-3 255 0 7\n1 2 3 4 5 6\n"


def saved(folder, content, name="cloud.ply"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def test_many_rows_of_text_come_back(tmp_path):
    random = np.random.default_rng(0)
    cloud = Cloud(random.random((70_000, 3)), random.integers(0, 256, (70_000, 3), np.uint8))
    pointcolor.write(tmp_path / "a.ply", cloud, text=True)
    again = pointcolor.read(tmp_path / "a.ply")
    np.testing.assert_equal((again.xyz, again.rgb), (cloud.xyz, cloud.rgb))
    assert b"format ascii" in (tmp_path / "a.ply").read_bytes()[:30]


def test_real_files_keep_all_but_their_color(data, tmp_path):
    with (data / "formats/expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"].endswith(".ply") and "3DGS" not in row["features"]]
    assert len(rows) > 10
    for row in rows:
        path = data / "formats" / row["path"]
        cloud = pointcolor.read(path)
        for text in (False, True):
            pointcolor.write(tmp_path / "out.ply", cloud.with_rgb(np.full((len(cloud), 3), 9, np.uint8)), text=text)
            before, after = PlyData.read(path), PlyData.read(tmp_path / "out.ply", mmap=False)
            assert after.text == (before.text or text)
            for element in before:
                for name in set(element.data.dtype.names) - {"red", "green", "blue"}:
                    np.testing.assert_equal(list(after[element.name][name]), list(element[name]))
            assert (after["vertex"]["green"] == 9).all()


def test_recoloring_text_changes_only_the_colors(tmp_path):
    content = TEXT.replace("element", "comment Gr\xfc\xdfe\nelement").encode("latin-1")
    cloud = pointcolor.read(saved(tmp_path, content))
    assert cloud.xyz[0].tolist() == [271460.301, 3289689.702, 0.001]
    pointcolor.write(tmp_path / "out.ply", cloud.with_rgb(np.uint8([[1, 2, 3], [4, 5, 6]])))
    assert (tmp_path / "out.ply").read_bytes() == content.replace(b"255 0 7", b"1 2 3")


@pytest.mark.parametrize("text", [False, True])
def test_lists_on_the_vertices_survive(tmp_path, text):
    vertices = np.zeros(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("views", "O")])
    vertices["views"] = np.int32([1, 2]), np.int32([3])
    PlyData([PlyElement.describe(vertices, "vertex")], text).write(tmp_path / "in.ply")
    pointcolor.write(tmp_path / "out.ply", pointcolor.read(tmp_path / "in.ply").with_rgb(np.ones((2, 3))))
    after = PlyData.read(tmp_path / "out.ply")["vertex"]
    assert [list(views) for views in after["views"]] == [[1, 2], [3]]
    assert after["blue"].tolist() == [255, 255]


def test_edits_to_a_cloud_that_was_read_are_written(tmp_path):
    cloud = pointcolor.read(saved(tmp_path, TEXT))
    cloud.xyz[1] += 0.1
    cloud.attributes["weight"] = np.float32([0.5, 2])
    for edited in (cloud, dataclasses.replace(cloud, xyz=cloud.xyz[:1], rgb=None, attributes={})):
        pointcolor.write(tmp_path / "out.ply", edited)
        again = pointcolor.read(tmp_path / "out.ply")
        np.testing.assert_equal((again.xyz, again.rgb, again.attributes), (edited.xyz, edited.rgb, edited.attributes))


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n"),
        TEXT.rstrip(),
        "\ufeff" + TEXT,
        TEXT.replace("1 2 3 4", " 1\t2  3 4.0"),
        TEXT.replace("uchar ", "uchar diffuse_"),
        TEXT.replace(" red", " R").replace(" green", " G").replace(" blue", " B").replace(" x", " X"),
        TEXT.replace("uchar", "float"),
        TEXT.replace("uchar", "ushort"),
        TEXT.replace("uchar", "ushort").replace("255 0 7", "65535 0 1799").replace("4 5 6", "1028 1285 1542"),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, content):
    clean, cloud = pointcolor.read(saved(tmp_path, TEXT)), pointcolor.read(saved(tmp_path, content))
    np.testing.assert_equal(cloud.xyz, clean.xyz)
    np.testing.assert_allclose(cloud.rgb, clean.rgb, atol=1e-7)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("x,y,z\n1,2,3\n", "does not begin as a PLY"),
        (TEXT[:60], "cut short"),
        (TEXT[:-5], "cut short"),
        (TEXT[:-12], "cut short"),
        (TEXT + "7 8 9 1 1 1\n", "has 3 rows"),
        (TEXT.replace("vertex 2", "vertex 99999999999999"), "promises 99,999"),
        (TEXT.replace("vertex 2", "vertex 9999999999").replace("ascii", "binary_big_endian"), "promises 9,999"),
        (HEADER.replace("vertex 2", "vertex 0") + "end_header\n", "no points"),
        (TEXT.replace("float z", "float w"), "no x, y and z"),
        (TEXT.replace("255", "256"), "do not fit"),
        (TEXT.replace("460.301", "460,301"), "271460,301"),
        (TEXT.replace("float y", "quad y"), "quad"),
        (TEXT.replace("uchar", "float").replace("255", "-30"), "run from -30"),
        (TEXT.replace("uchar", "float").replace("255", "300"), "to 300"),
    ],
)
def test_bad_files_are_refused_by_name_and_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"cloud\.ply: .*{cause}"):
        pointcolor.read(saved(tmp_path, content))


def test_a_failed_write_leaves_the_earlier_output_and_nothing_else(tmp_path):
    path = saved(tmp_path, "earlier")
    with pytest.raises(InputError, match="No space"), atomic_output(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(other.name, other.read_text()) for other in tmp_path.iterdir()] == [("cloud.ply", "earlier")]


@pytest.fixture
def square(tmp_path):
    """An OBJ square in the xy plane: red in its texture's top left quarter, blue elsewhere."""
    texture = Image.new("RGB", (64, 64), "blue")
    texture.paste("red", (0, 0, 32, 32))
    texture.save(tmp_path / "my paint.png")
    saved(tmp_path, "newmtl m\nKd 1 1 1\nmap_Kd .\\my paint.png\n", "square.mtl")
    corners = "".join(f"v {x} {y} 0\nvt {x} {y}\n" for x, y in ((0, 0), (1, 0), (1, 1), (0, 1)))
    return saved(tmp_path, f"mtllib square.mtl\nusemtl m\n{corners}f 1/1 2/2 3/3 4/4\n", "square.obj")


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_a_mesh_becomes_voxels_with_its_texture_upright(square, suffix):
    if suffix == ".glb":
        square.with_suffix(".mtl").write_text("newmtl m\nKd 1 1 1\nmap_Kd my paint.png\n")
        trimesh.load(square).export(square.with_suffix(suffix))
    cloud = pointcolor.read(square.with_suffix(suffix), resolution=20, points=20_000)
    assert sorted(map(tuple, cloud.xyz)) == [(x, y, 0) for x in range(20) for y in range(20)]
    red = (cloud.xyz[:, 0] < 10) & (cloud.xyz[:, 1] >= 10)
    assert np.array_equal(cloud.rgb.argmax(1), np.where(red, 0, 2))


def test_a_meshs_texture_counts_as_an_input(square, refused):
    assert [path.name for path in sources(square)] == ["square.obj", "square.mtl", "my paint.png"]
    outputs = "-o", square.with_suffix(".ply"), "--preview", square.with_name("my paint.png")
    assert "also an input" in refused("upsample", square, square, *outputs)


def test_a_missing_texture_is_named(square):
    (square.parent / "my paint.png").unlink()
    with pytest.raises(InputError, match=r"my paint\.png.*missing"):
        pointcolor.read(square)


@pytest.mark.parametrize("name", ["khronos_shoe/Shoe.gltf", "ycb_mug/textured.obj", "valid_black_f_1_casual.glb"])
def test_real_meshes_are_sampled_in_color(data, name):
    cloud = pointcolor.read(data / "objects/train" / name, resolution=100, points=100_000)
    assert cloud.xyz.max() in (98, 99)
    assert cloud.rgb.std(0).min() > 0.02
