"""Choosing a back end, and what each must refuse. Their results are in the operations' own tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from engines import each_back_end, on_gpu
from shapes import ball, ball_batch, task
from test_network import OURS, PAPER
from test_point2color import patch, small

import pointcolor
from common import weights
from common.batch import collate
from common.errors import InputError
from common.ops import backends
from common.ops.backends import check_backend, use_backend
from cunet_lightning.network import CUNet

CPU = torch.device("cpu")


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_triton_kernels_compile_and_fit_a_gpu(architecture):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    program = [sys.executable, Path(__file__).with_name("compile_triton.py"), str(architecture)]
    run = subprocess.run(program, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    names, shared = zip(*map(str.split, run.stdout.splitlines()), strict=True)
    sources = "".join(path.read_text() for path in Path(backends.__file__).with_name("cuda").glob("*.py"))
    assert set(names) == set(re.findall(r"\blaunch\(\s*(_\w+),", sources))
    assert max(map(int, shared)) <= 99 << 10  # the shared memory of the smallest GPU since sm_80


def test_triton_is_only_used_when_asked_for_and_needs_a_gpu(monkeypatch):
    assert backends.implementation("conv", torch.device("cuda")).__name__ == "reference"
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(InputError, match="needs a CUDA device"):
        check_backend("triton", "cpu")


@pytest.mark.parametrize("name", ["torchsparse", "torch-points-kernels", "numba+pytorch3d"])
def test_a_missing_package_is_named(monkeypatch, name):
    monkeypatch.setattr(backends, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=f"{name.removeprefix('numba+')}' is not installed"):
        pointcolor.Upsampler(device="cpu", backend=name)


def test_of_joined_back_ends_the_first_that_has_an_operation_runs_it():
    with use_backend("triton+reference"):
        found = [backends.implementation(name, CPU).__module__ for name in ("conv", "mix")]
    assert found == ["common.ops.cuda.conv", "common.ops.mix"]


@each_back_end("conv", but=["numba"])
@pytest.mark.parametrize("settings", [PAPER, OURS], ids=["paper", "ours"])
def test_upsampling_weights_from_one_back_end_run_on_another(backend, settings, tmp_path):
    with use_backend("numba"):
        network = CUNet(**settings)
        network(ball_batch())  # moves batch norm's statistics
    weights.save(path := tmp_path / "w.safetensors", network)
    arrays = task(*ball(7), 3)
    found = pointcolor.Upsampler(weights=path, backend=backend)(*arrays)
    assert np.abs(found - pointcolor.Upsampler(weights=path, device="cpu")(*arrays)).max() < 1e-4


@each_back_end("farthest_points", but=["numba", "triton"])
def test_point2color_gives_the_same_colors_on_every_back_end(backend):
    network = small().network
    found = network(collate([patch(0), patch(1)]))
    with use_backend("numba"):
        torch.testing.assert_close(found, network(collate([patch(0), patch(1)])), atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", ["torchsparse"], indirect=True)
def test_what_torchsparse_gets_wrong_is_refused(backend):
    network, batch = CUNet(**PAPER), ball_batch()
    with torch.no_grad(), pytest.raises(InputError, match="voxels across"):
        network(batch._replace(grid=batch.grid._replace(coords=batch.grid.coords << 31, plans={})))
    if not on_gpu(backend):
        with pytest.raises(InputError, match="no backward pass on the CPU"):
            network(batch)
        with torch.no_grad(), pytest.raises(InputError, match="batches above 1"):
            network(collate([batch, batch]))


def test_the_gpu_benchmark_can_be_rehearsed_and_says_that_it_measured_no_gpu():
    program = [sys.executable, Path(__file__).parents[1] / "benchmarks/gpu.py", "--device=cpu", "--points=64"]
    run = subprocess.run(program, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("A rehearsal on the CPU")
    assert run.stdout.count("`triton`") == 15
