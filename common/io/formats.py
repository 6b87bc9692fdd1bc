"""Read and write a cloud in the format that its file name says."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

from common.cloud import Cloud
from common.errors import InputError, naming, one_line
from common.io.atomic import atomic_output
from common.io.request import Request, Source

# Modules load on first use: trimesh alone takes longer to import than a frame takes to color.
SURVEYS = dict.fromkeys((".las", ".laz"), "common.io.las")
TEXTS = dict.fromkeys((".xyz", ".pts", ".csv", ".txt"), "common.io.text")
CLOUDS = {".ply": "common.io.ply"} | SURVEYS | {".pcd": "common.io.pcd"} | TEXTS | {".npz": "common.io.npz"}
MESHES = dict.fromkeys((".obj", ".glb", ".gltf"), "common.io.mesh")
READABLE = CLOUDS | MESHES
_WITH_CRS = *SURVEYS, ".npz"
_SIDECARS = ".pts", ".csv", ".txt", ".npz"  # beside other clouds, these are notes, lists or landmarks
COPC = ".copc.laz"
PHOTOS = ".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".vrt"
_REFERENCES = {
    ".obj": rb"mtllib\s(.+)",
    ".mtl": rb"(?mi)^\s*map_\w+\s(.+)",
    ".gltf": rb'"uri"\s*:\s*"(?!data:)([^"]+)"',
}
_OBJ_HEAD = 1 << 16  # bytes: an OBJ names its materials before its geometry


def _module(path: Path, known: dict[str, str], verb: str) -> ModuleType:
    if path.suffix.lower() not in known:
        raise InputError(f"{path}: cannot {verb} this kind of file; use one of {', '.join(known)}")
    return import_module(known[path.suffix.lower()])


def is_mesh(path: Path) -> bool:
    return path.suffix.lower() in MESHES


def is_survey(path: Path) -> bool:
    return path.suffix.lower() in SURVEYS


def recolored_name(path: Path) -> Path:
    """Return the nearest name to an input's that can be written."""
    if path.name.lower().endswith(COPC):
        return path.with_name(path.name[: -len(COPC)] + path.suffix)
    return path.with_suffix(".ply") if is_mesh(path) else path


def files_in(folder: Path, suffixes: Container[str], links: bool = False) -> list[Path]:
    """Return the files of these kinds at any depth, but for hidden ones. With `links`, linked folders count, once.

    Files of the kinds that are often no clouds count only if there are no others.
    """
    found, seen = [], set()
    for top, folders, names in os.walk(folder, followlinks=links):
        if (real := os.path.realpath(top)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(top, name) for name in names if name[0] != "." and name[name.rfind(".") :].lower() in suffixes]
    return sorted([path for path in found if path.suffix.lower() not in _SIDECARS] or found)


