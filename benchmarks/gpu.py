"""On a GPU: check every kernel against its reference, then time inference and training on each back end.

It stops starting new rows after seven minutes, and exits with status 1 if a kernel is wrong.
`TRITON_INTERPRET=1 python benchmarks/gpu.py --device cpu --points 300` rehearses it, with times that mean nothing.
"""

import argparse
import copy
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import guided, lidar, patches, preset_module, race, row, scan, table, task
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor
from torch.utils._pytree import tree_leaves

import pointcolor
from common.batch import Batch, collate
from common.ops.backends import TABLE, check_backend, use_backend
from common.ops.ball_query import ball_query
from common.ops.conv import conv
from common.ops.describe import describe
from common.ops.farthest_points import farthest_points
from common.ops.nearest_points import nearest_points
from common.ops.neighbor_table import neighbor_table
from common.ops.point_mlp import point_mlp
from common.ops.ridge_field import ridge_field
from common.ops.voxel_mean import voxel_mean
from common.ops.voxelize import voxelize
from cunet_lightning.network import CUNet

_DEADLINE = time.monotonic() + 7 * 60
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 3e-2}  # of the norm: a ReLU near 0 may fall either way
Case = tuple[str, str, Callable[..., Any], list[Tensor]]  # the operation, a label, a call and its inputs


def back_ends(device: str, *operations: str) -> Iterator[str]:
    """Yield the reference, then each other back end that has one of the operations and loads, while there is time."""
    for name in dict.fromkeys(name for own, where, name in TABLE if own in operations and where != "cpu"):
        try:
            check_backend(name, device)
        except pointcolor.InputError:
            continue
        if time.monotonic() > _DEADLINE:
            row(f"`{name}` was left out: the time is up")
        else:
            yield name


