"""What `everything.py` times. Files lie in the working folder, and are made only for the rows that are run."""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import plyfile
import pypcd4
import trimesh
from guides import by_voxel, inverse_distance, nearest
from harness import COMMAND, guided, patches, preset_module, task
from PIL import Image
from scipy.spatial.transform import Rotation

import pointcolor
from common.batch import Batch, collate
from common.ops.backends import use_backend
from pointcolor import Cloud
from pointcolor.samples import village
from pointcolor.upsampler import METHODS

Work = Callable[[], object] | tuple  # a call, or a command, whose words may be calls that give them
Race = tuple[str, str, Callable[[], tuple[Work, Work]]]  # its name, the rival's, and what prepares the rival and ours
_CHANNELS = "red", "green", "blue"
_TORCH = "import torch, numba"
_FRAMES = 20
_FRESH = itertools.count()


def python(program: str, *arguments: object) -> tuple:
    return sys.executable, "-c", program, *arguments


class Inputs:
    """A knotted tube and a village, of about so many points."""

    def __init__(self, points: int, seed: int) -> None:
        self.points, self.seed, self.random = points, seed, np.random.default_rng(seed)

    def _tube(self, along: np.ndarray, around: np.ndarray) -> np.ndarray:
        radius, turn = 3 + np.cos(3 * along) + 0.5 * np.cos(around), 2 * along
        xyz = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), np.sin(3 * along) + 0.5 * np.sin(around)])
        return Rotation.random(rng=self.seed).apply(xyz) + 5

    @cached_property
    def cloud(self) -> Cloud:
        xyz = np.floor(
            self._tube(*self.random.uniform(0, 2 * np.pi, (2, 4 * self.points))) * (self.points / 155) ** 0.5
        )
        xyz = xyz[by_voxel(xyz)[0]]
        waves = np.sin(xyz @ self.random.normal(0, 0.1, (3, 2)))
        return Cloud(xyz, np.uint8(127 + 40 * waves @ [[1, 1, 1], [2, 1, 0]]))

    @cached_property
    def scan(self) -> Cloud:
        """The tube in meters, as a scanner would give it."""
        return Cloud(
            np.float32(self.cloud.xyz + self.random.random((len(self.cloud), 3))) / np.float32(500), self.cloud.rgb
        )

    @cached_property
    def guide(self) -> Cloud:
        return Cloud(*task(self.cloud.xyz, self.cloud.rgb, 4)[:2])

    @cached_property
    def ground(self) -> Cloud:
        return village((self.points / 6) ** 0.5, 6, self.seed)

    @cached_property
    def painted(self) -> Cloud:
        return self.ground.with_rgb(np.uint8(self.ground.attributes["classification"][:, None] * [30, 20, 10]))

    def photo(self) -> Path:
        """Write a picture of half-meter pixels that covers the village, and its world file."""
        (west, south, _), (east, north, _) = self.ground.xyz.min(0) - 1, self.ground.xyz.max(0) + 1
        path, shape = Path(f"photo{self.points}.tif"), (int(2 * (north - south)), int(2 * (east - west)), 3)
        Image.fromarray(self.random.integers(1, 255, shape, np.uint8)).save(path)
        np.savetxt(path.with_suffix(".tfw"), [0.5, 0, 0, -0.5, west, north])
        return path

    def file(self, name: str, suffix: str = ".ply", text: bool = False) -> Path:
        path = Path(f"{name}{self.points}{'t' * text}{suffix}")
        if not path.exists():
            pointcolor.write(path, getattr(self, name), text=text)
        return path

    def mesh(self, suffix: str) -> Path:
        """Write the tube with a texture, and a face for each ten points."""
        side, path = int((self.points / 20) ** 0.5), Path(f"mesh{self.points}{suffix}/train/mesh{suffix}")
        uv, rows = (
            np.indices((side, side)).reshape(2, -1).T / (side - 1),
            np.arange(side**2).reshape(side, side)[:-1, :-1],
        )
        faces = (rows.reshape(-1, 1, 1) + np.array([[0, 1, side], [1, side + 1, side]])).reshape(-1, 3)
        picture = Image.fromarray(self.random.integers(0, 255, (64, 64, 3), np.uint8)).resize((1024, 1024))
        visual = trimesh.visual.TextureVisuals(uv, image=picture)
        path.parent.mkdir(parents=True, exist_ok=True)
        trimesh.Trimesh(self._tube(*2 * np.pi * uv.T), faces, visual=visual, process=False).export(path)
        return path


