"""`pointcolor downsample`."""

from pathlib import Path

from common.cloud import Cloud
from common.errors import naming
from common.io import formats
from pointcolor.commands.shared import check_paths, progress_bar, tell, threads_for


def run(
    dense: Path, output: Path, ratio: float | None = None, voxel_size: float | None = None, ascii: bool = False
) -> None:
    check_paths([dense], [output])
    formats.check_writable(output)
    with progress_bar() as show:
        show("Reading", 0)
        cloud = formats.read_colored(dense)
        show("Averaging", 0.3)
        import torch  # only now: a mistake in a file should not wait for it

        from common.spacing import base_spacing
        from common.tasks import downsample, grid_origin

        xyz = torch.from_numpy(cloud.xyz)
        with naming(dense), threads_for(cloud):
            size = voxel_size or (ratio or 1) * base_spacing(xyz)
            guide = downsample(xyz, torch.as_tensor(cloud.rgb), grid_origin(xyz, size), size)
        show("Writing", 0.9)
        formats.write(output, Cloud(guide.xyz.numpy(), guide.rgb.numpy(), crs=cloud.crs), text=ascii, say=tell)
    print(f"Wrote {len(guide.xyz):,} voxels of size {size:.6g}, from {len(cloud):,} points, to {output}")
