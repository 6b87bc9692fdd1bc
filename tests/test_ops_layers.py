import math

import pytest
import torch
from engines import each_back_end, on_gpu
from shapes import ball_batch

from common.data.guides import GuideMix
from common.ops.backends import use_backend
from common.ops.conv import conv
from common.ops.describe import NOISE_FLOOR, describe
from common.ops.neighbor_table import Voxels, neighbor_table
from common.ops.pin import pin
from common.ops.point_mlp import point_mlp
from common.ops.ridge_field import ridge_field
from common.ops.roughness import roughness
from common.ops.spread import spread


def assert_agrees(backend, function, *inputs):
    """Compare with the reference, with and without autograd, and in gradients under a random upstream gradient."""
    found, upstream = [], None
    for name in ("reference", backend):
        with use_backend(name):
            with torch.no_grad():
                found.append([function(*inputs)])
            if backend != "torchsparse" or on_gpu(backend):  # it has no backward pass on the CPU
                leaves = [values.clone().requires_grad_() for values in inputs]
                out = function(*leaves)
                upstream = torch.randn_like(out) if upstream is None else upstream
                found[-1] += out, *torch.autograd.grad(out, leaves, upstream)
    for expected, actual in zip(*found, strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-5 * float(expected.detach().abs().max()))


def batch_for(backend, **options):
    """Return a smaller ball for Triton's interpreter, which is slow."""
    return ball_batch(4 if backend == "triton" and not on_gpu(backend) else 12, **options)


@each_back_end("conv")
def test_conv_is_a_dense_convolution_read_at_the_occupied_voxels(backend):
    coords = (torch.rand(9, 9, 9) < 0.25).nonzero()
    x, weight, bias = torch.randn(len(coords), 5), torch.randn(27, 5, 6), torch.randn(6)
    volume = torch.zeros(9, 9, 9, 5).index_put_(tuple(coords.T), x)
    kernel = weight.view(3, 3, 3, 5, 6).permute(4, 3, 2, 1, 0)  # the offset along x runs fastest
    dense = torch.nn.functional.conv3d(volume.permute(3, 0, 1, 2), kernel, bias, padding=1)
    voxels = Voxels(coords - 4, torch.tensor([0, len(coords)]), {})
    torch.testing.assert_close(conv(x, voxels, weight, bias), dense[:, *coords.T].T, atol=1e-4, rtol=1e-4)


@each_back_end("conv", but=["reference", "numba"])
@pytest.mark.parametrize(
    "case", [((), 1, 32, 48), ((3,), 1, 3, 5), ((3,), 7, 16, 16), ((), 19, 3, 5), ((), 27, 40, 20)]
)
def test_optional_conv_back_ends_agree(backend, case, monkeypatch):
    if backend == "triton" and case[1] > 7:
        monkeypatch.setattr("common.ops.cuda.conv._WORTH_SORTING", 0)
    test_conv_back_ends_agree(backend, *case)


@pytest.mark.parametrize("backend", ["numba"], indirect=True)
@pytest.mark.parametrize("signals", [(), (3,)])
@pytest.mark.parametrize("stencil", [1, 7, 19, 27])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 5), (16, 16), (32, 48), (64, 64)])
def test_conv_back_ends_agree(backend, signals, stencil, inputs, outputs):
    voxels = batch_for(backend, ratio=2).grid.voxels
    count = len(voxels.coords)
    x, weight = torch.randn(count, *signals, inputs), torch.randn(stencil, inputs, outputs) / math.sqrt(inputs)
    bias, skip = torch.randn(outputs), torch.randn(count, *signals, outputs)
    assert_agrees(backend, lambda x, w: conv(x, voxels, w), x, weight)
    assert_agrees(backend, lambda x, w, b, s: conv(x, voxels, w, b, skip=s, relu=True), x, weight, bias, skip)

    def fused(x, weight, bias, skip, gate):
        return conv(x, voxels, weight, bias, bound=1.5, gate=gate, skip=skip, relu=True)

    for gate in (torch.randn(count, 1), torch.randn(count, outputs)):
        assert_agrees(backend, fused, x, weight, bias, skip, gate)


