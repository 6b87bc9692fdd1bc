"""Colored meshes (OBJ, GLB, glTF): as their vertices, or sampled into clouds."""

import io
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from trimesh.resolvers import FilePathResolver

from common.cloud import Cloud
from common.errors import InputError, one_line
from common.io.fields import decode_colors
from common.io.formats import parsing
from common.io.ply import with_faces
from common.ops.sample_faces import sample_faces
from common.ops.take_rows import take_rows
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import voxelize
from common.spacing import low_corner
from common.tasks import first_points

PAPER_RESOLUTION = 1000
PAPER_POINTS = 1_000_000


@dataclass(frozen=True)
class Part:
    """The F triangles of one material."""

    corners: np.ndarray  # (F, 3, 3) float64
    paint: np.ndarray | None  # (F, 3, 2) texture coordinates, or without a texture (F, 3, 3) colors in [0, 1]
    texture: torch.Tensor | None = None  # (H, W, 3) uint8
    tint: np.ndarray | None = None  # (3,): multiplies the texture

    @cached_property
    def areas(self) -> np.ndarray:
        return trimesh.triangles.area(self.corners)


class _Resolver(FilePathResolver):
    """Reads Windows paths, and remembers the files that it gave out or missed, which trimesh only logs."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.missing: list[str] = []

    def get(self, name: str) -> bytes:
        try:
            return super().get(name.replace("\\", "/"))
        except OSError, ValueError:
            self.missing.append(name)
            raise


def read_parts(path: Path) -> list[Part]:
    """Read a mesh's triangles, in the scene's frame. A file of points alone has none."""
    resolver = _Resolver(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            meshes = trimesh.load_scene(str(path), resolver=resolver, process=False).dump()
            parts = [_part(mesh) for mesh in meshes if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
    except Exception as error:  # trimesh's parsers raise whatever a damaged file trips first
        if not resolver.missing:
            raise InputError(f"{path}: the mesh is damaged or cut short ({one_line(error)}); export it again") from None
    if resolver.missing:
        raise InputError(f"{path}: it refers to {resolver.missing[0]!r}, which is missing; put that file beside it")
    if parts and not 0 < sum(part.areas.sum() for part in parts) < np.inf:
        raise InputError(f"{path}: the mesh has no surface to sample; export it with faces, or as a PLY cloud")
    return parts


def _part(mesh: Any) -> Part:
    corners, visual = np.asarray(mesh.triangles), mesh.visual
    if visual.kind == "vertex":
        return Part(corners, visual.vertex_colors[mesh.faces, :3] / 255)
    if visual.kind == "face":
        return Part(corners, np.repeat(visual.face_colors[:, None, :3] / 255, 3, axis=1))
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if material is None or (image is not None and image.format is None and max(image.size) <= 2):
        return Part(corners, None)  # trimesh invents a tiny gray texture for a mesh that has none
    factor = getattr(material, "baseColorFactor", None)
    tint = np.ones(3) if factor is None else (factor[:3] / 255) ** (1 / 2.2)  # glTF's factor is linear light
    if image is None or visual.uv is None:
        plain = tint if factor is not None else material.main_color[:3] / 255
        return Part(corners, np.broadcast_to(plain, corners.shape))
    texture = torch.from_numpy(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))
    return Part(corners, visual.uv[mesh.faces], texture, None if factor is None else tint.astype(np.float32))


def texel_size(parts: list[Part]) -> float | None:
    """Return the length of surface that one texture pixel covers, as a median over the area."""
    areas, texels = [], []
    for part in parts:
        if part.texture is not None and part.paint is not None:
            edges = part.paint[:, 1:] - part.paint[:, :1]
            areas.append(part.areas)
            texels.append(np.abs(np.linalg.det(edges)) / 2 * part.texture[..., 0].numel() + 1e-12)
    if not areas:
        return None
    area = np.concatenate(areas)
    return float(np.sqrt(np.quantile(area / np.concatenate(texels), 0.5, weights=area, method="inverted_cdf")))


def sample_surface(parts: list[Part], count: int, random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `count` uniformly random points, as (count, 3) float64, and their colors; gray where unpainted."""
    areas = [part.areas for part in parts]
    shares = np.concatenate(areas)
    counts = np.split(random.multinomial(count, shares / shares.sum()), np.cumsum([len(a) for a in areas])[:-1])
    xyz, rgb = [], []
    for part, per_face in zip(parts, counts, strict=True):
        paint = np.full(part.corners.shape, 0.5) if part.paint is None else part.paint
        faces = torch.tensor(part.corners), torch.tensor(paint, dtype=torch.float64)
        draws = torch.from_numpy(random.random((2, per_face.sum())))
        positions, colors = sample_faces(*faces, part.texture, torch.from_numpy(per_face), draws)
        xyz.append(positions)
        rgb.append(colors if part.tint is None else colors.mul_(torch.from_numpy(part.tint)))
    xyz_all, rgb_all = (torch.cat(values) if len(values) > 1 else values[0] for values in (xyz, rgb))
    return xyz_all, rgb_all.clamp_(0, 1)


