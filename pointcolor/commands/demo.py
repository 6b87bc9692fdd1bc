"""`pointcolor demo`."""

from pathlib import Path

import numpy as np

from common.cloud import Cloud
from common.io import formats
from common.metrics.colors import errors
from pointcolor.commands import colorize, downsample, upsample
from pointcolor.samples import vase, village

_RATIO = 4


def run(output: Path) -> None:
    names = "true", "geometry", "guide", "nearest", "upsampled"
    true, geometry, guide, nearest, upsampled = (output / f"vase_{name}.ply" for name in names)
    cloud, picture = vase(), output / "vase_preview.png"
    formats.write(true, cloud)
    formats.write(geometry, Cloud(cloud.xyz))
    downsample.run(true, guide, ratio=_RATIO)
    upsample.run(guide, geometry, nearest, method="nearest")
    upsample.run(guide, geometry, upsampled, preview=picture)
    stored, *results = (np.asarray(formats.read(path).rgb) for path in (true, nearest, upsampled))
    before, after = (errors(rgb, stored)["psnr"] for rgb in results)
    print(f"PSNR at {_RATIO}x: {before:.2f} dB with the nearest color, {after:.2f} dB with pointcolor. See {picture}")

    bare, picture = output / "village.laz", output / "village_preview.png"
    formats.write(bare, village())
    colorize.run(bare, output / "village_colored.laz", preview=picture)
    print(f"The village's colors were guessed from its LiDAR alone. See {picture}")
