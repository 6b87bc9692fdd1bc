"""`pointcolor upsample`."""

import os
from collections.abc import Sequence
from pathlib import Path

from common.errors import InputError
from common.io import formats
from pointcolor.commands.shared import check_paths, progress_bar


def run(
    low: Path,
    dense: Path,
    output: Path,
    method: str = "cunet",
    weights: str | None = None,
    voxel_size: float | None = None,
    origin: Sequence[float] | None = None,
    guide: str = "auto",
    device: str = "auto",
    backend: str = "auto",
    preview: Path | None = None,
    jobs: float | None = None,
) -> None:
    check_paths([low, dense], [output, *filter(None, [preview])])
    formats.check_writable(output)
    if preview and preview.suffix.lower() != ".png":
        raise InputError(f"{preview}: the preview is a PNG picture; end its name in .png")
    with progress_bar() as show:
        show("Reading", 0)
        coarse, cloud = formats.read_colored(low), formats.read(dense, colors=False)
        show("Starting", 0.1)
        import torch  # only now: a mistake in a file should not wait for it

        from pointcolor.upsampler import Upsampler

        if jobs:
            torch.set_num_threads(max(1, min(int(jobs), os.cpu_count() or 1)))
        upsampler = Upsampler(method, weights, device, backend)
        show("Coloring", 0.3)
        try:
            arrays = coarse.xyz, coarse.rgb, cloud.xyz
            rgb, reading = upsampler.explain(
                *arrays, voxel_size, origin, guide, lambda share: show("Coloring", 0.3 + 0.6 * share)
            )
        except InputError as error:
            raise InputError(f"{low} and {dense}: {error}") from None
        colored = cloud.with_rgb(rgb)
        show("Writing", 0.9)
        formats.write(output, colored)
        if preview:
            from pointcolor.preview import save_preview

            show("Drawing", 0.95)
            save_preview(preview, reading, colored)
    print(f"Guide: {reading}\nWrote {len(cloud):,} points to {output}")
