"""Compile, for the GPU architecture named, each kernel that the networks launch. It needs no GPU, and runs nothing."""

import math
import sys
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from shapes import ball_batch
from triton.backends.compiler import GPUTarget

from common.ops.backends import TABLE, use_backend
from common.ops.cuda import (
    ball_query,
    conv,
    farthest_points,
    nearest_points,
    neighbor_table,
    ridge_field,
    voxel_mean,
    voxelize,
)
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_upsampler


def compiled(kernel, grid, *arguments, **options):
    built = kernel.warmup(*arguments, grid=grid, **{"enable_fp_fusion": True} | options)
    assert built.asm["cubin"] and f"sm_{sys.argv[1]}" in built.asm["ptx"]
    print(kernel.__name__, built.metadata.shared)


target = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(
    SimpleNamespace(get_current_target=lambda: target, get_current_device=int, get_current_stream=int)
)
for operation in [operation for operation, _, name in TABLE if name == "triton"]:
    import_module(f"common.ops.cuda.{operation}").launch = compiled
batch = ball_batch()
batch.grid.neighbors(27)  # the kernels do not run, and so would leave it unset
with use_backend("triton"):
    CUNet(depth=1)(batch).sum().backward()
    with torch.no_grad():
        load_upsampler("default")(batch)
neighbor_table.neighbor_table(batch.grid.coords, batch.grid.samples, 7)
voxel_mean.voxel_mean(batch.rgb, batch.grid.members, False)
with patch.object(torch.Tensor, "cumsum", lambda marks, _: torch.ones_like(marks)):
    voxelize.voxelize([batch.xyz.double()], (0, 0, 0), 1)
conv._WORTH_SORTING = 0
planes = torch.zeros(len(batch.grid.coords), 4, 32, requires_grad=True)
ridge_field.ridge_field(planes, planes[:, :3], batch.grid.members, batch.guide.color, batch.guide.kind).sum().backward()
x, weight = (
    torch.zeros(*shape, 64, dtype=torch.bfloat16, requires_grad=True) for shape in (planes.shape[:1], (27, 64))
)
conv.conv(x, batch.grid.voxels._replace(plans={}), weight, None, math.inf, None, None, False).sum().backward()
points = torch.zeros(8192, 3), torch.tensor([0, 8192])
farthest_points.farthest_points(*points, torch.tensor([0, 9]), 9)
ball_query.ball_query(*points, *points, 1, 64)
nearest_points.nearest_points(*points, *points, 3)
