"""The baselines against k-d trees, and the metrics against scikit-image and MPEG's pc_error."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pykdtree.kdtree
from harness import race, task
from skimage import color, metrics

import pointcolor
from common.metrics.ciede import differences
from common.metrics.ssim import similarity
from cunet_lightning.baselines import BASELINES


def tree(k: int, low: np.ndarray, rgb: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Only search and average: WAAN's weights would come on top."""
    nearest = pykdtree.kdtree.KDTree(low).query(dense, k)[1].reshape(len(dense), k)
    return sum(rgb.take(column, 0) for column in nearest.T) / k


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a voxelized colored PLY cloud")
    parser.add_argument("--pc-error", help="the program, built from MPEG's mpeg-pcc-dmetric")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp())
    cloud = pointcolor.read(options.file)
    tasks = {ratio: task(cloud.xyz, cloud.rgb, ratio) for ratio in (2, 4, 8)}
    print("| Method | 2x, ms | 4x | 8x | Speed over pykdtree |\n" + "|---" * 5 + "|")
    for name in BASELINES:
        upsampler, k = pointcolor.Upsampler(name, device="cpu"), {"nearest": 1, "knn": 3, "waan": 7}.get(name)
        times = [
            race(partial(upsampler, *arrays, ratio), *[partial(tree, k, *arrays)] * bool(k), rounds=3)
            for ratio, arrays in tasks.items()
        ]
        speeds = ", ".join(f"{own[1] / own[0]:.1f}x" for own in times if k)
        print(f"| `{name}` | {' | '.join(f'{1e3 * own[0]:,.0f}' for own in times)} | {speeds} |", flush=True)

    rgb, pictures = pointcolor.Upsampler()(*tasks[2]), np.random.default_rng(0).random((2, 1024, 1024), np.float32)
    ssim = partial(metrics.structural_similarity, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    races = {
        "CIEDE2000, against scikit-image": (
            lambda: color.deltaE_ciede2000(color.rgb2lab(rgb), color.rgb2lab(cloud.rgb)),
            partial(differences, rgb, cloud.rgb),
        ),
        "SSIM of a megapixel, against scikit-image": (partial(ssim, *pictures), partial(similarity, *pictures)),
    }
    for name, other in {"same": cloud.with_rgb(rgb), "other": pointcolor.Cloud(*tasks[2][:2])}.items():
        pointcolor.write(path := folder / f"{name}.ply", other)
        commands = (
            [options.pc_error, "-a", options.file, "-b", path, "-c", "1"],
            [sys.executable, "-m", "pointcolor", "evaluate", path, options.file],
        )
        if options.pc_error:
            races[f"`evaluate` on the {name} points, against pc_error"] = [
                partial(subprocess.run, one, check=True, capture_output=True) for one in commands
            ]
    print("\n| Work | Peer, ms | Ours, ms | Speed |\n" + "|---" * 4 + "|")
    for name, calls in races.items():
        theirs, ours = race(*calls, rounds=3)
        print(f"| {name} | {1e3 * theirs:,.0f} | {1e3 * ours:,.0f} | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
