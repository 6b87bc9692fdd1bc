"""`pointcolor demo`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from common.cloud import Cloud
from common.io import formats
from pointcolor.commands import downsample, evaluate, upsample

_RATIO = 4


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


def run(output: Path) -> None:
    names = "true", "geometry", "guide", "nearest", "upsampled"
    true, geometry, guide, nearest, upsampled = (output / f"vase_{name}.ply" for name in names)
    cloud, picture = vase(), output / "vase_preview.png"
    formats.write(true, cloud)
    formats.write(geometry, Cloud(cloud.xyz))
    downsample.run(true, guide, ratio=_RATIO)
    upsample.run(guide, geometry, nearest, method="nearest")
    upsample.run(guide, geometry, upsampled, preview=picture)
    before, after = (evaluate.score(path, true)["psnr"] for path in (nearest, upsampled))
    print(f"PSNR at {_RATIO}x: {before:.2f} dB with the nearest color, {after:.2f} dB with pointcolor. See {picture}")
