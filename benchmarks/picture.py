"""Draw the README's picture: each job's input beside its result, with the default weights."""

import argparse
from pathlib import Path

import numpy as np
from harness import task
from PIL import Image, ImageDraw, ImageFont

import pointcolor
from common import lidar
from common.cloud import stored_colors
from common.render import from_above, portrait
from common.units import in_meters

_SIDE, _TITLE, _GAP = 440, 40, 8
_RATIO = 8
_FACE = np.s_[215:555, 342:682]  # of the head scan's portrait


def upsampled(head: Path) -> list[np.ndarray]:
    cloud = pointcolor.read(head, points=12_000_000)
    arrays = task(cloud.xyz, cloud.rgb, _RATIO)
    colorings = [pointcolor.Upsampler(method)(*arrays) for method in ("nearest", "cunet")]
    return [picture[_FACE] for picture in np.hsplit(portrait(cloud.xyz, colorings, upright=False), 2)]


def colorized(tile: Path) -> list[np.ndarray]:
    cloud = pointcolor.read(tile, colors=False)
    gray = cloud.attributes["intensity"] / lidar.intensity_scale(lidar.tally(cloud.attributes))
    colorings = [gray.clip(0, 1)[:, None].repeat(3, 1), pointcolor.Colorizer()(cloud)]
    return np.hsplit(from_above(in_meters(cloud.xyz, cloud.crs), colorings), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("head", "tile", "picture"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    panels = upsampled(options.head) + colorized(options.tile)
    titles = "Nearest color, from 8x", "pointcolor upsample", "LiDAR intensity", "pointcolor colorize"
    sheet = Image.new("RGB", (4 * _SIDE + 5 * _GAP, _TITLE + _SIDE), "white")
    for index, (title, panel) in enumerate(zip(titles, panels, strict=True)):
        left = index * (_SIDE + _GAP) + 2 * _GAP * (index > 1)
        sheet.paste(Image.fromarray(stored_colors(panel)).resize((_SIDE, _SIDE), Image.LANCZOS), (left, _TITLE))
        ImageDraw.Draw(sheet).text((left + _SIDE / 2, _TITLE / 2), title, "black", ImageFont.load_default(24), "mm")
    sheet.save(options.picture, optimize=True)


if __name__ == "__main__":
    main()
