"""Point2color's networks and losses."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from surveys import town

from common import weights
from common.batch import ATTRIBUTES, collate, make_batch
from common.ops.backends import use_backend
from common.ops.packed import sample_sums
from point2color_lightning import geometry, losses
from point2color_lightning.critics import ImageCriticSettings, PointCriticSettings
from point2color_lightning.generator import PointNet2
from point2color_lightning.geometry import Camera, Level
from point2color_lightning.module import Point2ColorModule

LEVELS = Level(0.5, 3, 8, (8, 16)), Level(0.5, 9, 8, (16, 16, 20))


def patch(seed=0, density=0.4):
    xyz, rgb = map(torch.from_numpy, town(30, density, seed))
    return make_batch(xyz, None, (0, 0, 0), 2.0, 0.5, rgb=rgb / 255 + 0.1 * torch.rand(len(rgb), 3))


def small(point=1.0, image=1.0, scores="patch", **settings):
    generator = PointNet2(levels=LEVELS, summary=(16, 24), decoder=((16,), (16,), (8,)), head=(8,), dropout=0)
    critics = PointCriticSettings(point, LEVELS, 8, scores), ImageCriticSettings(image, (4, 8))
    return Point2ColorModule(generator, "", *critics, Camera(30, 16, 2, 4), **settings)


@pytest.fixture
def batch():
    return collate([patch(0), patch(1, 0.25)])


def scores(*samples):
    return torch.tensor([one for sample in samples for one in sample]), torch.tensor([0, *map(len, samples)]).cumsum(0)


@pytest.mark.parametrize(("objective", "critic", "generator"), [("wasserstein", -5, 1.5), ("least_squares", 4.75, 7)])
def test_adversarial_losses_are_the_formulas_with_each_sample_counting_once(objective, critic, generator):
    real, fake = scores([3.0], [4.0, 4.0]), scores([-2.0], [0.0, -2.0])
    assert losses.critic_loss(real, fake, objective) == critic
    assert losses.generator_loss(fake, objective) == generator


def test_the_penalty_takes_one_norm_over_each_whole_sample():
    slopes, bounds = torch.randn(10, 3), torch.tensor([0, 3, 10])

    def critic(x):
        return sample_sums(x * slopes, bounds), torch.arange(3)

    expected = np.mean([(slopes[:3].norm() - 1) ** 2, (slopes[3:].norm() - 1) ** 2])
    assert losses.gradient_penalty(critic, torch.rand(10, 3), torch.rand(10, 3), bounds) == pytest.approx(expected)


def test_the_penalty_looks_at_one_blend_a_sample():
    seen, bounds = [], torch.arange(4)

    def critic(x):
        seen.append(x.detach().flatten(1))
        return x.square().sum((1, 2, 3)), bounds

    penalty = losses.gradient_penalty(critic, torch.ones(3, 3, 4, 4), torch.zeros(3, 3, 4, 4), bounds)
    shares = seen[0][:, 0]
    assert (seen[0] == shares[:, None]).all() and len(shares.unique()) == 3 and 0 < shares.min() < shares.max() < 1
    torch.testing.assert_close(penalty, (2 * shares * 48**0.5 - 1).square().mean())


def test_l1_counts_only_scored_points():
    fake, real = torch.tensor([[0.2, 0.2, 0.8], [0, 0, 0]]), torch.tensor([[0.5, 0.5, 0.5], [1, 1, 1]])
    assert losses.point_l1(fake, real, torch.tensor([True, False])) == pytest.approx(0.3)


@pytest.mark.parametrize("term", ["point_l1", "image_l1", "point_gan", "image_gan"])
def test_each_term_moves_the_points_colors_the_right_way(batch, term):
    module, colors = small(), torch.full_like(batch.rgb, 0.5).requires_grad_()
    real = module.views(batch.rgb, batch)
    (gradient,) = torch.autograd.grad(module.generator_terms(real, module.views(colors, batch), batch)[term], colors)
    assert (gradient.abs().sum(1) > 0).float().mean() > 0.2
    step, (name, kind) = -1e-3 * gradient / gradient.abs().max(), term.split("_")
    if kind == "l1":
        assert torch.cosine_similarity(step.flatten(), (batch.rgb - colors).flatten(), 0) > 0.5
    else:
        before, after = (module.critics[name](module.views(one, batch)[name], batch) for one in (colors, colors + step))
        assert after[0].mean() > before[0].mean()


@pytest.mark.parametrize("objective", ["wasserstein", "least_squares"])
def test_critics_learn_to_score_real_above_fake_and_leave_the_generator_alone(batch, objective):
    module = small(objective=objective)
    real, fake = module.views(batch.rgb, batch), module.views(module(batch), batch)
    optimizer = torch.optim.Adam(module.critics.parameters(), 5e-3)
    for _ in range(40):
        optimizer.zero_grad()
        sum(module.critic_terms(real, fake, batch).values()).backward()
        optimizer.step()
    for name, critic in module.critics.items():
        assert critic(real[name], batch)[0].mean() > critic(fake[name], batch)[0].mean() + 0.2
    assert all(parameter.grad is None for parameter in module.network.parameters())


@pytest.mark.parametrize(("name", "kind"), [("point", "patch"), ("point", "point"), ("image", "patch")])
def test_the_penaltys_weight_gradients_equal_the_references(batch, name, kind):
    module, fake, found = small(scores=kind), torch.rand_like(batch.rgb), []
    for backend in ("reference", "numba"):
        torch.manual_seed(1)
        batch.grid.plans.clear()
        with use_backend(backend):
            terms = module.critic_terms(module.views(batch.rgb, batch), module.views(fake, batch), batch)
        matrices = [one for one in module.critics[name].parameters() if one.ndim > 1]
        found.append(torch.autograd.grad(terms[f"{name}_penalty"], matrices))
    assert all(gradient.abs().max() > 1e-3 for gradient in found[0])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_a_patch_is_colored_and_judged_apart_from_its_batch(batch):
    module, alone = small(), patch(1, 0.25)
    colors = module(batch)
    torch.testing.assert_close(colors[batch.samples[1] :], module(alone), atol=1e-5, rtol=0)
    for name, critic in module.critics.items():
        together, bounds = critic(module.views(colors, batch)[name], batch)
        single, _ = critic(module.views(module(alone), alone)[name], alone)
        torch.testing.assert_close(together[bounds[1] :], single, atol=1e-4, rtol=0)


def test_set_abstraction_is_pointnets_layers_on_gathered_balls():
    batch, layer = patch(), small().critics["point"].encoder[0]
    (grouping,) = geometry.groupings(batch, LEVELS[:1])
    xyz, rows = grouping.points.xyz, []
    for center in grouping.centers.xyz:
        ball = ((xyz - center).norm(dim=1) < 3).nonzero()[:8, 0]
        hidden = layer.first(torch.cat([batch.rgb[ball], (xyz[ball] - center) / 3], 1)).relu()
        rows.append(layer.pool.last(hidden).relu().amax(0))
    torch.testing.assert_close(layer(batch.rgb, grouping), torch.stack(rows), atol=1e-5, rtol=0)


def test_geometry_is_worked_out_once_for_all_networks_and_passes(batch, monkeypatch):
    calls = []
    for name in ("farthest_points", "ball_query", "nearest_points", "splat"):
        original = getattr(geometry, name)
        monkeypatch.setattr(geometry, name, lambda *given, f=original: calls.append(f.__name__) or f(*given))
    module = small()
    real, fake = module.views(batch.rgb, batch), module.views(module(batch), batch)
    module.critic_terms(real, fake, batch)
    module.generator_terms(real, fake, batch)
    assert sorted(calls) == ["ball_query"] * 2 + ["farthest_points"] * 2 + ["nearest_points"] * 2 + ["splat"]


@pytest.mark.parametrize(
    ("settings", "critic", "generator"),
    [
        ({"point": 0}, "image_critic image_penalty", "point_l1 image_l1 image_gan"),
        ({"image": 0, "image_l1": 0, "penalty": 0}, "point_critic", "point_l1 point_gan"),
        ({"point": 0, "image": 0}, "", "point_l1 image_l1"),
    ],
)
def test_what_is_switched_off_is_not_computed(batch, settings, critic, generator):
    module = small(**settings)
    views = module.views(batch.rgb, batch)
    assert list(module.critic_terms(views, views, batch)) == critic.split()
    assert list(module.generator_terms(views, views, batch)) == generator.split()


def test_the_default_generator_has_the_scripts_widths_and_halves_the_points():
    network, batch = PointNet2(), patch()
    widths = [layer.out_features for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
    assert widths == [64, 64, 128, 128, 128, 256, 256, 512, 1024, 256, 256, 256, 128, 128, 128, 128, 128, 128, 3]
    assert [len(one.centers.xyz) for one in geometry.groupings(batch, network.levels)] == [180, 90]
    assert network(batch).shape == (360, 3)


def test_a_generator_stored_in_format_1_gives_the_colors_that_it_gave():
    stored = Path(__file__).with_name("stored")
    expected = safetensors.torch.load_file(stored / "format1_pointnet2_colors.safetensors")
    attributes = dict(zip(ATTRIBUTES, expected["attributes"].T, strict=True))
    batch = make_batch(expected["xyz"], None, (0, 0, 0), 2.0, 0.5, attributes=attributes)
    colors = weights.load(stored / "format1_pointnet2.safetensors")(batch)
    torch.testing.assert_close(colors, expected["colors"], atol=1e-5, rtol=0)
