"""Quality and speed on the paper's task, against copying the nearest color with two k-d trees."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pykdtree.kdtree
import scipy.spatial
from harness import race, task

import pointcolor
from common.metrics.colors import errors


def scipy_copy(low: np.ndarray, rgb: np.ndarray, dense: np.ndarray) -> np.ndarray:
    return rgb[scipy.spatial.cKDTree(low).query(dense, workers=-1)[1]]


def pykdtree_copy(low: np.ndarray, rgb: np.ndarray, dense: np.ndarray) -> np.ndarray:
    return rgb[pykdtree.kdtree.KDTree(low).query(dense)[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="voxelized colored clouds, or meshes")
    parser.add_argument("--weights", nargs="+", default=["default", "best"])
    parser.add_argument("--ratios", nargs="+", type=int, default=[2, 4, 8])
    options = parser.parse_args()
    upsamplers = {Path(name).stem: pointcolor.Upsampler(weights=name, device="cpu") for name in options.weights}
    print("| Cloud | Ratio | Method | PSNR, dB | Gain, dB | ms | Speed over SciPy |")
    print("|---" * 7 + "|")
    for path in options.files:
        cloud = pointcolor.read(path)
        for ratio in options.ratios:
            arrays = task(cloud.xyz - cloud.xyz.min(0), cloud.rgb, ratio)
            methods = {"SciPy": scipy_copy, "pykdtree": pykdtree_copy}
            methods |= {name: partial(upsampler, voxel_size=ratio) for name, upsampler in upsamplers.items()}
            scores = [errors(method(*arrays), cloud.rgb)["psnr"] for method in methods.values()]
            seconds = [race(partial(method, *arrays), rounds=5)[0] for method in methods.values()]
            for name, psnr, time in zip(methods, scores, seconds, strict=True):
                figures = f"{psnr:.2f} | {psnr - scores[0]:.2f} | {1e3 * time:.0f} | {seconds[0] / time:.1f}x"
                print(f"| {path.stem} | {ratio} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