def to_voxels(
    xyz: torch.Tensor, rgb: torch.Tensor, size: float, average: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the occupied voxels, counted from the low corner, with each one's first color or its mean."""
    coords, (members,) = voxelize([xyz], low_corner(xyz), size)
    return coords, voxel_mean(rgb, members) if average else take_rows(rgb, first_points(members))


def longest_side(parts: list[Part]) -> float:
    return float(np.ptp(np.concatenate([part.corners.reshape(-1, 3) for part in parts]), axis=0).max())


def read(path: Path, colors: bool = True, resolution: int = PAPER_RESOLUTION, points: int = PAPER_POINTS) -> Cloud:
    """Sample a mesh as the CU-Net paper does: random points, then the first in each voxel of a cube."""
    if not (parts := read_parts(path)):
        with parsing(path):
            return read_vertices(path, colors)
    xyz, rgb = sample_surface(parts, points, np.random.default_rng(0))
    coords, rgb = to_voxels(xyz, rgb, longest_side(parts) / resolution * (1 + 1e-9))
    return Cloud(coords.numpy(), rgb.numpy() if colors and painted(parts) else None)


def painted(parts: list[Part]) -> bool:
    return any(part.paint is not None for part in parts)


def read_vertices(path: Path, colors: bool = True) -> Cloud:
    """Read the vertices in the file's order and the scene's frame, with their own colors and the faces."""
    content = path.read_bytes()
    textured = re.search(rb'(?m)^usemtl|"materials"', content)
    if path.suffix.lower() == ".obj":
        xyz, channels, faces = _obj_vertices(content)
    else:
        with warnings.catch_warnings(action="ignore"):
            scene: Any = trimesh.load_scene(str(path), resolver=_Resolver(path), process=False, skip_materials=True)
            shapes = scene.dump()
        starts = np.cumsum([0, *(len(shape.vertices) for shape in shapes)])
        xyz = np.concatenate([np.empty((0, 3)), *(shape.vertices for shape in shapes)])
        own = [shape.visual.vertex_colors for shape in shapes if getattr(shape.visual, "kind", None) == "vertex"]
        channels = np.concatenate(own)[:, :3] if own and len(own) == len(shapes) else np.empty((len(xyz), 0))
        listed = (shape.faces + start for shape, start in zip(shapes, starts, strict=False) if hasattr(shape, "faces"))
        faces = np.concatenate([np.empty((0, 3), int), *listed])
    rgb = decode_colors(list(channels.T), xyz) if colors and channels.shape[1] == 3 and len(xyz) else None
    cloud = with_faces(Cloud(xyz, rgb), faces)
    cloud.source.lost = ("the materials and texture coordinates",) * bool(textured)
    return cloud


def _obj_vertices(content: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """trimesh would split vertices at seams and between materials, so it is shown only the faces' corners."""
    content = b"\n".join(
        re.findall(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*([vf][ \t][^\r\n#]*)", re.sub(rb"\\\r?\n|/\S*", b" ", content))
    )
    if not (rows := re.findall(rb"(?m)^v(.*)", content)):
        return np.empty((0, 3)), np.empty((0, 0)), np.empty((0, 3), int)
    values = np.loadtxt(rows, ndmin=2)
    shape: Any = trimesh.load(io.BytesIO(content), "obj", process=False, maintain_order=True)
    return values[:, :3], values[:, 3:6], getattr(shape, "faces", np.empty((0, 3), int))
