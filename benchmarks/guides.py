"""Quality and speed with no options given, on the guides that people bring.

The peer is the better of the nearest color and inverse distance, on pykdtree. Open3D's guides need that package, and
Draco's need draco_encoder and draco_decoder on the path.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.spatial
from harness import race
from pykdtree.kdtree import KDTree

import pointcolor
from common.metrics.colors import YUV, errors

Array = np.ndarray
Case = tuple[str, Array, Array, Array]  # a name, the guide's positions and colors, and the dense positions


def nearest(low: Array, rgb: Array, dense: Array) -> Array:
    return rgb[KDTree(low).query(dense)[1]]


def inverse_distance(low: Array, rgb: Array, dense: Array) -> Array:
    squared, index = KDTree(low).query(dense, k=4, sqr_dists=True)
    weight = 1 / (squared + 1e-12)
    return np.einsum("nk,nkc->nc", weight / weight.sum(1, keepdims=True), rgb[index])


def by_voxel(cells: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Return each voxel's first point, and a function that averages by voxel."""
    cells = (cells - cells.min(0)).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    _, first, parent, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return first, lambda values: np.column_stack([np.bincount(parent, column) / counts for column in values.T])


def raht(cells: Array, rgb: Array, step: float) -> Array:
    """Quantize YCbCr in the region-adaptive hierarchical transform (de Queiroz and Chou), as G-PCC does."""

    def coded(cells: Array, values: Array, weights: Array, axis: int) -> Array:
        if len(cells) == 1:
            return values
        cells = cells >> (np.arange(3) == axis)
        order = np.lexsort(cells.T)
        paired = np.flatnonzero((np.diff(cells[order], axis=0) == 0).all(1))
        one, other, kept = order[paired], order[paired + 1], np.delete(order, paired + 1)
        total, detail = weights[one] + weights[other], values[other] - values[one]
        share, scale = weights[other] / total, np.sqrt(weights[one] * weights[other] / total) / step
        values, weights = values.copy(), weights.copy()
        values[one], weights[one] = values[one] + share * detail, total
        values[kept] = coded(cells[kept], values[kept], weights[kept], (axis + 1) % 3)
        detail = np.trunc(detail * scale + np.sign(detail) / 3) / scale
        values[one], values[other] = values[one] - share * detail, values[one] + (1 - share) * detail
        return values

    return coded(cells.astype(np.int64), rgb @ YUV.T, np.ones((len(rgb), 1)), 0) @ np.linalg.inv(YUV.T)


def poisson(xyz: Array, radius: float, random: np.random.Generator) -> Array:
    pool = random.permutation(len(xyz))[: int(8 * len(xyz) / radius**2)]
    free = np.ones(len(pool), bool)
    for index, near in enumerate(scipy.spatial.KDTree(xyz[pool]).query_ball_point(xyz[pool], radius)):
        if free[index]:
            free[near], free[index] = False, True
    return pool[free]


def open3d_guide(xyz: Array, rgb: Array, size: float) -> tuple[Array, Array]:
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz))
    cloud.colors = open3d.utility.Vector3dVector(rgb.astype(np.float64))
    cloud = cloud.voxel_down_sample(size)
    return np.array(cloud.points), np.array(cloud.colors)


def draco_guide(xyz: Array, rgb: Array, bits: int) -> tuple[Array, Array]:
    with tempfile.TemporaryDirectory() as folder:
        plain, coded = Path(folder, "cloud.ply"), Path(folder, "cloud.drc")
        pointcolor.write(plain, pointcolor.Cloud(xyz.astype(np.float32), rgb))
        run = partial(subprocess.run, check=True, capture_output=True)
        run(["draco_encoder", "-point_cloud", "-qp", str(bits), "-i", plain, "-o", coded])
        run(["draco_decoder", "-i", coded, "-o", plain])
        cloud = pointcolor.read(plain)
    return cloud.xyz, cloud.rgb


def cases(xyz: Array, rgb: Array, ratio: int) -> Iterator[Case]:
    random = np.random.default_rng(0)
    first, mean = by_voxel(xyz // ratio)
    cells, means = xyz[first] // ratio, mean(rgb)
    centers = cells * ratio + (ratio - 1) / 2
    yield "Voxel centers", centers, means, xyz
    for noise in (3, 8):
        yield f"Noise of {noise}/255", centers, means + random.normal(0, noise / 255, means.shape), xyz
    for step in (8, 32):
        yield f"RAHT, step {step}/255", centers, raht(cells, means, step / 255), xyz
    yield "One point's color at each center", centers, rgb[first], xyz
    yield "Dense points moved", centers, means, xyz + random.normal(0, ratio / 8, xyz.shape)
    first, mean = by_voxel(xyz // (0.625 * ratio))
    yield "Fractional ratio", (xyz[first] // (0.625 * ratio) + 0.5) * 0.625 * ratio, mean(rgb), xyz
    scan = xyz + random.uniform(-0.3, 0.3, xyz.shape)
    first, mean = by_voxel((scan + random.random(3) * ratio) // (1.0371 * ratio))
    yield "Centroids, odd size and origin", mean(scan), mean(rgb), scan
    subsets = {"One point a voxel": first, "Random subset": random.permutation(len(xyz))[: len(xyz) // ratio**2]}
    for name, chosen in (subsets | {"Poisson subset": poisson(scan, 0.8 * ratio, random)}).items():
        yield name, scan[chosen], rgb[chosen], scan
    if find_spec("open3d"):
        meters = scan * 0.0018
        yield "Open3D, in meters", *open3d_guide(meters, rgb, 0.00185 * ratio), meters
        yield "Open3D, on voxels", *open3d_guide(xyz, rgb, ratio), xyz
    if shutil.which("draco_encoder"):
        bits = round(np.log2(np.ptp(xyz, axis=0).max() / ratio))
        yield "Draco, low precision", *draco_guide(xyz, rgb, bits), xyz
        for extra in (0, 2):
            yield f"Draco on the centers, {1 << extra} steps a voxel", *draco_guide(centers, means, bits + extra), xyz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="voxelized colored clouds, or meshes")
    parser.add_argument("--weights", default="default")
    parser.add_argument("--ratio", type=int, default=4)
    options = parser.parse_args()
    upsampler = pointcolor.Upsampler(weights=options.weights, device="cpu")
    print("| Cloud | Guide | Taken as | Peer, dB | Gain, dB | ms: nearest | inverse distance | ours |")
    print("|---" * 8 + "|")
    for path in options.files:
        cloud = pointcolor.read(path)
        for name, low, rgb, dense in cases(cloud.xyz - cloud.xyz.min(0), cloud.rgb, options.ratio):
            arrays = low, np.float32(np.rint(rgb.clip(0, 1) * 255) / 255), dense  # as a file holds them
            colors, reading = upsampler.explain(*arrays)
            peer = max(errors(method(*arrays), cloud.rgb)["psnr"] for method in (nearest, inverse_distance))
            times = race(*(partial(method, *arrays) for method in (nearest, inverse_distance, upsampler)), rounds=3)
            figures = f"{peer:.2f}", f"{errors(colors, cloud.rgb)['psnr'] - peer:.2f}", *(round(1e3 * t) for t in times)
            print("", path.stem, name, reading, *figures, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
