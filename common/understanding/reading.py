"""The one function that lays a guide over a dense cloud."""

from typing import NamedTuple

from torch import Tensor

from common.batch import Batch, make_batch
from common.errors import InputError
from common.grid import SAMPLE_VOXEL, Guide, Kind
from common.ops.voxelize import Members, Triple
from common.spacing import extent, is_voxelized, low_corner, surface_spacing
from common.tasks import grid_origin
from common.understanding.centroids import centroid_trial
from common.understanding.colors import kind_of_colors
from common.understanding.coverage import uncovered
from common.understanding.lattices import lattice_layouts
from common.understanding.layout import OFF_GRID, Layout, Trial

KINDS = {"mean": Kind.MEAN, "sample": Kind.SAMPLE, "lossy": Kind.LOSSY}
_FITS, _EXACT = 0.5, 0.95  # the least agreement of a guide's own grid, and of means of these very points
_NOTABLE = 0.01  # of the dense points
_DRIFT = 0.1  # of the agreement, from one frame to another


class Reading(NamedTuple):
    """How a guide was understood."""

    guide: Guide  # in the dense cloud's frame
    layout: Layout
    agreement: float
    spacing: float  # of the dense points
    uncovered: float  # the share of the dense points that lie far from the guide
    samples: Members  # the guide's points

    @property
    def origin(self) -> Triple:
        return self.layout.origin

    @property
    def size(self) -> float:
        return self.layout.size

    @property
    def placement(self) -> str:
        return self.layout.placement

    @property
    def summary(self) -> tuple[Layout, Kind, bool]:
        """What is worth saying again when it changes from one frame to the next."""
        return self.layout, self.guide.kind, self.uncovered >= _NOTABLE

    def __str__(self) -> str:
        colors = {Kind.MEAN: "voxel means", Kind.LOSSY: "lossy voxel means", Kind.SAMPLE: "point samples"}
        line = f"{len(self.guide.xyz):,} {colors[self.guide.kind]} {self.placement}, voxel size {self.size:.6g}"
        if self.uncovered >= _NOTABLE:
            line += f"; {self.uncovered:.0%} of the dense points are far from it and take its nearest colors"
        return line


def understand(
    low: Tensor,
    rgb: Tensor,
    dense: Tensor,
    size: float | None = None,
    origin: Triple | None = None,
    kind: str = "auto",
    earlier: Reading | None = None,
) -> tuple[Reading, Batch]:
    """Lay a guide over a dense cloud. Positions are finite (N, 3) float64; a size, origin or kind given is obeyed.

    The reading of an earlier frame is kept whole, for as long as its grid fits.
    """
    trial = earlier and Trial(earlier.layout, low, dense)
    if not (trial and earlier and (earlier.placement == OFF_GRID or trial.agreement >= earlier.agreement - _DRIFT)):
        trial, earlier = _best_trial(low, dense, size, origin, kind), None
    on_grid = trial.layout.placement != OFF_GRID
    guessed = Kind.SAMPLE if not on_grid else Kind.MEAN if trial.agreement >= _EXACT else Kind.LOSSY
    guide = Guide(trial.low, rgb, earlier.guide.kind if earlier else KINDS.get(kind, guessed))
    spacing = earlier.spacing if earlier else 1.0 if is_voxelized(dense) else None
    voxels = trial.coords, [trial.members, trial.samples]
    batch = make_batch(dense, guide, trial.layout.origin, trial.layout.size, spacing, voxels=voxels)
    if not earlier and kind == "auto" and guide.kind == Kind.MEAN:
        guide = guide._replace(kind=kind_of_colors(batch))
        batch = batch._replace(guide=batch.pooled._replace(kind=batch.pooled.kind.sign() * int(guide.kind)))
    agreement = earlier.agreement if earlier else trial.agreement if on_grid else 0.0
    far = uncovered(trial, batch, low, dense)
    return Reading(guide, trial.layout, agreement, spacing or float(batch.spacing), far, trial.samples), batch


def _best_trial(low: Tensor, dense: Tensor, size: float | None, origin: Triple | None, kind: str) -> Trial:
    best = None
    for layout in lattice_layouts(low, dense, size, origin):
        trial = Trial(layout, low, dense)
        best = trial if best is None or trial.agreement > best.agreement else best
        if best.agreement >= _EXACT:
            break
    if best and best.agreement >= _EXACT:
        return best
    spacing = surface_spacing(low) if extent(low) else 2 * extent(dense) or 1.0
    if kind != "sample" and (found := centroid_trial(low, dense, spacing, size, origin)):
        best = found if best is None or found.agreement > best.agreement else best
    if best and best.agreement >= _FITS:
        return best
    if size is None:
        if kind in ("mean", "lossy"):
            raise InputError("the guide lies on no grid that fits the dense cloud; give its voxel size and origin")
        size = SAMPLE_VOXEL * spacing
        x, y, z = (value - size / 2 for value in low_corner(low))
        origin = origin or (x, y, z)
    return Trial(Layout(grid_origin(dense, size, origin or (0, 0, 0)), size, OFF_GRID), low, dense)