def _arrays(fields: Any, top: float = 255) -> tuple[np.ndarray, np.ndarray]:
    xyz = np.column_stack([np.asarray(fields[axis], np.float64) for axis in "xyz"])
    return xyz, np.column_stack([fields[name] for name in _CHANNELS]) / np.float32(top)


def _by_pypcd4(path: Path) -> tuple[np.ndarray, np.ndarray]:
    data = pypcd4.PointCloud.from_path(path)
    return data.numpy(("x", "y", "z")).astype(np.float64), data.decode_rgb(data.pc_data["rgb"]) / np.float32(255)


def _to_ply(cloud: Cloud, path: str) -> None:
    columns = [*np.float32(cloud.xyz).T, *np.rint(cloud.rgb * 255).astype(np.uint8).T]
    records = np.rec.fromarrays(columns, names=[*"xyz", *_CHANNELS])
    plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(path)


def _to_las(cloud: Cloud, path: str) -> None:
    las = laspy.create(point_format=7, file_version="1.4")
    las.header.scales = np.full(3, 1e-7)
    las.x, las.y, las.z = cloud.xyz.T
    las.red, las.green, las.blue = np.rint(cloud.rgb * 65535).astype(np.uint16).T
    las.write(path)


def _to_pcd(cloud: Cloud, path: str) -> None:
    packed = pypcd4.PointCloud.encode_rgb(np.rint(cloud.rgb * 255).astype(np.uint8))
    pypcd4.PointCloud.from_xyzrgb_points(np.column_stack([cloud.xyz, packed])).save(path, pypcd4.Encoding.BINARY)


def _to_text(cloud: Cloud, path: str) -> None:
    np.savetxt(path, np.column_stack([cloud.xyz, np.rint(cloud.rgb * 255)]), "%.9g %.9g %.9g %d %d %d")


