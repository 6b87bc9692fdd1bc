"""The operations on packed point clouds, against brute force in NumPy."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from engines import each_back_end, on_gpu

from common.ops import sample_faces
from common.ops.backends import use_backend
from common.ops.ball_query import ball_query
from common.ops.farthest_points import farthest_points
from common.ops.max_linear import max_linear
from common.ops.mix import SparseMap
from common.ops.nearest_points import nearest_points
from common.ops.splat import splat

SAMPLES, OTHERS = torch.tensor([0, 700, 701, 701, 703, 1003]), torch.tensor([0, 350, 351, 351, 353, 653])


@pytest.fixture(params=["scattered", "tied"])
def xyz(request):
    """Tied points lie on a small lattice, many of them twice."""
    return torch.rand(1003, 3) * 8 if request.param == "scattered" else torch.randint(8, (1003, 3)).float()


def pairs(xyz, others):
    """Yield each other point's row, its sample's first row, and its squared distances to that sample."""
    for (begin, end), (first, last) in zip(pairwise(SAMPLES.tolist()), pairwise(OTHERS.tolist()), strict=True):
        for row in range(first, last):
            yield row, begin, np.square(xyz[begin:end].numpy() - others[row].numpy()).sum(1)


@each_back_end("farthest_points")
def test_each_pick_is_the_first_of_the_farthest_points_left(backend, xyz):
    picks = farthest_points(xyz, SAMPLES, OTHERS)
    for row, begin, squared in pairs(xyz, xyz[picks]):
        if row in OTHERS:
            distance = np.full_like(squared, np.inf)
        assert picks[row] == begin + distance.argmax()
        distance = np.minimum(distance, squared)
        distance[picks[row] - begin] = -1


@each_back_end("farthest_points")
def test_picking_every_point_takes_each_duplicate_once(backend):
    xyz, bounds = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 0, 0], [3, 0, 0], [1, 0, 0]]), torch.tensor([0, 5])
    assert farthest_points(xyz, bounds, bounds).tolist() == [0, 3, 1, 2, 4]


def test_more_picks_than_points_are_refused():
    with pytest.raises(ValueError, match="fewer points"):
        farthest_points(torch.rand(3, 3), torch.tensor([0, 3]), torch.tensor([0, 4]))


@each_back_end("ball_query")
@pytest.mark.parametrize(("radius", "k"), [(1, 4), (2, 20), (50, 33)])
def test_a_ball_holds_the_first_points_inside_it(backend, xyz, radius, k):
    centers = xyz.flip(0)[:653]
    table = ball_query(xyz, SAMPLES, centers, OTHERS, radius, k)
    for row, begin, squared in pairs(xyz, centers):
        assert table[row].tolist() == [*(begin + np.flatnonzero(squared < radius**2)), *[-1] * k][:k]


@each_back_end("nearest_points")
@pytest.mark.parametrize("k", [1, 3, 21])
def test_nearest_points_come_in_order_of_distance_and_then_index(backend, xyz, k):
    k = min(k, 4) if backend == "triton" and not on_gpu(backend) else k  # the interpreter is slow
    wanted = xyz.flip(0)[:653] * 2 - 4
    table, distances = nearest_points(xyz, SAMPLES, wanted, OTHERS, k)
    for row, begin, squared in pairs(xyz, wanted):
        assert table[row].tolist() == [*(begin + squared.argsort(kind="stable")), *[-1] * k][:k]
        assert distances[row].tolist() == [*np.sort(squared), *[np.inf] * k][:k]


def test_interpolation_weighs_by_inverse_squared_distance_within_a_sample(backend):
    known, wanted = torch.tensor([[0.0, 0, 0], [3, 0, 0], [1, 0, 0]]), torch.tensor([[1.0, 0, 0], [3, 0, 0], [0, 0, 0]])
    bounds = torch.tensor([0, 2, 3])
    blend = SparseMap.interpolation(*nearest_points(known, bounds, wanted, bounds, 3), 3)
    torch.testing.assert_close(blend(torch.tensor([[10.0], [20], [7]])), torch.tensor([[12.0], [20], [7]]))


def derivatives(function, *inputs):
    """Return a result, its gradients, and the gradients of a penalty on those."""
    torch.manual_seed(1)
    out = function(*inputs)
    first = torch.autograd.grad((out.sin() * torch.randn(out.shape)).sum(), inputs, create_graph=True)
    return out, first, torch.autograd.grad(sum(gradient.square().sum() for gradient in first), inputs)


@pytest.mark.parametrize("width", [3, 16, 37])
def test_mix_is_a_matrix_product_to_the_second_derivative(backend, width):
    matrix = SparseMap(torch.randint(50, (120,)).int(), torch.randint(70, (120,)).int(), torch.randn(120), (50, 70))
    dense = torch.zeros(50, 70).index_put_((matrix.rows, matrix.columns), matrix.weights, accumulate=True)
    values = torch.randn(70, width, requires_grad=True)
    torch.testing.assert_close(derivatives(matrix, values), derivatives(dense.matmul, values), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("depth", "width"), [(5, 3), (16, 32), (40, 50)])
@pytest.mark.parametrize("threads", [1, 2])
def test_max_linear_is_a_layer_and_a_maximum_to_the_second_derivative(backend, set_threads, depth, width, threads):
    set_threads(threads)
    sizes = [1, 95, 96, 2, 250, 1, 1, 64, 7]
    x, weight = torch.randn(sum(sizes), depth, requires_grad=True), (torch.randn(depth, width) / 6).requires_grad_()
    found = derivatives(lambda *both: max_linear(*both, torch.tensor([0, *sizes]).cumsum(0)), x, weight)
    plain = derivatives(lambda x, w: torch.stack([part.max(0).values for part in (x @ w).split(sizes)]), x, weight)
    torch.testing.assert_close(found, plain, atol=1e-3, rtol=1e-4)


def test_the_first_of_equal_rows_takes_the_gradient(backend):
    x = torch.ones(200, 1, requires_grad=True)
    max_linear(x, torch.ones(1, 1), torch.tensor([0, 150, 200])).sum().backward()
    assert x.grad.nonzero()[:, 0].tolist() == [0, 150]


def test_a_near_disc_veils_a_far_one_and_north_is_up(backend):
    view = torch.tensor([[0.75, 0.75, 2], [0.75, 0.6, 1], [0.75, 0.75, 3], [-0.75, -0.75, 0]])
    image = splat(view, torch.tensor([0, 4]), 4, 0.3, 2)(torch.eye(4)).view(4, 4, 4)
    expected = torch.zeros(4, 4, 4)
    expected[0, 3], expected[3, 0] = torch.tensor([0.25, 0.75, 0, 0]), torch.tensor([0, 0, 0, 1])
    torch.testing.assert_close(image, expected)


@each_back_end("splat", but=["numba"])
@pytest.mark.parametrize(("pixels", "radius", "k"), [(64, 0.02, 10), (37, 0.21, 3), (128, 0.0625, 10)])
def test_back_ends_give_the_same_images_and_color_gradients(backend, pixels, radius, k):
    view = torch.rand(1003, 3) * 2.2 - torch.tensor([1.1, 1.1, 0])
    view[:, 2] = view[:, 2].round(decimals=1)
    colors, upstream, results = torch.rand(1003, 3, requires_grad=True), torch.randn(5 * pixels**2, 3), []
    for name in ("numba", backend):
        with use_backend(name):
            image = splat(view, SAMPLES, pixels, radius, k)(colors)
        results.append((image, *torch.autograd.grad(image, colors, upstream)))
    assert results[0][0].count_nonzero() > 1000
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.mark.parametrize("textured", [True, False])
def test_sampled_faces_equal_the_references(textured):
    corners, counts = torch.randn(50, 3, 3, dtype=torch.float64), torch.randint(0, 40, (50,))
    paint = torch.rand(50, 3, 2, dtype=torch.float64) * 3 - 1 if textured else torch.rand_like(corners)
    texture = torch.randint(0, 256, (7, 12, 3), dtype=torch.uint8) if textured else None
    arguments = corners, paint, texture, counts, torch.rand(2, int(counts.sum()), dtype=torch.float64)
    torch.testing.assert_close(sample_faces.sample_faces(*arguments), sample_faces.reference(*arguments))
