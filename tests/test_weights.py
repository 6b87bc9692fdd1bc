import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml
from shapes import ball_batch

import pointcolor
from common import weights
from common.errors import InputError
from common.tiling import predict
from cunet_lightning.network import CUNet
from cunet_lightning.presets import SHIPPED, load_upsampler
from pointcolor.presets import presets


def test_saved_weights_give_the_same_colors(tmp_path):
    network, batch = CUNet(width=8, depth=2, geometry=True), ball_batch()
    network(batch)  # moves batch norm's statistics
    weights.save(tmp_path / "w.safetensors", network)
    assert torch.equal(predict(weights.load(tmp_path / "w.safetensors"), batch), predict(network.eval(), batch))


@pytest.mark.parametrize("name", ["paper", "gated"])
def test_weights_stored_in_format_1_give_the_colors_that_they_gave(name):
    stored = Path(__file__).with_name("stored")
    expected = safetensors.torch.load_file(stored / "format1_colors.safetensors")
    upsampler = pointcolor.Upsampler(weights=stored / f"format1_{name}.safetensors", device="cpu")
    colors = upsampler(expected["low_xyz"], expected["low_rgb"], expected["dense_xyz"], voxel_size=3)
    torch.testing.assert_close(colors, expected[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_are_small_match_their_config_and_have_a_card(name):
    config = yaml.safe_load(presets()[name].read_text())
    assert load_upsampler(name).settings == CUNet(**config["model"]["init_args"]["network"]).settings
    assert SHIPPED[name].stat().st_size < 3_000_000
    assert f"--config {name}" in SHIPPED[name].with_suffix(".md").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 99}, "upgrade pointcolor"),
        ({"architecture": "os:system"}, "is unknown"),
        ({"settings": {"width": 10**6}}, "larger network than it holds"),
        ({"settings": {"width": 4, "depth": 10**6}}, "larger network than it holds"),
    ],
)
def test_a_header_from_elsewhere_is_refused(tmp_path, change, cause):
    network = CUNet(width=4, depth=1)
    header = {weights.KEY: json.dumps(weights.header(network) | change)}
    safetensors.torch.save_file(network.state_dict(), tmp_path / "w.safetensors", header)
    with pytest.raises(InputError, match=cause):
        load_upsampler(tmp_path / "w.safetensors")


def test_diverged_weights_are_refused(tmp_path):
    network = CUNet(width=4, depth=1)
    network.head.last.bias.data[0] = torch.nan
    weights.save(tmp_path / "w.safetensors", network)
    with pytest.raises(InputError, match="not finite"):
        load_upsampler(tmp_path / "w.safetensors")


@pytest.mark.parametrize("suffix", [".pth", ".ckpt"])
def test_a_weights_file_cannot_run_code(tmp_path, suffix):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Touches(), tmp_path / f"w{suffix}")
    with pytest.raises(InputError, match="not weights"):
        load_upsampler(tmp_path / f"w{suffix}")
    assert not (tmp_path / "ran").exists()