def cases(batch: Batch, patch: int) -> Iterator[Case]:
    grid, count, device = batch.grid, len(batch.grid.coords), batch.xyz.device

    def drawn(*shapes: tuple[int, ...]) -> list[Tensor]:
        return [torch.randn(shape, device=device) / shape[-1] ** 0.5 for shape in shapes]

    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return conv(x, grid.voxels, weight, bias, bound=2, gate=x.flatten(1)[:, :1], skip=x)

    def head(*p: Tensor) -> Tensor:
        return point_mlp(p[0], p[1], (p[2], p[3]), (p[4], p[5]), grid.members, batch.pooled.color)

    for shape, stencil in (((count, 64), 27), ((count, 3, 16), 7), ((count, 32), 1)):
        width = shape[-1]
        yield "conv", f"{stencil} offsets, {width} wide", layer, drawn(shape, (stencil, width, width), (width,))
    yield "point_mlp", "32 wide", head, drawn((count, 32), (3, 32), (32, 16), (16,), (16, 3), (3,))
    field = partial(ridge_field, members=grid.members, base=batch.pooled.color, centered=batch.pooled.kind > 0)
    yield "ridge_field", "16 ridges", field, drawn((count, 4, 16), (count, 3, 16))
    yield "neighbor_table", "27 offsets", partial(neighbor_table, grid.coords, grid.samples), []
    yield "describe", "a frame", partial(describe, grid.members, batch.pooled, grid.neighbors(27)), []
    yield "voxel_mean", "colors", partial(voxel_mean, batch.rgb, grid.members), []
    yield "voxelize", "a frame", partial(voxelize, [batch.xyz.double()], (0.3, 0.3, 0.3), 2), []
    xyz = torch.from_numpy(np.concatenate([lidar(patch, 30, seed) for seed in range(4)])).float().to(device)
    bounds = torch.arange(5, device=device) * patch
    yield "farthest_points", f"half of 4 x {patch:,}", partial(farthest_points, xyz, bounds, bounds // 2), []
    yield "ball_query", f"4 x {patch:,}", partial(ball_query, xyz, bounds, xyz, bounds, 3, 64), []
    yield "nearest_points", f"4 x {patch:,}", partial(nearest_points, xyz, bounds, xyz, bounds, 3), []


def run(name: str, dtype: torch.dtype, call: Callable[..., Any], inputs: list[Tensor], back: bool) -> list[Tensor]:
    """Return a result, and with `back` its gradients under a fixed upstream one."""
    leaves = [one.detach().requires_grad_(back) for one in inputs]
    with use_backend(name), torch.set_grad_enabled(back), torch.autocast("cuda", dtype, dtype != torch.float32):
        out = call(*leaves)
    if not back:
        return tree_leaves(out)
    upstream = torch.arange(out.numel(), device=out.device).view_as(out).remainder(7).sub(2).to(out)
    return [out.detach(), *torch.autograd.grad(out, leaves, upstream)]


def error(found: Tensor, expected: Tensor) -> float:
    if not found.is_floating_point():
        return float((found != expected).float().mean())
    return float(((found.float() - expected).norm() / expected.norm()).nan_to_num(torch.inf))


def kernels(batch: Batch, patch: int, dtypes: list[torch.dtype], rounds: int) -> bool:
    table("Operation", "Type", "Back end", "Error", "Forward, ms", "Speed", "With backward, ms", "Speed")
    right, device = True, batch.xyz.device.type
    for operation, label, call, inputs in cases(batch, patch):
        passes = [False, True][: 1 + bool(inputs)]
        expected = [one for back in passes for one in run("reference", torch.float32, call, inputs, back)]
        for dtype in dtypes if operation == "conv" else dtypes[:1]:
            for name in back_ends(device, operation):
                calls = [partial(run, name, dtype, call, inputs, back) for back in passes]
                try:
                    worst = max(map(error, (one for own in calls for one in own()), expected, strict=True))
                except pointcolor.InputError as refusal:
                    row(f"`{operation}`, {label}", "", f"`{name}`", refusal)
                    continue
                times, passed = race(*calls, rounds=rounds), worst <= _TOLERANCE[dtype]
                if name == "reference":
                    plain = times
                right &= passed or name != "triton"
                cells = (f"{1e3 * own:.2f} | {other / own:.1f}x" for own, other in zip(times, plain, strict=True))
                row(f"`{operation}`, {label}", dtype, f"`{name}`", f"{worst:.0e}{' WRONG' * (not passed)}", *cells)
    return right


def frames(xyz: np.ndarray, rgb: np.ndarray, device: str, rounds: int) -> None:
    """Time a frame of a sequence; then one alone, whose guide is stated or must be worked out."""
    heads = "On the device, ms", "Host to host", "Alone: guide stated", "No options", "Largest difference"
    table("Network", "Ratio", "Back end", *heads)
    paper = CUNet().eval().to(device)
    for ratio, network in ((8, "default"), (2, "default"), (8, "best"), (2, "best"), (8, "paper"))[:rounds]:
        arrays = task(xyz, rgb, ratio)
        tensors, expected = [torch.from_numpy(one).to(device) for one in arrays], None
        for name in back_ends(device, "conv"):
            upsampler = pointcolor.Upsampler(weights=network.replace("paper", "default"), device=device, backend=name)
            upsampler.model = paper if network == "paper" else upsampler.model
            colors, reading = upsampler.explain(*arrays, guide="mean")
            expected = colors if expected is None else expected
            calls = [partial(upsampler.explain, *given, earlier=reading) for given in (tensors, arrays)]
            calls += partial(upsampler, *tensors, ratio, guide="mean"), partial(upsampler, *tensors)
            times = (f"{1e3 * race(call, rounds=rounds)[0]:.2f}" for call in calls[: 4 * rounds - 3])
            row(network, ratio, f"`{name}`", *times, f"{np.abs(colors - expected).max():.0e}")


def throughput(module: Any, batch: Batch, device: str, precision: Any, steps: int) -> tuple[float, float]:
    """Train through Lightning. Return the points a second after two steps, and the last loss."""
    clock: list[float] = []

    def tick(*_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()
        clock.append(time.perf_counter())

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    callbacks = LambdaCallback(on_train_batch_end=tick)
    trainer = Trainer(accelerator=device, devices=1, precision=precision, max_epochs=1, callbacks=callbacks, **quiet)
    module.on_train_end = lambda: None  # it would write the weights
    loader = torch.utils.data.DataLoader([[batch]] * (steps + 2), None, collate_fn=collate, pin_memory=device == "cuda")
    trainer.fit(module, loader)
    loss = next(value for name, value in trainer.callback_metrics.items() if name in ("train/loss", "train/point_l1"))
    return len(batch.xyz) * steps / (clock[-1] - clock[1]), float(loss)


def training(xyz: np.ndarray, rgb: np.ndarray, patch: int, device: str, rehearsal: bool) -> None:
    table("Preset", "Precision", "Back end", "Thousand points a second", "Last loss")
    order = np.argsort(xyz[:, 1], kind="stable")
    crops = collate([guided(xyz[rows], rgb[rows], 5) for rows in np.array_split(order, 8)[: 1 if rehearsal else 8]])
    ground = patches(1 if rehearsal else 4, patch)
    jobs = {"default": (crops, "conv"), "point2color_narrow": (ground, "farthest_points")}
    if not rehearsal:
        jobs |= {"paper/cunet_5x": jobs["default"], "paper/point2color": jobs["point2color_narrow"]}
        jobs["colorize"] = patches(4, 10 * patch), "mix"
    for preset, (batch, operation) in jobs.items():
        untrained = preset_module(preset)
        for precision in ("32-true", "bf16-mixed")[: 2 - rehearsal]:
            for name in back_ends(device, operation):
                module = copy.deepcopy(untrained)
                module.backend = name
                try:
                    rate, loss = throughput(module, batch, device, precision, 1 if rehearsal else 12)
                    row(f"`{preset}`", precision, f"`{name}`", f"{rate / 1e3:,.0f}", f"{loss:.4g}")
                except pointcolor.InputError as refusal:
                    row(f"`{preset}`", precision, f"`{name}`", refusal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="a voxelized colored cloud (default: a generated one)")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--points", type=int, default=782_000, help="of the generated cloud")
    options = parser.parse_args()
    device, rehearsal = options.device, options.device == "cpu"
    try:
        check_backend("triton", pointcolor.Upsampler(device=device).device.type)
    except pointcolor.InputError as refusal:
        sys.exit(f"Nothing was measured: {refusal}")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    cloud = pointcolor.read(options.file) if options.file else pointcolor.Cloud(*scan(options.points))
    where = "A rehearsal on the CPU, not GPU figures" if rehearsal else torch.cuda.get_device_name()
    print(f"{where}; PyTorch {torch.__version__}; {len(cloud):,} points")
    patch, rounds = min(len(cloud) // 8 * 2, 4096), 1 if rehearsal else 15
    dtypes = list(_TOLERANCE)[: 2 - rehearsal]
    right = kernels(guided(cloud.xyz, cloud.rgb, 4 if rehearsal else 2, device), patch, dtypes, rounds)
    frames(cloud.xyz, cloud.rgb, device, rounds)
    training(cloud.xyz, cloud.rgb, patch, device, rehearsal)
    sys.exit(0 if right else "A Triton kernel is WRONG.")


if __name__ == "__main__":
    main()
