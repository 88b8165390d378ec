"""Computations to compare between backends. `python -m tests.helpers.jax_cases OUT.npz` saves their results."""

import sys

import keras
import numpy as np

import abcnet_tf
from abcnet_tf.layers import GAPLayer, JetFeatures, NearestNeighbours
from abcnet_tf.models import ResidualNetwork, Tagger
from tests.helpers.design import add_pileup_inputs, make_random_particles
from tests.helpers.gap_reference import make_masked_features, randomize_weights


def run_training_step(model, inputs, labels, loss):
    """Return all weights after one SGD step, flattened."""
    model.compile(keras.optimizers.SGD(0.1), loss, run_eagerly=keras.backend.backend() == "tensorflow")
    model.train_on_batch(inputs, labels)
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def create_symbolic_inputs():
    return keras.Input((None, 5)), keras.Input((None,), dtype="bool")


def find_neighbours():
    features, mask = create_symbolic_inputs()
    model = keras.Model([features, mask], NearestNeighbours(4)(features, mask=mask))
    return model.predict_on_batch(list(make_masked_features()))


def train_gap_layer():
    features, mask = create_symbolic_inputs()
    outputs = keras.layers.Concatenate()(GAPLayer(3, k=4, heads=2)(features, mask=mask))
    model = randomize_weights(keras.Model([features, mask], keras.ops.sum(outputs, axis=(1, 2)) / 50))
    return run_training_step(model, list(make_masked_features()), np.ones(3), "mse")


def train_tagger():
    model = Tagger(features=JetFeatures(), network=ResidualNetwork(blocks=1, width=8, gap_width=4))
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.2, weight.shape))
    batch = make_random_particles([7, 3, 14, 1], 16)
    return run_training_step(model, batch, np.arange(4) % 2, "sparse_categorical_crossentropy")


def predict_pileup():
    model = abcnet_tf.load_model("pileup")
    batch = add_pileup_inputs(make_random_particles([7, 3, 14, 1], 16))
    return model.predict_on_batch({name: batch[name] for name in model.input})


JAX_CASES = (find_neighbours, train_gap_layer, train_tagger, predict_pileup)

if __name__ == "__main__":
    np.savez(sys.argv[1], backend=keras.backend.backend(), **{case.__name__: case() for case in JAX_CASES})