def gather(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Return the files given, and those of these kinds in the folders given."""
    found = []
    for path in paths:
        if not path.is_dir():
            check_readable(path)
        if not (files := files_in(path, suffixes) if path.is_dir() else [path]):
            raise InputError(f"{path}: the folder holds no {', '.join(suffixes)} file; check the path")
        found += files
    return list(dict.fromkeys(found))


def find_weights(source: str | os.PathLike[str], shipped: Mapping[str, Path]) -> Path:
    """Return the file that a shipped name or a path stands for."""
    path = shipped.get(str(source), Path(source))
    if not path.exists():
        raise InputError(f"{path}: no such weights; give a file, or one of {', '.join(shipped)}")
    return path


def stamp(path: Path) -> tuple[int, int]:
    """Return what changes when a file does."""
    found = path.stat() if os.path.exists(path) else None  # noqa: PTH110 (Path's raises if permission is denied)
    return (found.st_size, found.st_mtime_ns) if found else (0, 0)


def check_readable(path: Path) -> None:
    """Refuse a path that is missing, a folder, empty or closed to us."""
    if not path.exists():
        raise InputError(f"{path}: no such file; check the path")
    if not path.is_file():
        raise InputError(f"{path}: it is not a plain file; name one file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: permission to read it is denied; change its permissions")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty; export or download it again")


def check_writable(path: Path) -> None:
    """Refuse a name whose format cannot be written."""
    _module(path, CLOUDS, "write")
    if path.name.lower().endswith(COPC):
        raise InputError(f"{path}: COPC cannot be written, and readers would trust the name; end it in plain .laz")


def read(path: str | os.PathLike[str], *, colors: bool = True, vertices: bool = False, **sampling: int) -> Cloud:
    """Read a cloud, or sample a mesh into voxels: `resolution` along its longest side, from `points` samples.

    With `vertices`, a mesh gives those, in its own frame. Without `colors`, the file's own are left unread, whatever
    state they are in.
    """
    path = Path(path)
    check_readable(path)
    module = _module(path, READABLE, "read")
    if is_mesh(path) and not vertices:
        cloud = module.read(path, colors, **sampling)
    elif is_survey(path):
        cloud = module.read(path, colors)
    else:
        with parsing(path):
            cloud = (module.read_vertices if is_mesh(path) else module.read)(path, colors)
    if len(cloud) == 0:
        raise pointless(path)
    if cloud.source:
        cloud.source.points = len(cloud)
    return cloud


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file trips into one line."""
    with naming(path):
        try:
            yield
        except InputError:
            raise
        except MemoryError:
            raise InputError("it does not fit in memory; split it") from None
        except Exception as error:
            reason = one_line(error).split("; use `usecols`")[0]
            raise InputError(f"it is damaged or cut short ({reason}); export it again") from None


def pointless(path: Path) -> InputError:
    return InputError(f"{path}: it holds no points; export it again")


def colorless(path: Path) -> InputError:
    return InputError(f"{path}: it has no colors; export it with red, green and blue, or with its texture")


def read_colored(path: Path, **sampling: int) -> Cloud:
    """Read the points that have a position, from a file that must have colors."""
    cloud = read(path, colors=True, vertices=False, **sampling).finite()
    if len(cloud) == 0:
        raise InputError(f"{path}: no point has a finite position; export it again")
    if cloud.rgb is None:
        raise colorless(path)
    if not cloud.rgb.any():
        raise InputError(f"{path}: it has no colors, only zeros in their fields; export it with its colors")
    return cloud


def sources(path: Path) -> list[Path]:
    """Return a file and those that it names: a mesh's materials, textures and buffers, or a photo's world file."""
    if path.suffix.lower() in PHOTOS:
        ends = ".wld", f"{path.suffix[:2]}{path.suffix[-1]}w", f"{path.suffix}w", f"{path.suffix}.aux.xml"
        return [path, *(other for end in ends if (other := path.with_suffix(end)).exists())]
    pattern = _REFERENCES.get(path.suffix.lower())
    if pattern is None:
        return [path]
    names = []
    with suppress(OSError), path.open("rb") as file:  # reading it will name the cause
        names = re.findall(pattern, file.read(_OBJ_HEAD if path.suffix.lower() == ".obj" else -1))
    named = (path.parent / os.fsdecode(name).strip().replace("\\", "/") for name in names)
    present = [other for other in named if os.path.isfile(other)]  # noqa: PTH113 (Path's raises on an overlong name)
    nested = path.suffix.lower() == ".obj"
    return [path, *(found for other in present for found in (sources(other) if nested and other != path else [other]))]


def _warn(line: str) -> None:
    warnings.warn(line, stacklevel=3)


def write(
    path: str | os.PathLike[str],
    cloud: Cloud,
    *,
    text: bool = False,
    note: str = "",
    say: Callable[[str], object] = _warn,
) -> None:
    """Write a cloud, whole or not at all. One that was read from the same format keeps all that its file held.

    A PLY or PCD file is binary, unless it was read from ASCII or `text` is true. A `note`, one line of ASCII, records
    where its colors came from, in a format that has room. `say` is told in one line what the format cannot hold.
    """
    path = Path(path)
    check_writable(path)
    module, suffix = _module(path, CLOUDS, "write"), path.suffix.lower()
    if text and suffix not in (".ply", ".pcd", *TEXTS):
        raise InputError(f"{path}: {'LAS' if is_survey(path) else 'NPZ'} has no text form; write PLY")
    source = cloud.source if isinstance(cloud.source, Source) else Source()
    request = Request(suffix, text, note, faithful=source.points == len(cloud), dropped=list(source.lost))
    if not request.faithful or type(source).__module__ != module.__name__:
        request.dropped += source.extras
    if cloud.crs and suffix not in _WITH_CRS:
        request.dropped.append("the CRS")
    with atomic_output(path) as file, naming(path):
        module.write(file, cloud, request)
    if request.dropped:
        say(f"{path} cannot hold, and so lacks: {', '.join(request.dropped)}.")
