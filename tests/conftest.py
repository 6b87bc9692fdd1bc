import os
from pathlib import Path

import pytest
import torch
from engines import running

from common.process import threads, tune
from pointcolor.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared"
REMARKS = "Seed set", "GPU available", "TPU available", "Note: ", "Trained ", "Scored "

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores, and idle threads spin
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
tune()


@pytest.fixture(scope="session")
def data():
    """The real data, which lies beside the repository."""
    if not SHARED.is_dir():
        if os.environ.get("CI"):
            pytest.fail("../shared is missing, and CI must run every test")
        pytest.skip("../shared is missing")
    return SHARED / "data"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["reference", "numba"])
def backend(request):
    with running(request.param), threads(2):
        yield request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def command(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line, and return the line."""

    def run(*arguments):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == 2
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith(REMARKS)]
        assert len(lines) == 1
        return lines[0]

    return run


@pytest.fixture
def brief_learning(monkeypatch):
    """Learn a look in a few steps, as many on any CPU."""
    monkeypatch.setattr("point2color_lightning.adaptation.STEPS", 40)
    monkeypatch.setattr("point2color_lightning.adaptation._WITHOUT_BF16", 1)
