from importlib.util import find_spec

import numpy as np
import pytest
import torch
from engines import each_back_end, on_gpu
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.ops import backends, neighbor_table, voxelize
from common.ops.cpu import memory
from common.ops.put_voxels import put_voxels
from common.ops.recenter import recenter
from common.ops.take_rows import take_rows
from common.ops.take_voxels import take_voxels
from common.ops.voxel_mean import voxel_mean

CLOUDS = {
    "one point": lambda: torch.tensor([[0.5, -2.0, 7.0]], dtype=torch.float64),
    "duplicates": lambda: torch.ones(100, 3, dtype=torch.float64),
    "negative": lambda: torch.randn(3000, 3, dtype=torch.float64) * 6,
    "huge": lambda: torch.randn(3000, 3, dtype=torch.float64) * 6 + 2.0**45,
    "far-flung": lambda: torch.randn(3000, 3, dtype=torch.float64) + torch.randint(-2, 3, (3000, 3)) * 1e14,
    "scattered": lambda: torch.randn(3000, 3, dtype=torch.float64) * 1e9,
}


@each_back_end("voxelize")
@pytest.mark.parametrize("cloud", CLOUDS)
def test_voxelize_groups_each_point_under_its_floor(backend, cloud):
    xyz, origin, size = CLOUDS[cloud](), (0.25, -1.0, 3.0), 1.5
    coords, members = voxelize.voxelize([xyz, xyz[::7] + 1], origin, size)
    assert len(coords.unique(dim=0)) == len(coords)
    assert (members[0].counts + members[1].counts).all()
    for points, own in zip((xyz, xyz[::7] + 1), members, strict=True):
        scaled = (points - torch.tensor(origin)) / size
        assert torch.equal(coords[own.parent], scaled.floor().long())
        assert torch.equal(own.order.long(), own.parent.argsort(stable=True))
        assert torch.equal(own.counts.long(), own.parent.bincount(minlength=len(coords)))
        torch.testing.assert_close(own.unsort(own.offset), (scaled % 1 - 0.5).float())


@pytest.mark.parametrize("threads", [1, 2])
def test_voxelize_outgrows_its_hash_set_many_times(threads, set_threads):
    set_threads(threads)
    xyz = torch.rand(150_000, 3, dtype=torch.float64) * 1000
    coords, (members,) = voxelize.voxelize([xyz], (0, 0, 0), 1)
    assert torch.equal(coords[members.parent], xyz.long())
    assert len(coords) == len((xyz.long() @ torch.tensor([1, 1000, 1000_000])).unique())


@each_back_end("voxelize")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_voxelize_refuses_points_off_the_grid(backend, value):
    with pytest.raises(InputError, match="not finite"):
        voxelize.voxelize([torch.tensor([[0, 0, 0], [0, value, 0]], dtype=torch.float64)], (0, 0, 0), 1)


@each_back_end("neighbor_table")
@pytest.mark.parametrize("stencil", [7, 19, 27])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_neighbor_table_finds_what_a_dictionary_finds(backend, cloud, stencil):
    coords = CLOUDS[cloud]()[:600].floor().long().unique(dim=0)
    coords = coords[:40] if backend == "triton" and not on_gpu(backend) else coords  # the interpreter is slow
    coords = coords[torch.randperm(len(coords))]
    rows = {tuple(voxel): row for row, voxel in enumerate(coords.tolist())}
    steps = neighbor_table.STENCILS[stencil]
    expected = torch.tensor([[rows.get((x + a, y + b, z + c), -1) for a, b, c in steps] for x, y, z in rows])
    samples = torch.tensor([0, 1, 2]) * len(coords)
    table = neighbor_table.neighbor_table(coords.repeat(2, 1), samples, stencil)
    assert torch.equal(table, torch.cat([expected, torch.where(expected < 0, -1, expected + len(coords))]))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 4000), st.floats(0.1, 300), st.floats(-1e9, 1e9))
