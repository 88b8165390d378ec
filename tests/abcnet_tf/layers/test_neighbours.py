import keras
import numpy as np
import pytest
from keras import ops

from abcnet_tf.core import kinematics
from abcnet_tf.core.ops.packing import create_packing
from abcnet_tf.layers import Graph, NearestNeighbours, nearest_neighbours, pair_features
from tests.helpers.tensor_float_32 import emulate_tensor_float_32

pytestmark = pytest.mark.usefixtures("shape_mode")


def compute_squared_distances(points, metric):
    differences = (points[:, None] - points).astype(float)
    if metric == "delta_r":
        differences[..., 1] = np.angle(np.exp(1j * differences[..., 1]))
    return (differences**2).sum(axis=-1)


def search_exhaustively(points, mask, k, metric):
    neighbours = np.full((*mask.shape, k), -1)
    for event, is_real in enumerate(mask):
        slots = np.flatnonzero(is_real)
        nearest = slots[compute_squared_distances(points[event, slots], metric).argsort(axis=1)[:, :k]]
        neighbours[event, slots, : nearest.shape[1]] = nearest
    return neighbours


@pytest.mark.parametrize("metric", ["euclidean", "delta_r"])
@pytest.mark.parametrize("k", [1, 5, 20])
@pytest.mark.parametrize("seed", range(3))
def test_neighbours_match_an_exhaustive_search(metric, k, seed):
    rng = np.random.default_rng(seed)
    mask = rng.random((4, 12)) < np.array([0, 0.3, 0.6, 1])[:, None]
    points = rng.uniform(-7, 7, (4, 12, 2)) if metric == "delta_r" else rng.normal(1000, 1, (4, 12, 6))
    points = np.where(mask[..., None], points, np.nan).astype("float32")
    actual = nearest_neighbours(points, mask, k, metric)
    np.testing.assert_array_equal(actual, search_exhaustively(points, mask, k, metric))


def test_euclidean_neighbours_in_distant_clusters_are_exact_under_tensor_float_32():
    rng = np.random.default_rng(1)
    points = np.float32(rng.normal(size=(2, 40, 3)) + rng.choice([-10, 10], (2, 40, 1)))
    mask = np.ones((2, 40), bool)
    with emulate_tensor_float_32():
        actual = nearest_neighbours(points, mask, 5)
    np.testing.assert_array_equal(actual, search_exhaustively(points, mask, 5, "euclidean"))


def test_pull_and_among_select_weighted_neighbours_from_the_leading_slots():
    rng = np.random.default_rng(0)
    points = rng.uniform(-3, 3, (20, 2)).astype("float32")
    pull = rng.uniform(1, 9, (20, 1)).astype("float32")
    graph = Graph(create_packing(np.ones((1, 20), bool)), points, 4, "delta_r", among=8, pull=pull)
    distances = np.where(np.arange(20) < 8, compute_squared_distances(points, "delta_r") / pull.T, np.inf)
    np.fill_diagonal(distances, -1)
    np.testing.assert_array_equal(np.transpose(graph.neighbour_slots), distances.argsort(axis=1)[:, :4])


def call_rebuilt_layer(points):
    inputs = [keras.Input((None, 2)), keras.Input((None,), dtype="bool")]
    model = keras.Model(inputs, NearestNeighbours(2, metric="delta_r")(inputs[0], mask=inputs[1]))
    model = keras.Model.from_config(model.get_config())
    return model([np.array([points]), np.ones((1, len(points)), bool)]).numpy()[0].tolist()


def test_layer_wraps_phi():
    assert call_rebuilt_layer([[0, 3.1], [0, 2.5], [0, -3.1]]) == [[0, 2], [1, 0], [2, 0]]


def test_particle_precedes_a_coincident_one():
    assert call_rebuilt_layer([[0, 2.5], [0, 2.5]]) == [[0, 1], [1, 0]]


def test_batch_without_particles_has_no_neighbours():
    neighbours = nearest_neighbours(np.ones((2, 3, 2), "float32"), np.zeros((2, 3), bool), 4)
    np.testing.assert_array_equal(neighbours, np.full((2, 3, 4), -1))


@pytest.mark.parametrize(("k", "metric", "message"), [(0, "delta_r", "k=0"), (2, "cosine", "metric='cosine'")])
def test_invalid_arguments_are_rejected(k, metric, message):
    with pytest.raises(ValueError, match=f"Received: {message}"):
        nearest_neighbours(np.ones((1, 3, 2), "float32"), np.ones((1, 3), bool), k, metric)
    with pytest.raises(ValueError, match=f"Received: {message}"):
        NearestNeighbours(k, metric=metric)


def test_pair_features_match_the_four_momenta():
    pt = np.array([40.0, 10.0])
    points = np.array([[0.1, 3.0], [0.4, 3.4 - 2 * np.pi]])
    mass = kinematics.compute_mass(kinematics.make_massless_p4(pt, *points.T).sum(axis=0))
    points = ops.convert_to_tensor(points, "float32")
    graph = Graph(create_packing(ops.ones((1, 2), "bool")), points, 2, "delta_r")
    self_edges, other_edges = pair_features(graph, points, np.log(pt, dtype="float32")[:, None]).numpy()
    np.testing.assert_allclose(np.exp(other_edges), [[0.5, 5.0, 0.2, mass**2]] * 2, rtol=1e-4)
    assert np.isfinite(self_edges).all()
