"""Generated clouds, for trying pointcolor with no data of your own."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter

from common.cloud import Cloud

_UTM_CORNER = 500_000, 4_800_000, 100
_LOT = 34  # meters between houses


def _label() -> np.ndarray:
    """Return a picture to wrap round the vase: bands, dots and lettering."""
    image = Image.new("RGB", (1200, 600), (240, 232, 212))
    draw, inks = ImageDraw.Draw(image), [(24, 70, 140), (205, 70, 45), (235, 175, 40), (30, 130, 110)]
    across = np.arange(0, 1201, 4)
    for band, height in enumerate((40, 75, 110, 145, 455, 490, 525, 560)):
        wave = np.column_stack([across, height + 14 * np.sin(across * np.pi / 50 + band)])
        draw.line(wave.ravel().tolist(), inks[band % 4], 15, joint="curve")
    for dot in range(30):
        for height in (205, 395):
            draw.circle((20 + 40 * dot, height), 13, inks[dot % 4])
    for middle in (300, 900):
        draw.text((middle, 295), "pointcolor", inks[0], ImageFont.load_default(84), "mm", stroke_width=1)
    return np.asarray(image.filter(ImageFilter.GaussianBlur(1)))


def vase() -> Cloud:
    """Return a painted vase, voxelized."""
    label = _label()
    down, around = np.meshgrid(np.linspace(0, 1, 900, endpoint=False), np.linspace(0, 1, 1800, endpoint=False))
    radius, angle = 125 - 45 * np.sin(5.6 * down + 1.7), 2 * np.pi * around
    xyz = np.stack([-radius * np.cos(angle), 440 * (1 - down), radius * np.sin(angle)], -1).reshape(-1, 3)
    voxels = (xyz - xyz.min(0)).astype(np.int64)
    _, first, parent = np.unique(np.ravel_multi_index(voxels.T, (1024,) * 3), return_index=True, return_inverse=True)
    paint = label[(down * label.shape[0]).astype(int), (around * label.shape[1]).astype(int)].reshape(-1, 3)
    sums = np.column_stack([np.bincount(parent, channel) for channel in paint.T])
    return Cloud(voxels[first], sums / np.bincount(parent)[:, None] / 255)


def village(side: float = 240, density: float = 6, seed: int = 0) -> Cloud:
    """Return uncolored airborne LiDAR of lawns, roads, gabled houses and trees, in UTM meters."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, side, (2, int(side**2 * density)))
    cells, span = (x.astype(int), y.astype(int)), int(side) + 1
    ground = 3 * np.sin(x / 70) + 2 * np.cos(y / 55)
    across = (y + 10 * np.sin(x / 60)) % 120 - 60  # from a street's middle
    paved = (np.abs(across) < 4) | (np.abs(x % 204 - 136) < 4)
    along, back = x % _LOT - _LOT / 2, np.abs(across) - 19
    paved |= (np.abs(along - 4) < 1.8) & (back < 0)
    roof = (np.abs(along) < 8) & (np.abs(back) < 5.5)

    trunks, canopy = random.uniform(0, side, (int(side**2 / 330), 2)), np.zeros((span + 20, span + 20))
    distances = np.hypot(*np.mgrid[-10:11, -10:11])
    for (east, north), radius in zip(trunks.astype(int), random.uniform(3, 7.5, len(trunks)), strict=True):
        if abs((north + 10 * np.sin(east / 60)) % 120 - 60) > 33 and abs(east % 204 - 136) > 9:
            crown = np.where(distances < radius, 2.4 * radius - 0.9 * distances**2 / radius, 0)
            np.maximum(
                canopy[east : east + 21, north : north + 21], crown, out=canopy[east : east + 21, north : north + 21]
            )
    top = canopy[10:, 10:][cells]
    leaf = (top > 0) & (random.random(len(x)) < 0.8)

    height = np.select(
        [roof, leaf, paved],
        [6.5 - 0.55 * np.abs(back), top * (1 - random.exponential(0.13, len(x)).clip(0, 0.8)), -0.12],
        random.normal(0, 0.03, len(x)),
    )
    lawn = 150 + 250 * gaussian_filter(random.normal(size=(span, span)), 6)[cells]
    intensity = np.select([roof, top > 0, paved], [45, random.uniform(2, 50, len(x)), 40], lawn) * random.normal(
        1, 0.05, len(x)
    )
    attributes = {
        "intensity": intensity.astype(np.uint16),
        "return_number": (1 + ((top > 0) & ~leaf)).astype(np.uint8),
        "number_of_returns": (1 + ((top > 0) & (~leaf | (random.random(len(x)) < 0.6)))).astype(np.uint8),
        "classification": np.select([roof, leaf], [6, 5], 2).astype(np.uint8),
    }
    xyz = np.column_stack([x, y, ground + height + random.normal(0, 0.015, len(x))]) + _UTM_CORNER
    return Cloud(xyz.round(2), None, attributes, "EPSG:32610")