def test_back_ends_agree_on_voxels_and_their_order(count, spread, shift):
    xyz, found = torch.randn(count, 3, dtype=torch.float64) * spread + shift, []
    for name in ("reference", "numba"):
        with backends.use_backend(name):
            coords, (members,) = voxelize.voxelize([xyz], (0, 0, 0), 0.7)
            found.append((coords, *members, neighbor_table.neighbor_table(coords, torch.tensor([0, len(coords)]))))
    torch.testing.assert_close(*found)


@each_back_end("voxelize", but=["reference"])
@pytest.mark.parametrize("reach", [9, 2**20 - 1, 2**20, -(2**20), -(2**20) - 1])
def test_back_ends_agree_on_two_clouds_up_to_and_past_the_reach_of_one_key(backend, reach):
    xyz = torch.cat([torch.zeros(1, 3), reach * torch.eye(3), torch.randn(300, 3) * 4]).double()
    arguments = [xyz, xyz[5::9] + 2], (0, 0, 0), 1
    torch.testing.assert_close(voxelize.voxelize(*arguments), voxelize.reference(*arguments))


@each_back_end("voxel_mean")
def test_voxel_mean_and_take_voxels(backend):
    xyz, values = CLOUDS["negative"](), torch.rand(3000, 4)
    coords, (members, _) = voxelize.voxelize([xyz, xyz[:5] + 1000], (0, 0, 0), 5)
    means = voxel_mean(values, members)
    for voxel in range(len(coords)):
        torch.testing.assert_close(means[voxel], values[members.parent == voxel].mean(0).nan_to_num())
    torch.testing.assert_close(voxel_mean(values[members.order], members, by_voxel=True), means)

    chosen = torch.randperm(len(coords))[:40]
    points, taken = take_voxels(members, chosen)
    assert torch.equal(chosen[taken.parent], members.parent[points])
    assert torch.equal(taken.counts, members.counts[chosen])
    assert torch.equal(taken.unsort(taken.offset), members.unsort(members.offset)[points])

    out, kept = torch.zeros(3000, 3), torch.rand(40) < 0.5
    put_voxels(out, values[points, :3], points, taken, kept)
    assert torch.equal(out, values[:, :3] * torch.isin(members.parent, chosen[kept])[:, None])


@pytest.mark.parametrize("shape", [(50,), (50, 3), (50, 4)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.float32, torch.int64])
def test_take_rows(backend, shape, dtype):
    values, rows = torch.randint(3, shape).to(dtype), torch.randint(50, (80,))
    torch.testing.assert_close(take_rows(values, rows), values[rows])


def test_recenter_keeps_millimeters_at_a_utm_northing(backend):
    xyz = torch.tensor([[271460.301, 3289689.702, 12.003]], dtype=torch.float64)
    torch.testing.assert_close(recenter(xyz, (271460.3, 3289689.7, 12.0)), torch.tensor([[1e-3, 2e-3, 3e-3]]))


def test_every_entry_in_the_table_loads():
    for (operation, _, name), target in backends.TABLE.items():
        if name != "reference" and not find_spec(name.replace("-", "_")):
            continue
        with backends.use_backend(name):
            assert backends.implementation(operation, torch.device("cpu")).__module__ == target.split(":")[0]


def test_a_buffer_is_recycled_only_when_nothing_views_it(monkeypatch):
    monkeypatch.setattr(memory, "_idle", {})
    first = memory.empty(200_000)
    address, view = first.data_ptr(), first[5:].numpy()[5:]
    del first
    second = memory.empty(200_000)
    assert second.data_ptr() != address
    del view
    assert memory.empty(200_000).data_ptr() == address


def test_idle_buffers_stay_within_their_limit(monkeypatch):
    monkeypatch.setattr(memory, "_idle", {})
    monkeypatch.setattr(memory, "IDLE_BYTES", 3_000_000)
    [memory.empty(200_000) for _ in range(10)]
    assert 2_000_000 < sum(len(block) for _, block in memory._idle.values()) <= 3_000_000
    for _ in range(300):
        memory.empty(70_000)
    assert len(memory._idle) == 1
