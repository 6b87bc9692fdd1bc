"""The renders that a report shows of one cloud."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

from common.cloud import stored_colors
from common.data.samples import Problem
from common.io.atomic import atomic_output
from common.metrics.ciede import differences
from common.render import portrait

LAYERS = "result", "error", "guide", "truth"
WORST = 20  # CIEDE2000, at the bright end of an error map
COLORMAP = "magma"
_PIXELS = 560


def place(scores: Path, layer: str) -> Path:
    return scores.with_suffix(f".{layer}.webp")


def draw(scores: Path, problem: Problem, colors: np.ndarray, upright: bool) -> None:
    """Save a cell's layers beside its scores. With no guide, that layer is gray."""
    true, batch = problem.rgb.numpy(), problem.batch()
    error = colormaps[COLORMAP](differences(colors, true) / WORST)[:, :3].astype(np.float32)
    guide = batch.pooled.color[batch.grid.members.parent].numpy()
    sheet = stored_colors(portrait(problem.xyz.numpy(), [colors, error, guide, true], upright, _PIXELS))
    for layer, picture in zip(LAYERS, np.hsplit(sheet, len(LAYERS)), strict=True):
        with atomic_output(place(scores, layer)) as file:
            Image.fromarray(picture).save(file, "WEBP", quality=85, method=2)
