"""`pointcolor upsample`."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import naming
from common.io import formats
from pointcolor.commands.shared import check_outputs, progress_bar, use_threads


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
    check_outputs([low, dense], output, preview)
    with progress_bar() as show:
        show("Reading", 0)
        coarse, cloud = formats.read_colored(low), formats.read(dense, colors=False)
        show("Starting", 0.1)
        use_threads(jobs)
        from pointcolor.upsampler import Upsampler

        upsampler = Upsampler(method, weights, device, backend)
        show("Coloring", 0.3)
        with naming(f"{low} and {dense}"):
            arrays = coarse.xyz, coarse.rgb, cloud.xyz
            rgb, reading = upsampler.explain(
                *arrays, voxel_size, origin, guide, lambda share: show("Coloring", 0.3 + 0.6 * share)
            )
        colored = cloud.with_rgb(rgb)
        show("Writing", 0.9)
        formats.write(output, colored)
        if preview:
            from pointcolor.preview import save_preview

            show("Drawing", 0.95)
            save_preview(preview, reading, colored)
    print(f"Guide: {reading}\nWrote {len(cloud):,} points to {output}")
