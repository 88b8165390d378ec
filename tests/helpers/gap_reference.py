"""A NumPy implementation of `GAPLayer`, and inputs to compare the two on. It works with any Keras backend."""

from typing import NamedTuple

import numpy as np


class ReferenceOutputs(NamedTuple):
    attention: np.ndarray
    graph_features: np.ndarray
    self_coefficients: np.ndarray
    coefficients: np.ndarray


def make_masked_features():
    """Return features [3, 9, 5] with NaN on padding, and a mask with 9, 2 and 6 particles in random slots."""
    rng = np.random.default_rng(0)
    mask = rng.permuted(np.arange(9) < np.array([[9], [2], [6]]), axis=1)
    return np.where(mask[..., None], rng.normal(size=(3, 9, 5)), np.nan).astype("float32"), mask


def randomize_weights(layer):
    """Set all weights, including moving statistics, to random values, and return `layer`."""
    rng = np.random.default_rng(1)
    for weight in layer.weights:
        weight.assign(rng.uniform(0.5 if "variance" in weight.name else -1, 1, weight.shape))
    return layer


def compute_reference_outputs(layer, x, mask, training, compute_pair_features=None):
    """Evaluate equations 1 and 2 of the paper for each particle and head, with the weights of `layer`."""
    shape = (layer.heads, layer.width)
    particles = list(zip(*np.nonzero(mask), strict=True))
    neighbours = {}
    for event, i in particles:
        slots = np.flatnonzero(mask[event])
        neighbours[event, i] = slots[np.argsort(np.sum((x[event, i] - x[event, slots]) ** 2, axis=1))][: layer.k]
    edge_keys = [(event, i, j) for event, i in particles for j in neighbours[event, i]]

    def apply_activation(z, name):
        if not layer.normalize:
            return np.maximum(z + getattr(layer, f"{name}_bias").numpy(), 0)
        gamma, beta, moving_mean, moving_variance = getattr(layer, f"{name}_norm").get_weights()
        mean = z.mean(axis=0) if training else moving_mean
        variance = z.var(axis=0) if training else moving_variance
        return np.maximum(gamma * (z - mean) / np.sqrt(variance + 1e-3) + beta, 0)

    centers = np.array([x[event, i] for event, i, _ in edge_keys])
    others = np.array([x[event, j] for event, _, j in edge_keys])
    z = (centers - others) @ layer.edge_kernel.numpy()
    if layer.anchored:
        z += centers @ layer.anchor_kernel.numpy()
    if compute_pair_features is not None:
        z += compute_pair_features(centers, others) @ layer.pair_kernel.numpy()
    edges = dict(zip(edge_keys, apply_activation(z, "edge").reshape(-1, *shape), strict=True))
    points = apply_activation(x[mask] @ layer.point_kernel.numpy(), "point").reshape(-1, *shape)
    a = layer.self_vector.numpy().reshape(shape)
    b = layer.local_vector.numpy().reshape(shape)

    attention, graph_features = np.zeros((2, *mask.shape, *shape))
    self_coefficients = np.zeros((*mask.shape, layer.heads))
    coefficients = np.zeros((*mask.shape, layer.heads, layer.k))
    for point, (event, i) in zip(points, particles, strict=True):
        for head in range(layer.heads):
            y = np.array([edges[event, i, j][head] for j in neighbours[event, i]])
            self_coefficients[event, i, head] = point[head] @ a[head] + layer.coefficient_bias.numpy()[head]
            logits = self_coefficients[event, i, head] + y @ b[head]
            weights = np.exp(np.where(logits > 0, logits, 0.2 * logits))
            coefficients[event, i, head, : len(y)] = weights / weights.sum()
            attention[event, i, head] = np.maximum(weights / weights.sum() @ y, 0)
            graph_features[event, i, head] = y.max(axis=0)

    def merge_heads(values):
        return values.max(axis=2) if layer.merge == "max" else values.reshape(*mask.shape, -1)

    return ReferenceOutputs(merge_heads(attention), merge_heads(graph_features), self_coefficients, coefficients)