@each_back_end("conv", but=["reference"])
@pytest.mark.parametrize("count", [1, 2, 13, 193])
def test_conv_on_fewer_voxels_than_a_block_or_a_tile(backend, count):
    voxels = Voxels(ball_batch(ratio=2).grid.coords[:count], torch.tensor([0, count]), {})
    assert_agrees(backend, lambda x, w: conv(x, voxels, w), torch.randn(count, 16), torch.randn(7, 16, 80))


@each_back_end("ridge_field", but=["reference"])
@pytest.mark.parametrize("ridges", [5, 16, 32])
def test_ridge_field_back_ends_agree_and_keep_means(backend, ridges):
    batch = batch_for(backend, mix=GuideMix(0, subset=1))
    members, voxels = batch.grid.members, len(batch.grid.coords)
    planes, basis, base = torch.randn(voxels, 4, ridges), torch.randn(voxels, 3, ridges), torch.rand(voxels, 3)
    centered = torch.arange(voxels) % 2 == 0
    assert_agrees(backend, lambda *given: ridge_field(*given, members, base, centered), planes, basis)
    sums = torch.zeros(voxels, 3).index_add(0, members.parent, ridge_field(planes, basis, members, base, centered))
    kept = (sums - base * members.counts[:, None]).abs().amax(1) < 1e-3
    assert kept[centered].all()
    assert not kept[~centered].all()


@each_back_end("point_mlp", but=["reference"])
@pytest.mark.parametrize(("hidden", "inner"), [(32, 16), (16, 8), (6, 3)])
def test_point_mlp_back_ends_agree(backend, hidden, inner):
    members = batch_for(backend).grid.members
    shapes = (len(members.counts), hidden), (3, hidden), (hidden, inner), (inner,), (inner, 3), (3,)
    base = torch.rand(len(members.counts), 3)
    assert_agrees(backend, lambda *p: point_mlp(*p[:2], p[2:4], p[4:], members, base), *map(torch.randn, shapes))


@each_back_end("describe", but=["reference"])
@pytest.mark.parametrize("kind", ["mean", "holed", "lossy", "subset"])
@pytest.mark.parametrize("tiny", [True, False])
def test_describe_back_ends_agree(backend, kind, tiny):
    mix, found = GuideMix(**{"mean": 0, kind: 1}), []
    batch = ball_batch(1, mix=mix) if tiny else batch_for(backend, mix=mix)
    for name in ("reference", backend):
        with use_backend(name):
            found.append(describe(batch.grid.members, batch.guide, batch.grid.neighbors()))
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(("ratio", "kind"), [(3, "subset"), (3, "picked"), (40, "subset")])
def test_the_back_ends_agree_on_spreading_pinning_and_roughness(ratio, kind):
    batch, found = ball_batch(ratio=ratio, mix=GuideMix(**{"mean": 0, kind: 1})), []
    guide, table, members = batch.guide, batch.grid.neighbors(), batch.grid.members
    colors, rows = torch.rand_like(batch.rgb), torch.arange(0, len(table), 2)
    samples = members._replace(offset=members.offset.roll(7, 0))
    for name in ("reference", "numba"):
        with use_backend(name):
            filled = spread(guide.color, torch.arange(len(table)) % 9 == 0, guide.offset, table)
            rough = 100 * roughness(guide.color, guide.offset, rows, table)
            found.append((filled, rough, pin(colors, members, batch.rgb, samples)))
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-3)


def test_a_point_at_a_sample_takes_its_color(backend):
    batch = ball_batch()
    pinned = pin(torch.rand_like(batch.rgb), batch.grid.members, batch.rgb, batch.grid.members)
    torch.testing.assert_close(pinned, batch.rgb, atol=1e-4, rtol=0)


def test_describe_recovers_a_linear_ramp(backend):
    coords = torch.ones(5, 5, 5).nonzero()
    slope, batch = torch.randn(3, 3) / 20, ball_batch()
    members = batch.grid.members._replace(
        parent=torch.arange(125).int(),
        order=torch.arange(125).int(),
        starts=torch.arange(126).int(),
        offset=torch.zeros(125, 3),
    )
    guide = batch.guide.absent(125, "cpu")._replace(color=coords.float() @ slope)
    seen = describe(members, guide, neighbor_table(coords, torch.tensor([0, 125])))
    assert seen.contrast[62] > NOISE_FLOOR
    torch.testing.assert_close(seen.differences[62, :, 27:30] * seen.contrast[62], slope.T, rtol=0.03, atol=1e-5)
