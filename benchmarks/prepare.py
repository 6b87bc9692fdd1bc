"""Preparing and loading a mesh as FaceScape's are: a million samples from a 4K texture, in a cube 1,000 across."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import trimesh
from harness import race
from PIL import Image

from common.batch import collate
from common.data.preparation import Preparation
from common.data.samples import Task, WholeClouds
from common.data.store import Entry, fill
from common.io import mesh
from common.process import tune
from cunet_lightning.network import CUNet


def peer(loaded: trimesh.Trimesh | Path, rows: bool) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.unique` runs on rows, or much faster on one integer a voxel."""
    loaded = trimesh.load_mesh(loaded) if isinstance(loaded, Path) else loaded
    xyz, _, rgb = trimesh.sample.sample_surface(loaded, mesh.PAPER_POINTS, sample_color=True)
    voxels = ((xyz - xyz.min(0)) * (mesh.PAPER_RESOLUTION / loaded.extents.max())).astype(np.int64)
    first = np.unique(voxels if rows else voxels @ [1 << 40, 1 << 20, 1], axis=0 if rows else None, return_index=True)[
        1
    ]
    return voxels[first], rgb[first]


def sampled(parts: list[mesh.Part]) -> tuple[torch.Tensor, torch.Tensor]:
    xyz, rgb = mesh.sample_surface(parts, mesh.PAPER_POINTS, np.random.default_rng(0))
    return mesh.to_voxels(xyz, rgb, mesh.longest_side(parts) / mesh.PAPER_RESOLUTION)


def cached(entry: Entry) -> None:
    entry.clouds[0].path.unlink(missing_ok=True)
    fill([entry], 1, skip=False)


def step(model: CUNet, batch: object) -> None:
    (model(batch) - batch.rgb).square().mean().backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path, help="a textured mesh; its texture is resized to 4,096 pixels")
    source, folder = trimesh.load_mesh(parser.parse_args().mesh), Path(tempfile.mkdtemp())
    tune()
    torch.set_num_threads(1)  # as in each of `prepare`'s processes, and in a loader's
    source.visual.material.image.convert("RGB").resize((4096, 4096), Image.Resampling.BICUBIC).save(
        folder / "4k.jpg", quality=95
    )
    source.visual.material.image = Image.open(folder / "4k.jpg")
    source.export(path := folder / "head.obj")
    loaded, entry = trimesh.load_mesh(path), Entry.of(path, "head", Preparation(), None, folder)
    print(
        "| Work | trimesh, `unique` on rows, ms | on integers, ms | Ours, ms | Speed over the faster |\n"
        + "|---" * 5
        + "|"
    )
    for name, given, ours in (
        ("Sampling", loaded, partial(sampled, mesh.read_parts(path))),
        ("From the files", path, partial(cached, entry)),
    ):
        rows, keys, time = race(partial(peer, given, True), partial(peer, given, False), ours, rounds=3)
        print(
            f"| {name} | {1e3 * rows:,.0f} | {1e3 * keys:,.0f} | {1e3 * time:,.0f} | {keys / time:.1f}x |", flush=True
        )

    print("\n| Task | Points | Cache, MB | Loading, ms | Training, ms |\n" + "|---" * 5 + "|")
    for ratio, reduction, width in ((2, 5, 32), (5, 2, 64), (10, 1, 64)):
        cached(entry := Entry.of(path, "head", Preparation(reduction=reduction), None, folder))
        clouds = WholeClouds(entry.clouds, [ratio], Task(), [0])
        batch, size = clouds[0], entry.clouds[0].path.stat().st_size / 1e6
        load, train = race(lambda: collate([clouds[0]]), partial(step, CUNet(width=width), batch), rounds=3)  # noqa: B023
        print(f"| {ratio}x | {len(batch.xyz):,} | {size:.1f} | {1e3 * load:.0f} | {1e3 * train:.0f} |", flush=True)


if __name__ == "__main__":
    main()
