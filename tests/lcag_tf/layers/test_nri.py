"""The NRI's layers against the paper's equations, which are evaluated in NumPy for one event at a time."""

from itertools import batched

import keras
import numpy as np
import pytest

from lcag_tf.layers import EdgeToNode, NodeToEdge, NRIBlock, NRIEncoder

pytestmark = pytest.mark.usefixtures("shape_mode")

MASK = np.array([[1, 1, 0, 1, 1], [0, 1, 1, 0, 0]], bool)
PAIR_MASK = MASK[:, :, None] & MASK[:, None, :]
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def make_padded_inputs(mask, feature_count):
    """Return random features for each entry of `mask`, with NaN on padding."""
    values = np.random.default_rng(0).normal(size=(*mask.shape, feature_count)).astype("float32")
    values[~mask] = np.nan
    return values


def remove_padding(values, event):
    """Return the nodes or the edges of the real leaves of one event."""
    values = np.asarray(values)[event]
    return values[np.ix_(*[MASK[event]] * (values.ndim - 1))]


def randomize_weights(layer, inputs):
    """Build `layer`, randomize all of its weights, including biases and moving statistics, and return it."""
    layer(inputs, MASK)
    rng = np.random.default_rng(1)
    for weight in layer.weights:
        is_variance = "variance" in weight.name
        weight.assign(rng.uniform(0.5, 2, weight.shape) if is_variance else rng.normal(0, 0.4, weight.shape))
    return layer


def apply_elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def concatenate_pairs(nodes):
    return np.array([[np.concatenate([first, second]) for second in nodes] for first in nodes])


def get_joint_weights(to_edge, *other_layers):
    """Return the kernel and the bias of the single dense layer that the paper applies to a concatenation."""
    kernel = np.concatenate([layer.kernel.numpy() for layer in (to_edge.first, to_edge.second, *other_layers)])
    return kernel, to_edge.first.bias


def apply_reference_mlp(mlp, x, first_weights=()):
    weights = [*first_weights, *(weight for step in mlp.steps for weight in step.weights)]
    for w1, b1, w2, b2, gamma, beta, mean, variance in batched(map(np.asarray, weights), 8, strict=True):
        x = (apply_elu(apply_elu(x @ w1 + b1) @ w2 + b2) - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    return x


def apply_reference_block(block, edges, aggregate=np.mean):
    nodes = apply_reference_mlp(block.node_mlp, aggregate(apply_reference_mlp(block.edge_mlp, edges), axis=1))
    joined = np.concatenate([concatenate_pairs(nodes), edges], axis=-1)
    return apply_reference_mlp(block.joined_mlp, joined, get_joint_weights(block.to_edge, block.skip))


def test_node_to_edge_matches_the_reference():
    nodes = make_padded_inputs(MASK, 3)
    layer = randomize_weights(NodeToEdge(4), nodes)
    kernel, bias = get_joint_weights(layer)
    for event in range(2):
        expected = concatenate_pairs(remove_padding(nodes, event)) @ kernel + bias
        np.testing.assert_allclose(remove_padding(layer(nodes, MASK), event), expected, **TOLERANCE)


def test_node_to_edge_is_zero_on_padding():
    nodes = make_padded_inputs(MASK, 3)
    assert not np.asarray(randomize_weights(NodeToEdge(4), nodes)(nodes, MASK))[~PAIR_MASK].any()


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize("self_edges", [True, False])
def test_edge_to_node_matches_the_reference(aggregation, self_edges):
    edges = make_padded_inputs(PAIR_MASK, 3)
    nodes = EdgeToNode(aggregation, self_edges=self_edges)(edges, MASK)
    for event in range(2):
        rows = remove_padding(edges, event)
        terms = [row if self_edges else np.delete(row, index, axis=0) for index, row in enumerate(rows)]
        np.testing.assert_allclose(remove_padding(nodes, event), getattr(np, aggregation)(terms, axis=1), **TOLERANCE)


@pytest.mark.parametrize(("aggregation", "extra_mlps"), [("mean", 0), ("sum", 1)])
def test_block_matches_the_reference(aggregation, extra_mlps):
    edges = make_padded_inputs(PAIR_MASK, 3)
    block = randomize_weights(NRIBlock(6, aggregation=aggregation, extra_mlps=extra_mlps, dropout=0.3), edges)
    for event in range(2):
        expected = apply_reference_block(block, remove_padding(edges, event), getattr(np, aggregation))
        np.testing.assert_allclose(remove_padding(block(edges, MASK), event), expected, **TOLERANCE)


@pytest.mark.parametrize("blocks", [0, 2])
def test_encoder_matches_the_reference(blocks):
    leaves = make_padded_inputs(MASK, 4)
    encoder = randomize_weights(NRIEncoder(3, 6, blocks=blocks, initial_mlps=2, final_mlps=2), leaves)
    nodes = apply_reference_mlp(encoder.leaf_mlp, remove_padding(leaves, 0))
    initial_edges = apply_reference_mlp(encoder.edge_mlp, concatenate_pairs(nodes), get_joint_weights(encoder.to_edge))
    edges = initial_edges
    for block in encoder.blocks:
        edges = apply_reference_block(block, edges)
    edges = apply_reference_mlp(encoder.final_mlp, np.concatenate([edges, initial_edges], axis=-1) if blocks else edges)
    logits = edges @ encoder.logits.kernel.numpy() + encoder.logits.bias.numpy()
    expected = (logits + logits.swapaxes(0, 1)) / 2
    np.testing.assert_allclose(remove_padding(encoder(leaves, MASK), 0), expected, **TOLERANCE)


def test_batch_normalization_excludes_padding():
    edges = np.asarray(NRIBlock(6)(make_padded_inputs(PAIR_MASK, 3), MASK, training=True))[PAIR_MASK]
    np.testing.assert_allclose(edges.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(edges.std(axis=0), 1, atol=1e-2)


def test_user_model_with_the_layers_saves_and_loads(tmp_path):
    nodes = keras.Input((None, 3))
    mask = keras.Input((None,), dtype="bool")
    edges = NRIBlock(5, batch_norm=False, self_edges=False)(NodeToEdge(4)(nodes, mask), mask)
    model = keras.Model([nodes, mask], EdgeToNode("sum")(edges, mask))
    model.save(tmp_path / "model.keras")
    inputs = [make_padded_inputs(MASK, 3), MASK]
    assert model(inputs).shape == (2, 5, 5)
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs))