def _by_trimesh(path: Path) -> object:
    mesh = trimesh.load_mesh(path)
    mesh.visual.material = mesh.visual.material.to_simple() if path.suffix == ".glb" else mesh.visual.material
    xyz, _, rgb = trimesh.sample.sample_surface(mesh, 1_000_000, sample_color=True)
    return rgb[by_voxel(xyz // (np.ptp(xyz, axis=0).max() / 1000))[0]]


def formats(inputs: Inputs) -> Iterator[Race]:
    def loadtxt(skipped: int, delimiter: str | None = None) -> tuple:
        return "`loadtxt`", partial(np.loadtxt, skiprows=skipped, delimiter=delimiter), "`savetxt`", _to_text

    las = "laspy", lambda path: _arrays(laspy.read(path), 65535), "laspy", _to_las
    rivals = {
        "PLY": ("plyfile", lambda path: _arrays(plyfile.PlyData.read(path)["vertex"]), "plyfile", _to_ply),
        "ASCII PLY": loadtxt(10),
        "LAS": las,
        "LAZ": las,
        "PCD": ("pypcd4", _by_pypcd4, "pypcd4", _to_pcd),
        "ASCII PCD": loadtxt(11),
        "XYZ": loadtxt(0),
        "PTS": loadtxt(1),
        "CSV": loadtxt(1, ","),
        "NPZ": (
            "NumPy",
            lambda path: dict(np.load(path)),
            "NumPy",
            lambda c, path: np.savez(path, xyz=c.xyz, rgb=c.rgb),
        ),
    }

    def reading(suffix: str, text: bool, read: Callable[[Path], object]) -> tuple[Work, Work]:
        path = inputs.mesh(suffix) if read is _by_trimesh else inputs.file("scan", suffix, text)
        return partial(read, path), partial(pointcolor.read, path)

    def writing(suffix: str, text: bool, write: Callable[[Cloud, str], None]) -> tuple[Work, Work]:
        return partial(write, inputs.scan, f"a{suffix}"), partial(
            pointcolor.write, f"b{suffix}", inputs.scan, text=text
        )

    for name, (reader, read, writer, write) in rivals.items():
        kind = f".{name[-3:].lower()}", "ASCII" in name
        yield f"read {name}", reader, partial(reading, *kind, read)
        yield f"write {name}", writer, partial(writing, *kind, write)
    for name in ("OBJ", "GLB"):
        yield f"read {name}", "trimesh", partial(reading, f".{name.lower()}", False, _by_trimesh)


def methods(inputs: Inputs) -> Iterator[Race]:
    def upsampling(method: str, weights: str | None = None) -> tuple[Work, Work]:
        arrays = inputs.guide.xyz, inputs.guide.rgb, inputs.cloud.xyz
        return partial(nearest, *arrays), partial(pointcolor.Upsampler(method, weights), *arrays)

    def from_samples() -> tuple[Work, Work]:
        some = inputs.random.choice(len(inputs.scan), len(inputs.scan) // 16, replace=False)
        arrays = inputs.scan.xyz[some], inputs.scan.rgb[some], inputs.scan.xyz
        return partial(inverse_distance, *arrays), partial(pointcolor.Upsampler(), *arrays)

    def colorizing() -> tuple[Work, Work]:
        path = inputs.file("ground", ".laz")
        return lambda: laspy.read(path).write("a.laz"), partial(pointcolor.Colorizer(), inputs.ground)

    for method in METHODS:
        yield f"`Upsampler`, `{method}`", "pykdtree, nearest", partial(upsampling, method)
    yield "`Upsampler`, `best`", "pykdtree, nearest", partial(upsampling, "cunet", "best")
    yield "`Upsampler`, a subset", "pykdtree, inverse distance", from_samples
    yield "`Colorizer`", "laspy, copying it", colorizing


def commands(inputs: Inputs) -> Iterator[Race]:
    def upsample(*options: str) -> tuple:
        return COMMAND, "upsample", inputs.file("guide"), inputs.file("cloud"), "-o", "a.ply", *options

    def colorize(*options: object) -> tuple:
        return COMMAND, "colorize", inputs.file("ground", ".laz"), "-o", "a.laz", *options

    def evaluate(name: str) -> tuple[Work, Work]:
        files = inputs.file(name), inputs.file("cloud")
        program = (
            "import sys, plyfile, numpy as np, scipy.spatial as s, skimage.color as c\n"
            "files = (plyfile.PlyData.read(path)['vertex'].data for path in sys.argv[1:])\n"
            "a, b = (np.column_stack([rows[name] for name in rows.dtype.names]) for rows in files)\n"
            "for a, b in [(a, b)] if len(a) == len(b) else [(a, b), (b, a)]:\n"
            "    a = a if len(a) == len(b) else a[s.KDTree(a[:, :3]).query(b[:, :3], workers=-1)[1]]\n"
            "    c.deltaE_ciede2000(c.rgb2lab(a[:, 3:] / 255), c.rgb2lab(b[:, 3:] / 255))"
        )
        return python(program, *files), (COMMAND, "evaluate", *files)

    def copy(imports: str = _TORCH) -> tuple:
        return python(f"{imports}, laspy, sys; laspy.read(sys.argv[1]).write('b.laz')", inputs.file("ground", ".laz"))

    def frames() -> tuple[Work, Work]:
        folders = [Path(f"{name}s{inputs.points}") for name in ("guide", "cloud")]
        for folder, name in zip(folders, ("guide", "cloud"), strict=True):
            folder.mkdir()
            for frame in range(_FRAMES):
                (folder / f"{frame}.ply").hardlink_to(inputs.file(name))
        copying = f"for _ in range({_FRAMES}): plyfile.PlyData.read(sys.argv[1]).write('b.ply')"
        return python(f"{_TORCH}, plyfile, sys\n{copying}", inputs.file("cloud")), (
            COMMAND,
            "upsample",
            *folders,
            "-o",
            "a",
        )

    def tiles() -> tuple[Work, Work]:
        folder, ground = Path(f"tiles{inputs.points}"), inputs.ground
        for side, rows in enumerate(np.array_split(ground.xyz[:, 0].argsort(), 2)):
            fields = {name: values[rows] for name, values in ground.attributes.items()}
            pointcolor.write(folder / f"{side}.laz", Cloud(ground.xyz[rows], None, fields, ground.crs))
        return copy(), (COMMAND, "colorize", folder, lambda: f"--output=tiles{next(_FRESH)}out")

    def prepare() -> tuple[Work, Work]:
        root = inputs.mesh(".glb").parents[1]
        floor = python(f"{_TORCH}, lightning, trimesh")
        return floor, (COMMAND, "prepare", "--data.root", root, lambda: f"--data.cache=cache{next(_FRESH)}")

    floor, loaded = python(_TORCH), "importing PyTorch and Numba"
    yield (
        "`downsample`",
        loaded,
        lambda: (floor, (COMMAND, "downsample", inputs.file("cloud"), "--ratio=4", "-o", "a.ply")),
    )
    yield "`upsample`", loaded, lambda: (floor, upsample())
    yield "`upsample --preview`", "the same with no preview", lambda: (upsample(), upsample("--preview=a.png"))
    yield f"`upsample`, {_FRAMES} frames", f"{loaded}; plyfile copying", frames
    yield "`colorize`", f"{loaded}; laspy copying", lambda: (copy(), colorize())
    yield "`colorize --preview`", "the same with no preview", lambda: (colorize(), colorize("--preview=a.png"))
    yield "`colorize`, two tiles", f"{loaded}; laspy copying", tiles
    yield "`colorize --photo`", "laspy copying", lambda: (copy("import sys"), colorize("--photo", inputs.photo()))
    yield (
        "`colorize --like`",
        "the same with no example",
        lambda: (colorize(), colorize("--like", inputs.file("painted"))),
    )
    yield "`evaluate`", "scikit-image, CIEDE2000 alone", partial(evaluate, "cloud")
    yield "`evaluate`, other points", "the same, and SciPy's nearest", partial(evaluate, "guide")
    yield "`prepare`, one mesh", f"{loaded}, Lightning, trimesh", prepare


def training(inputs: Inputs) -> Iterator[Race]:
    def step(module: Any, backend: str, batch: Batch) -> None:
        module.backend, batch = backend, collate([batch])
        with use_backend(backend):
            colors = module(batch)
            loss = (colors - batch.rgb).abs().mean()
            if getattr(module, "critics", None):
                views = module.views(batch.rgb, batch), module.views(colors, batch)
                loss = sum((module.critic_terms(*views, batch) | module.generator_terms(*views, batch)).values())
        loss.backward()

    def steps(preset: str, batch: Callable[[], Batch]) -> tuple[Work, Work]:
        module, made = preset_module(preset), batch()
        return partial(step, module, "reference", made), partial(step, module, "auto", made)

    crop = partial(guided, inputs.cloud.xyz, inputs.cloud.rgb, 2)
    batches = dict.fromkeys(("default", "paper/cunet_5x"), crop) | {"colorize": partial(patches, 4, 40_000)}
    batches |= {"point2color_narrow": partial(patches, 4, 4096), "paper/point2color": partial(patches, 1, 4096)}
    for preset, batch in batches.items():
        yield f"step of `{preset}`", "plain PyTorch", partial(steps, preset, batch)


def reporting(inputs: Inputs) -> Iterator[Race]:
    study = COMMAND, "compare", "--config=studies/tiny", "--budget=1"
    plots = python(f"{_TORCH}, lightning, matplotlib.pyplot")
    yield "report of a finished study", "importing PyTorch, Lightning, Matplotlib", lambda: (plots, study)
