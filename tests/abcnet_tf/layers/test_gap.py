import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.ops.packing import create_packing
from abcnet_tf.layers import DenseBlock, GAPLayer, Graph
from tests.helpers.gap_reference import compute_reference_outputs, make_masked_features, randomize_weights

pytestmark = pytest.mark.usefixtures("shape_mode")

K = 4
WIDTH = 3
#: Narrow heads, wide heads and a single head, which cover both memory layouts.
SIZES = [{"width": WIDTH, "heads": 2}, {"width": 64, "heads": 2}, {"width": WIDTH, "heads": 1}]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("options", [{}, {"merge": "max"}, {"anchored": True}, {"normalize": False, "anchored": True}])
def test_outputs_match_the_equations(options, size, training):
    features, mask = make_masked_features()
    layer = GAPLayer(k=K, **size, **options)
    layer.build(features.shape)
    expected_outputs = compute_reference_outputs(randomize_weights(layer), features, mask, training)
    actual_outputs = layer(features, mask=mask, return_coefficients=True, training=training)
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("size", SIZES)
def test_edge_features_are_appended_to_the_differences(size, normalize):
    features, mask = make_masked_features()
    packing = create_packing(tf.constant(mask))
    rows = packing.pack_rows(features)
    graph = Graph(packing, rows, K)
    layer = GAPLayer(k=K, **size, normalize=normalize)
    attention, _ = layer(rows, graph=graph, edges=rows * graph.gather_neighbours(rows), training=True)
    expected = compute_reference_outputs(layer, features, mask, True, compute_pair_features=np.multiply)
    np.testing.assert_allclose(packing.unpack_rows(attention), expected.attention, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", SIZES)
def test_training_gradient_matches_finite_differences_of_the_equations(size):
    features, mask = make_masked_features()
    layer = GAPLayer(k=K, **size)
    layer.build(features.shape)
    rng = np.random.default_rng(2)
    direction = rng.normal(size=features.shape)
    loss_weights = rng.normal(size=(2, *mask.shape, layer.heads * layer.width))
    with tf.GradientTape() as tape:
        tape.watch(inputs := tf.constant(features))
        loss = tf.reduce_sum(tf.stack(randomize_weights(layer)(inputs, mask=mask, training=True)) * loss_weights)

    def compute_reference_loss(step):
        outputs = compute_reference_outputs(layer, features + step * direction, mask, True)
        return np.sum(loss_weights * [outputs.attention, outputs.graph_features])

    expected = (compute_reference_loss(1e-6) - compute_reference_loss(-1e-6)) / 2e-6
    assert np.sum(direction * tape.gradient(loss, inputs)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("k", [1, 2, 10])
def test_edge_statistics_are_precise_when_events_are_far_apart(k):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(20, 60, 2)) + rng.normal(0, 1000, (20, 1, 2))).astype("float32")
    layer = GAPLayer(WIDTH, k=k)
    layer(features, mask=np.tile(np.arange(60) < 50, (20, 1)), training=True)
    differences = (features[:, :50, None] - features[:, None, :50]).astype(float)
    neighbours = np.argsort(np.sum(differences**2, axis=-1))[..., :k, None]
    edges = np.take_along_axis(differences, neighbours, axis=2).reshape(-1, 2) @ layer.edge_kernel.numpy()
    np.testing.assert_allclose(layer.edge_norm.moving_mean, 0.1 * edges.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(layer.edge_norm.moving_variance, 0.9 + 0.1 * edges.var(axis=0), atol=1e-6)


@pytest.mark.parametrize(("policy", "tolerance"), [("float64", 1e-5), ("mixed_bfloat16", 0.1)])
@pytest.mark.parametrize("anchored", [False, True])
def test_training_outputs_match_the_equations_under_other_dtype_policies(policy, tolerance, anchored):
    features, mask = make_masked_features()
    keras.config.set_dtype_policy(policy)
    try:
        layer = GAPLayer(WIDTH, k=K, anchored=anchored)
        layer.build(features.shape)
    finally:
        keras.config.set_dtype_policy("float32")
    expected = compute_reference_outputs(randomize_weights(layer), features, mask, True)
    attention, _ = layer(features, mask=mask, training=True)
    np.testing.assert_allclose(tf.cast(attention, "float32"), expected.attention, atol=tolerance)


def test_self_vector_has_a_nonzero_gradient():
    keras.utils.set_random_seed(0)
    features, mask = make_masked_features()
    layer = GAPLayer(8, k=K)
    with tf.GradientTape() as tape:
        attention, _ = layer(features, mask=mask, training=True)
        loss = tf.reduce_sum(attention)
    assert np.abs(tape.gradient(loss, layer.self_vector)).max() > 1e-2


def test_keras_mask_propagates_through_a_saved_functional_model(tmp_path):
    inputs = keras.Input((None, 5))
    masked = keras.layers.Masking()(inputs)
    attention, _ = GAPLayer(WIDTH, k=K, heads=2, merge="max")(masked, points=inputs[..., :2])
    model = keras.Model(inputs, keras.layers.GlobalAveragePooling1D()(DenseBlock(4)(attention)))
    randomize_weights(model).save(tmp_path / "model.keras")
    features, mask = make_masked_features()
    expected = [model(event[is_real][None])[0] for event, is_real in zip(features, mask, strict=True)]
    actual = keras.saving.load_model(tmp_path / "model.keras").predict(np.nan_to_num(features), verbose=0)
    assert np.ptp(expected, axis=0).max() > 0
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 0}, "Received: .*k=0"), ({"merge": "mean"}, "Received: merge='mean'"), ({"head": 2}, "head")],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        GAPLayer(8, **options)


@pytest.mark.parametrize(("name", "shape"), [("mask", (3, 5)), ("mask", (3, 9, 1)), ("points", (3, 9, 1))])
def test_mask_or_points_with_a_wrong_shape_are_rejected(name, shape):
    with pytest.raises(ValueError, match=rf"`{name}` must have the shape .* Received: {name}\.shape"):
        GAPLayer(8)(np.ones((3, 9, 5)), **{name: np.ones(shape)})


def test_edges_without_a_graph_are_rejected():
    with pytest.raises(ValueError, match="`edges` requires `graph`"):
        GAPLayer(8, k=K)(np.ones((1, 9, 5)), edges=np.ones((K, 9, 2)))
