"""The operations between points and rasters, against NumPy and PyTorch's own sampler."""

import numpy as np
import pytest
import torch

from common.ops.bilinear import bilinear
from common.ops.raster_mlp import raster_mlp
from common.ops.rasterize import MOMENTS, rasterize
from common.ops.retouch import TERMS, retouch


def test_rasterize_totals_each_cell_and_skips_the_points_left_out(backend):
    place, values = torch.rand(500, 3) * torch.tensor([7, 5, 900]), torch.randn(2, 500)
    cell = (place[:, 1].int() * 7 + place[:, 0].int() + 35 * (torch.arange(500) % 2)).int()
    cell[(cell == 3) | (torch.rand(500) < 0.2)] = -1
    raster = rasterize(place, cell, values, (2, 5, 7))
    axes = dict(zip("xyz", place.double().numpy().T, strict=True)) | {"1": np.ones(500)}
    for index, at in enumerate(np.ndindex(2, 5, 7)):
        own = (cell == index).numpy()
        assert raster.low[at] == axes["z"][own].min(initial=np.inf)
        assert raster.high[at] == axes["z"][own].max(initial=-np.inf)
        moments = [np.prod([axes[axis][own] for axis in name], 0).sum() for name in MOMENTS]
        np.testing.assert_allclose(raster.moments[:, *at], moments, rtol=1e-12)
        np.testing.assert_allclose(raster.sums[:, *at], values[:, own].sum(1), atol=1e-5)


@pytest.mark.parametrize("channels", [3, 16, 40])
def test_bilinear_reads_as_grid_sample_does_in_values_and_gradients(backend, channels):
    raster, place = torch.randn(5, 7, channels, requires_grad=True), torch.rand(300, 2) * torch.tensor([13, 11]) - 3
    grid = (place / torch.tensor([7, 5]) * 2 - 1)[None, None]
    expected = torch.nn.functional.grid_sample(raster.permute(2, 0, 1)[None], grid, "bilinear", "border", False)[
        0, :, 0
    ].T
    found, upstream = bilinear(raster, place), torch.randn(300, channels)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    gradients = [torch.autograd.grad(one, raster, upstream) for one in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("channels", [5, 16, 40])
@pytest.mark.parametrize("points", [0, 300])
def test_raster_mlp_is_two_layers_on_the_shifted_raster(backend, channels, points):
    code, place, features = torch.randn(5, 7, channels), torch.rand(points, 3) * 5, torch.randn(points, 6)
    first, last, shift = torch.nn.Linear(6, channels), torch.nn.Linear(channels, 3), torch.tensor([1.3, -0.4])
    with torch.no_grad():
        found = raster_mlp(code, place, shift, features, (first.weight.T, first.bias), (last.weight.T, last.bias))
        expected = last((bilinear(code, place[:, :2] + shift) + first(features)).relu())
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_retouch_adds_the_guides_changes_and_then_lights(backend):
    colors, terms, place, guides = (
        torch.rand(300, 3),
        torch.randn(5, 7, TERMS),
        torch.rand(300, 3) * 5,
        torch.rand(2, 300),
    )
    terms[:3, :, 9] = 0
    own = bilinear(terms, place).numpy()
    changed = colors.numpy() + np.einsum("ngc,gn->nc", own[:, :9].reshape(-1, 3, 3), np.r_[np.ones((1, 300)), guides])
    rise = (place[:, 2].numpy() - own[:, 10]).clip(-2.5, 2.5)
    expected = changed * (1 + own[:, 9] * np.sign(rise) * np.log1p(8 * np.abs(rise)))[:, None]
    np.testing.assert_allclose(retouch(colors, terms, place, guides), expected, atol=1e-4)
