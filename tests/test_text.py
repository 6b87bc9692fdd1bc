"""Text clouds as people save them."""

import numpy as np
import pytest

import pointcolor
from pointcolor import Cloud, InputError

ROWS = "271460.301 3289689.702 -0.5 255 0 7\n1.5 2.25 3.0 4 5 6\n7.125 8.5 1e-3 10 200 30\n"
HEADER = "x y z red green blue\n"
SEMICOLONS = (HEADER + ROWS).replace(" ", ";")


def read(folder, content, name="cloud.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return pointcolor.read(folder / name)


def each(pattern):
    return "".join(pattern.format(*line.split()) + "\n" for line in ROWS.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        HEADER + ROWS,
        ROWS.replace(" ", ","),
        ROWS.replace(" ", ", "),
        ROWS.replace(" ", "\t"),
        ROWS.replace(" ", "   ").replace("\n", " \n  "),
        ROWS.replace(".", ","),
        ROWS.replace(" ", "\t").replace(".", ","),
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace("\n", ";\n"),
        "sep=;\n" + SEMICOLONS.upper(),
        "Scan of room 12;;;;;\n;;;;;\n" + SEMICOLONS + ";;;;;\n",
        "\ufeff" + SEMICOLONS.replace("\n", "\r\n\r\n"),
        ("H\xf6he gemessen\n" + SEMICOLONS).encode("latin-1"),
        ROWS.replace("\n", "\r").rstrip(),
        "My first scan\n\n" + ROWS,
        "# made by hand\n" + ROWS.replace("6\n", "6\n# the last one\n"),
        "//X,Y,Z,R,G,B\n3\n" + ROWS.replace(" ", ","),
        "3\n" + ROWS,
        '"X (m)","Y (m)","Z (m)","R","G","B"\n' + each('"{}","{}","{}",{},{},{}').replace(".", ","),
        "name,Blue,Green,Red,Easting,Northing,Height\n" + each('"a, b",{5},{4},{3},{0},{1},{2}'),
        each("{} {} {} -1204 {} {} {}"),
        each("{} {} {} 0.6 0 -0.8 {} {} {}"),
        each("{} {} {} {} {} {} 0.6 0 0.8"),
        ROWS.replace("255 0 7", "65535 0 1799")
        .replace("4 5 6", "1028 1285 1542")
        .replace("10 200 30", "2570 51400 7710"),
    ],
)
def test_it_reads_like_the_clean_file_and_takes_new_colors(tmp_path, content):
    clean, cloud = read(tmp_path, ROWS), read(tmp_path, content)
    assert clean.xyz[0].tolist() == [271460.301, 3289689.702, -0.5]
    np.testing.assert_equal((cloud.xyz, cloud.rgb), (clean.xyz, clean.rgb))
    pointcolor.write(tmp_path / "out.txt", cloud.with_rgb(1 - cloud.rgb))
    again = pointcolor.read(tmp_path / "out.txt")
    np.testing.assert_equal((again.xyz, again.attributes), (cloud.xyz, cloud.attributes))
    np.testing.assert_allclose(again.rgb, 1 - cloud.rgb, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS.encode("utf-16"), "UTF-16"),
        ("Dear reader,\n", "no line of three numbers"),
        (ROWS + "1 2\n", "line 4 has 2 values"),
        ("1 2 3 4\n" + ROWS, "line 2 has 6 values where line 1 has 4"),
        (ROWS.replace("2.25", "2.2S"), "'2.2S' on line 2"),
        (ROWS.replace("271460.301", "27146O.301"), "on line 1"),
        (ROWS.replace(" 200", " 2OO"), "'2OO' on line 3"),
        (SEMICOLONS.replace("2.25", "2,25"), "'2,25' on line 3"),
        (SEMICOLONS.replace(".", ",").replace("271460", "271.460"), "'271.460,301' on line 2"),
        ("x;y;z\n1,023;512;7\n", "'1,023' on line 2 may have decimals or thousands"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but the points have 6"),
        ("a,b,c\n1,2,3\n", "has no x, y and z"),
        ("1 5.5 6 7\n2 9 6.5 7\n3 1 6 7.5\n", "counts the rows"),
        (each("{} {} {} {} {} {} 90"), "begin at column 4 or 5"),
        ("".join(f"{i / 3} 2 3 {9 * i} 1 2\n" for i in range(25)), "intensity and returns"),
        (HEADER + ROWS.replace("255", "-30"), "run from -30"),
        ("4\n" + ROWS, "has 3 points, but line 1 promises 4"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"cloud\.txt: .*{cause}"):
        read(tmp_path, content)


def test_normals_are_not_taken_for_colors(tmp_path):
    cloud = read(tmp_path, each("{} {} {} 0.6 0 0.8"))
    assert (cloud.rgb, list(cloud.attributes)) == (None, ["nx", "ny", "nz"])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.csv",
            'Site 4\nid;X;Y;Z;note\n007;1,50;2;;"a;b"\n',
            'Site 4\nid;X;Y;Z;note;red;green;blue\n007;1,50;2;;"a;b";9;8;7\n',
        ),
        ("a.xyz", "1.50 2 3 0.5 0.25 1\n", "1.50 2 3 0.03529412 0.03137255 0.02745098\n"),
        ("a.xyz", "1.50 2 3\n", "1.50 2 3 9 8 7\n"),
        ("a.txt", "1.50 2 3 44\n", "# x y z column_4 red green blue\n1.50 2 3 44 9 8 7\n"),
        ("a.pts", "1\n1.50 2 3 44\n", "1\n1.50 2 3 44 9 8 7\n"),
    ],
)
def test_recoloring_keeps_the_other_characters(tmp_path, name, before, after):
    pointcolor.write(tmp_path / f"new_{name}", read(tmp_path, before, name).with_rgb(np.uint8([[9, 8, 7]])))
    assert (tmp_path / f"new_{name}").read_text() == after


def test_scans_in_one_pts_file_are_joined(tmp_path):
    assert read(tmp_path, "1\n1 2 3 4 5 6 7\n2\n" + "9 2 3 4 5 6 7\n" * 2, "a.pts").xyz[:, 0].tolist() == [1, 9, 9]


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    pointcolor.write(tmp_path / "a.csv", Cloud(np.ones((2, 3)), None, {"=A1": np.array(["=1+1", 'say "a,b"'])}))
    assert (tmp_path / "a.csv").read_text() == 'x,y,z,"\'=A1"\n1,1,1,"\'=1+1"\n1,1,1,"say ""a,b"""\n'


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_spreadsheets_error_is_no_comment(tmp_path, error, row):
    lines = ["1.5,2,3", "4.5,5,6", "7.5,8,9"]
    lines[row] = f"{error},5,6"
    (tmp_path / "a.csv").write_text("\n".join(["x,y,z", *lines]))
    with pytest.raises(InputError, match=f"line {row + 2} is not a number"):
        pointcolor.read(tmp_path / "a.csv")
