"""The shipped models with the factors of every matrix multiplication rounded to TensorFloat-32."""

from importlib.resources import files

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import abcnet_tf
from tests.helpers.tensor_float_32 import emulate_tensor_float_32

HALF_A_POINT = 0.005


def load_sample(model_name):
    if model_name == "pileup":
        return abcnet_tf.load(files("abcnet_tf") / "samples/pileup/dijets.h5")[:20]
    return abcnet_tf.load(abcnet_tf.sample_path("quark-gluon"), "test")[:500]


@pytest.mark.parametrize("model_name", ["quark-gluon", "quark-gluon-kinematic", "pileup"])
def test_shipped_model_loses_less_than_half_a_point(model_name):
    model = abcnet_tf.load_model(model_name)
    batch = load_sample(model_name).padded()
    inputs = {name: batch[name] for name in model.input}
    # A track's class is an input of the pileup model, so only neutral particles are scored.
    selection = batch["mask"] & ~batch["charged"] if model_name == "pileup" else slice(None)
    labels = batch["label"][selection]
    exact = model(inputs).numpy()[selection][:, 1]  # An eager call leaves no trace that the emulation would miss.
    with emulate_tensor_float_32():
        rounded = model(inputs).numpy()[selection][:, 1]
    assert np.any(rounded != exact)
    assert np.mean((rounded > 0.5) == labels) > np.mean((exact > 0.5) == labels) - HALF_A_POINT
    assert roc_auc_score(labels, rounded) > roc_auc_score(labels, exact) - HALF_A_POINT
