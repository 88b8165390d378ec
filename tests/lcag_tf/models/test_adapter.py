import keras
import numpy as np
import pytest
from keras import ops

import lcag_tf
from abcnet_tf import Events
from abcnet_tf.core.errors import InputError
from lcag_tf.models import LCAGLoss

#: Leaves with equal px are siblings.
P4 = np.float32([[1, 1, 0, 3], [1, 0, 1, 3], [2, 0, 0, 3], [1, 0, 0, 3], [2, 1, 0, 3], [2, 0, 1, 3], [1, 1, 1, 3]])
LCAGS = ([[0, 1, 2], [1, 0, 2], [2, 2, 0]], [[0, 2, 2, 1], [2, 0, 1, 2], [2, 1, 0, 2], [1, 2, 2, 0]])
EVENTS = Events(np.array([3, 4]), {"p4": P4}, pairs={"lcag": np.concatenate([np.ravel(lcag) for lcag in LCAGS])})


def make_model(activation=None):
    """Class 1 has the highest logit for a pair with equal px, and class 2 for any other."""
    inputs = [keras.Input((None, 4), name="p4"), keras.Input((None,), dtype="bool", name="mask")]
    px = inputs[0][..., :1]
    head = keras.layers.Dense(3, activation)
    model = keras.Model(inputs, head(ops.abs(px[:, :, None] - px[:, None])))
    head.set_weights([np.float32([[0, -10, 10]]), np.float32([-9, 5, -5])])
    return model


def test_logits_are_decoded_to_trees():
    model = make_model()
    model.compile(loss=LCAGLoss())
    small, large = lcag_tf.predict(model, EVENTS)["lcag"]
    np.testing.assert_equal([small[:3, :3], large], LCAGS)


def test_softmax_model_is_evaluated():
    assert lcag_tf.evaluate(make_model("softmax"), EVENTS).metrics["perfect_lcag"] == 1


def test_model_without_pair_outputs_is_rejected():
    inputs = {"p4": keras.Input((None, 4), name="p4"), "mask": keras.Input((None,), dtype="bool", name="mask")}
    with pytest.raises(InputError, match=r"must be \[events, leaves, leaves, classes\]"):
        lcag_tf.predict(keras.Model(inputs, keras.layers.Dense(3, "softmax")(inputs["p4"])), EVENTS)
