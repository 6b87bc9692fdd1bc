"""The picture that `--preview` draws: guide, nearest color and result, whole and zoomed."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from common.cloud import Cloud, stored_colors
from common.grid import SAMPLE_VOXEL
from common.render import Window, facing, paint, save_picture, usual_bounds, visible
from common.spacing import is_voxelized, surface_spacing
from common.understanding.layout import OFF_GRID
from common.understanding.reading import Reading

_PANEL = 512
_TITLE = 36
_GAP = 6
_ZOOM_VOXELS = 32
_TITLES = "Guide", "Nearest color", "Result"


def save_preview(path: Path, reading: Reading, result: Cloud) -> None:
    result = result.finite()
    low, low_rgb, rgb = reading.guide.xyz.cpu().numpy(), reading.guide.rgb.cpu().numpy(), result.rgb
    assert rgb is not None
    bounds = usual_bounds(result.xyz)
    turn, tree, xyz = facing(bounds), KDTree(low), torch.from_numpy(result.xyz)
    spacing = max(surface_spacing(xyz), float(is_voxelized(xyz)))  # a voxel at least; a sampled mesh is sparser
    view, low_view, bounds = result.xyz @ turn, low @ turn, bounds @ turn

    cover = reading.size / SAMPLE_VOXEL**2 if reading.placement == OFF_GRID else reading.size

    def panels(window: Window, dots: bool) -> list[np.ndarray]:
        shown, guide = visible(view, window, spacing), visible(low_view, window, cover)
        if dots and len(front := np.unique(guide[guide >= 0])):
            guide = np.append(front, -1)[visible(low_view[front], window, 0.3 * reading.size)]
        points, pixel_of = np.unique(shown, return_inverse=True)
        nearest = low_rgb[tree.query(result.xyz[points])[1]][pixel_of.reshape(shown.shape)]
        return [paint(guide, low_rgb[guide]), paint(shown, nearest), paint(shown, rgb[shown])]

    whole = Window(bounds.mean(0)[:2], 1.12 * np.ptp(bounds, axis=0)[:2].max() + reading.size, _PANEL)
    top = panels(whole, dots=False)
    side = min(_ZOOM_VOXELS * reading.size, whole.side / 2)
    box = max(1, round(side / whole.side * _PANEL))
    change = uniform_filter(np.abs(top[2] - top[1]).sum(2), box, mode="constant")  # zoom where the two differ most
    row, column = np.unravel_index(change.argmax(), change.shape)
    center = whole.center + np.array([column - _PANEL / 2, _PANEL / 2 - row]) * whole.side / _PANEL
    bottom = panels(Window(center, side, _PANEL), dots=True)

    step = _PANEL + _GAP
    sheet = Image.new("RGB", (3 * step - _GAP, _TITLE + 2 * step - _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for index, title in enumerate(_TITLES):
        for level, pictures in enumerate((top, bottom)):
            sheet.paste(Image.fromarray(stored_colors(pictures[index])), (index * step, _TITLE + level * step))
        draw.text((index * step + _PANEL / 2, _TITLE / 2), title, "black", ImageFont.load_default(20), "mm")
        x, y = index * step + int(column), _TITLE + int(row)
        draw.rectangle((x - box / 2, y - box / 2, x + box / 2, y + box / 2), outline="magenta", width=2)
    save_picture(path, np.asarray(sheet))
