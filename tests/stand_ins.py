"""Small generated data in the real layouts of the gated data sets."""

import numpy as np
import trimesh
from PIL import Image
from shapes import ball
from surveys import town, town_photo, write_las

TRAIN, VAL, TEST, PUBLISHABLE = (341, 368), 823, 529, 122  # subjects, by the authors' own lists
EXPRESSIONS = "1_neutral", "20_brow_lower"


def head(folder, expression, seed=0):
    """Write a textured mesh as FaceScape does, in millimeters."""
    folder.mkdir(parents=True, exist_ok=True)
    sphere = trimesh.creation.icosphere(2)
    lines = [f"mtllib ./{expression}.obj.mtl", "usemtl material_0"]
    lines += ["v {:.4f} {:.4f} {:.4f}".format(*corner) for corner in sphere.vertices * [80, 110, 90]]
    lines += ["vt {:.4f} {:.4f}".format(*place) for place in sphere.vertices[:, :2] / 2 + 0.5]
    lines += ["f {0}/{0} {1}/{1} {2}/{2}".format(*face) for face in sphere.faces + 1]
    (folder / f"{expression}.obj").write_text("\n".join(lines))
    (folder / f"{expression}.obj.mtl").write_text(f"newmtl material_0\nKd 0.75 0.75 0.75\nmap_Kd {expression}.jpg\n")
    blotches = np.random.default_rng(seed).integers(40, 220, (8, 8, 3), np.uint8)
    Image.fromarray(blotches).resize((128, 128)).save(folder / f"{expression}.jpg")


def facescape(root, layout=""):
    for subject in (*TRAIN, VAL, TEST, PUBLISHABLE):
        first = (subject - 1) // 100 * 100
        within = layout.format(first=first + 1, last=first + 100)
        for index, expression in enumerate(EXPRESSIONS):
            head(root / within / str(subject) / "models_reg", expression, subject + index)
    return root


def _frame(path, radius, seed, text):
    xyz, rgb = ball(radius, seed, 2 / radius)
    names = ["x", "y", "z", "red", "green", "blue"] + ([] if text else ["red_1", "green_1", "blue_1"])
    types = [(name, "<f4" if name in "xyz" else "u1") for name in names]
    rows = np.rec.fromarrays([*xyz.T, *np.rint(np.tile(rgb, 2) * 255).T][: len(names)], types)
    header = ["ply", f"format {'ascii' if text else 'binary_little_endian'} 1.0", "comment frame_to_world_scale 0.18"]
    header += [f"element vertex {len(rows)}", *(f"property {'float' if n in 'xyz' else 'uchar'} {n}" for n in names)]
    body = (
        "".join("{:g} {:g} {:g} {} {} {}\n".format(*row) for row in rows.tolist()).encode() if text else rows.tobytes()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*header, "end_header", ""]).encode() + body)


def vslf(root):
    for seed, name in enumerate(["boxer", "longdress", "loot", "redandblack", "soldier", "Thaidancer"]):
        _frame(root / f"{name}_viewdep_vox12.ply", 40, seed, text=False)
    return root


def vfb(root):
    for seed, name in enumerate(["longdress", "loot", "redandblack", "soldier"]):
        for frame in range(3):
            _frame(root / f"8iVFBv2/{name}/Ply/{name}_vox10_{1000 + frame:04}.ply", 10 + frame, seed, text=True)
    return root


def grss(root):
    """GRSS 2018's layout, with a corner of each tile. Each overhangs its western neighbor by 10 m."""
    for column, row in np.ndindex(7, 2):
        west, south = 271460 + 596 * column, 3289689 + 601 * row
        xyz, _ = town(corner=np.array([west - 10, south, 0]))
        for channel, step in (("C1", 3), ("C123", 1)):
            write_las(root / f"2018/Lidar Point Cloud Tiles/{channel}/{west}_{south}.las", xyz[::step])
        town_photo(root / f"2018/Final RGB HR Imagery/UH_NAD83_{west}_{south}.tif", west - 10, south, 41)
    return root
