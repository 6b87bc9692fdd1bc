"""Work out, from a pair of clouds, the grid that a guide was made on and what its colors are."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from common.batch import Batch, make_batch
from common.errors import InputError
from common.grid import Guide, Kind
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import Members, Triple, voxelize
from common.spacing import extent, is_voxelized, lattice_step, low_corner, on_lattice, probe, surface_spacing
from common.tasks import grid_origin

KINDS = {"mean": Kind.MEAN, "sample": Kind.SAMPLE, "lossy": Kind.LOSSY}
_AGREEMENT = 0.5  # of the voxels, at least, must hold points of both clouds for a grid to be the guide's own
_NEAR = 6  # voxels
_SAMPLE_VOXEL = 0.7  # in guide spacings: larger voxels merge samples, and smaller ones are mostly empty


class Reading(NamedTuple):
    """One way to lay a guide over a dense cloud."""

    guide: Guide  # in the dense cloud's frame
    origin: Triple
    size: float
    placement: str
    uncovered: float = 0.0  # the share of the dense points that lie far from the guide

    def __str__(self) -> str:
        colors = {Kind.MEAN: "voxel means", Kind.LOSSY: "lossy voxel means", Kind.SAMPLE: "point samples"}
        line = f"{len(self.guide.xyz):,} {colors[self.guide.kind]} {self.placement}, voxel size {self.size:.6g}"
        if self.uncovered >= 0.01:
            line += f"; {self.uncovered:.0%} of the dense points are far from it and take its nearest colors"
        return line


class _Trial(NamedTuple):
    reading: Reading
    coords: Tensor
    members: list[Members]  # the dense points, and the guide's
    agreement: float  # the share of the voxels that hold both


def understand(
    low: Tensor, rgb: Tensor, dense: Tensor, size: float | None = None, origin: Triple | None = None, kind: str = "auto"
) -> tuple[Reading, Batch]:
    """Lay a guide over a dense cloud. Positions are finite (N, 3) float64; a size, origin or kind given is obeyed."""

    def attempt(xyz: Tensor, origin: Triple, size: float, placement: str, guessed: Kind = Kind.MEAN) -> _Trial:
        coords, members = voxelize([dense, xyz], origin, size)
        both = int(torch.minimum(members[0].counts, members[1].counts).count_nonzero())
        reading = Reading(Guide(xyz, rgb, KINDS.get(kind, guessed)), origin, size, placement)
        return _Trial(reading, coords, members, both / len(coords))

    best = None
    for candidate in _lattices(low, dense, size, origin):
        trial = attempt(*candidate)
        best = trial if best is None or trial.agreement > best.agreement else best
        if best.agreement == 1:
            break
    if best is not None and (best.agreement == 1 or _fits(best.coords, best.members)):
        reading = best.reading
    else:
        if size is None and kind in ("mean", "lossy"):
            raise InputError("the guide lies on no grid that fits the dense cloud; give its voxel size and origin")
        if size is None:
            size = _SAMPLE_VOXEL * surface_spacing(low) if extent(low) else 2 * extent(dense) or 1.0
            x, y, z = (value - size / 2 for value in low_corner(low))
            origin = origin or (x, y, z)
        best = attempt(low, grid_origin(dense, size, origin or (0, 0, 0)), size, "off the grid", Kind.SAMPLE)
        reading = best.reading
        if best.agreement == 1 and kind != "sample" and _at_centroids(*best.members):
            reading = reading._replace(
                guide=Guide(low, rgb, KINDS.get(kind, Kind.MEAN)), placement="at their centroids"
            )
    if best.agreement < 1:
        reading = reading._replace(uncovered=_check_overlap(best.coords, best.members, low, dense))
    spacing, voxels = 1.0 if is_voxelized(dense) else None, (best.coords, best.members)
    return reading, make_batch(dense, reading.guide, reading.origin, reading.size, spacing, voxels=voxels)


def _lattices(
    low: Tensor, dense: Tensor, size: float | None, origin: Triple | None
) -> Iterator[tuple[Tensor, Triple, float, str]]:
    """Yield the likely grids of a guide on a lattice: its voxel centers, the origin, the size, and a label."""
    step = size or lattice_step(low)
    if step and on_lattice(low, step):
        first = (
            low[0].tolist() if is_voxelized(2 * probe(low)) else low_corner(low)
        )  # rounding must not depend on order
        if origin:
            yield low, grid_origin(dense, step, origin), step, "on the given grid"
        else:
            yield low, grid_origin(dense, step, _anchored(first, -step / 2, step)), step, "at voxel centers"
            corner = grid_origin(dense, step, _anchored(first, 0, step))
            yield low + step / 2, corner, step, "at voxel corners"
    if is_voxelized(low) and extent(low):
        least, most = extent(dense) / (extent(low) + 1), extent(dense) / max(extent(low) - 1, 1)
        scales = [size] if size else range(max(2, math.ceil(least)), math.floor(most) + 1)[:4]
        for scale in scales:
            x, y, z = (there - here * scale for there, here in zip(low_corner(dense), low_corner(low), strict=True))
            for start in dict.fromkeys([origin] if origin else [(0.0, 0.0, 0.0), (x, y, z)]):
                start = grid_origin(dense, scale, start)
                yield (low + 0.5) * scale + low.new_tensor(start), start, float(scale), "in their own integer grid"


def _anchored(point: Triple | list[float], shift: float, step: float) -> Triple:
    """Return point + shift; but 0 where that is a whole number of steps, so that points on a face keep their side."""
    x, y, z = (0.0 if abs(math.remainder(value + shift, step)) < 1e-3 * step else value + shift for value in point)
    return x, y, z


def _fits(coords: Tensor, members: list[Members]) -> bool:
    """Tell whether two clouds fill mostly the same voxels, though either may cover only a part of the other."""
    held = torch.stack([one.counts > 0 for one in members], 1)
    both = int(held.all(1).sum())
    brick = (coords >> 2).diff(dim=0, prepend=coords[:1] >> 2).any(1).cumsum(0)  # `voxelize` sorts by brick
    shared = torch.zeros_like(held, dtype=torch.int32).index_add_(0, brick, held.int()).all(1)
    return both >= _AGREEMENT * max(int(shared[brick].sum()), int(held.sum(0).min()))


def _at_centroids(dense: Members, low: Members) -> bool:
    """Tell whether each voxel has one guide point, at the centroid of its dense points."""
    if len(low.order) != len(low.counts):
        return False
    return bool((voxel_mean(dense.offset, dense, by_voxel=True) - low.offset).abs().mean() < 0.01)


def _check_overlap(coords: Tensor, members: list[Members], low: Tensor, dense: Tensor) -> float:
    """Refuse clouds of which neither lies mostly near the other. Return the dense points' share that is far."""
    from scipy.spatial import KDTree  # slow to import, and the paper's task never needs it

    held, shares = [one.counts > 0 for one in members], []
    for own, other, counts in ((held[0], held[1], members[0].counts), (held[1], held[0], members[1].counts)):
        tree = KDTree(coords[other].cpu().numpy(), balanced_tree=False, compact_nodes=False)
        alone = (own & ~other).nonzero()[:, 0]
        distance = tree.query(coords[alone].cpu().numpy(), distance_upper_bound=_NEAR, workers=torch.get_num_threads())[
            0
        ]
        shares.append(float(counts[alone].cpu()[torch.from_numpy(distance).isinf()].sum() / counts.sum()))
        if shares[0] < 0.5:
            return shares[0]
    if shares[1] >= 0.5:
        raise InputError(
            f"the clouds do not overlap: the guide spans {_span(low)} and the dense cloud {_span(dense)}; "
            "bring them into one frame and unit"
        )
    return shares[0]


def _span(xyz: Tensor) -> str:
    return " to ".join("({:.7g}, {:.7g}, {:.7g})".format(*end.tolist()) for end in xyz.aminmax(dim=0))
