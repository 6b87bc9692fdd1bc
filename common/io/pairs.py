"""Read two files that show one thing, and pair the files of two folders."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from common.cloud import Cloud
from common.errors import InputError
from common.io import formats


def read_pair(one: Path, other: Path, colors: bool) -> tuple[Cloud, Cloud]:
    """Read a colored file, and another: with `colors` its colored points, and else all its points to be colored.

    A mesh keeps its own frame, unless it is sampled into voxels because the other file was made from those.
    """
    paths, wanted = (one, other), (True, colors)
    clouds = {at: _read(path, wanted[at]) for at, path in enumerate(paths) if not formats.is_mesh(path)}
    beside = next(iter(clouds.values()), None)
    first, second = (clouds.get(at) or _read_mesh(path, wanted[at], beside) for at, path in enumerate(paths))
    return first, second


def _read(path: Path, colors: bool) -> Cloud:
    return formats.read_colored(path) if colors else formats.read(path, colors=False)


def _read_mesh(path: Path, colors: bool, beside: Cloud | None) -> Cloud:
    from common.io import mesh

    vertices = formats.read(path, colors=colors, vertices=True)
    if beside and len(beside := beside.finite()):
        theirs, own = (np.array([cloud.xyz.min(0), cloud.xyz.max(0)]) for cloud in (beside, vertices.finite()))
        voxels = (own - own[0]) * mesh.PAPER_RESOLUTION / (np.ptp(own, axis=0).max() or 1)
        if np.abs(voxels - theirs).sum() <= np.abs(own - theirs).sum():
            return _read(path, colors)
    if not colors or (vertices.rgb is not None and beside and len(beside) <= len(vertices)):
        return vertices
    if not mesh.painted(parts := mesh.read_parts(path)):
        return formats.read_colored(path)  # its points, if it has no faces
    xyz, rgb = mesh.sample_surface(parts, mesh.PAPER_POINTS, np.random.default_rng(0))
    return Cloud(xyz.numpy(), rgb.numpy())


def by_name(folder: Path, files: Sequence[Path]) -> dict[str, Path]:
    """Return a folder's files by their paths in it, whatever their format and letter case."""
    found: dict[str, Path] = {}
    for path in files:
        name = path.relative_to(folder).with_suffix("").as_posix().lower().removesuffix(".copc")
        if found.setdefault(name, path) != path:
            raise InputError(f"{found[name]} and {path} have the same name; keep one of them in the folder")
    return found


def frames(guides: dict[str, Path], dense: dict[str, Path]) -> list[tuple[Path, Path]]:
    """Give each dense frame the guide of its name, or else of its number, in the order of those numbers."""
    names = sorted(dense, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    if dense.keys() <= guides.keys():
        return [(guides[name], dense[name]) for name in names]
    if len(dense) == len(guides) == 1:
        return list(zip(guides.values(), dense.values(), strict=True))
    numbers, numbered = _numbers(list(dense)), {number: name for name, number in _numbers(list(guides)).items()}
    partners = {name: name if name in guides else numbered.get(numbers.get(name) or (-1,)) for name in names}
    if lone := [name for name, partner in partners.items() if partner is None]:
        more = f" (nor have {len(lone) - 1:,} more)" * (len(lone) > 1)
        raise InputError(f"{dense[lone[0]]}: it has no guide of its name or its number{more}; give every frame one")
    return [(guides[partner], dense[name]) for name, partner in partners.items() if partner]


def _numbers(names: list[str]) -> dict[str, tuple[int, ...]]:
    """Return the numbers that tell each name from the others, unlike the 10 in vox10; nothing unless they all do."""
    found = [tuple(map(int, re.findall(r"\d+", name))) for name in names]
    varying = [at for at in range(-min(map(len, found)), 0) if len({numbers[at] for numbers in found}) > 1]
    keys = [tuple(numbers[at] for at in varying or [-1]) if numbers else () for numbers in found]
    return dict(zip(names, keys, strict=True)) if len(set(keys)) == len(keys) else {}
