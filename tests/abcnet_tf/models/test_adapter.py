import keras
import numpy as np
import onnxruntime
import pytest
from keras import ops
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import abcnet_tf
from abcnet_tf.core.errors import InputError
from abcnet_tf.layers import GAPLayer


@keras.saving.register_keras_serializable("test_adapter")
class SubclassedTagger(keras.Model):
    def build(self, input_shape):
        self.gap = GAPLayer(4, k=3)
        self.head = keras.layers.Dense(2, "softmax")

    def call(self, inputs):
        attention, _ = self.gap(ops.tanh(inputs["p4"] / 50), mask=inputs["mask"])
        return self.head(ops.sum(attention, axis=1) / 20)

    def build_from_config(self, config):
        self({"p4": np.ones((1, 5, 4), "float32"), "mask": np.ones((1, 5), bool)})


@pytest.fixture(scope="module")
def jets():
    return abcnet_tf.load(abcnet_tf.sample_path("quark-gluon"))[:40]


@pytest.fixture(autouse=True)
def set_seed():
    keras.utils.set_random_seed(0)


def make_model(units, activation=None, *, structure=dict, particle_count=None, is_masked=True):
    """The mask is a float that multiplies, so a NaN in the padding would reach the output."""
    p4 = keras.Input((particle_count, 4), name="p4")
    mask = keras.Input((particle_count,), name="mask")
    hidden = keras.layers.Dense(3, "tanh", bias_initializer="ones")(p4 / 50)
    pooled = ops.sum(hidden * mask[..., None] if is_masked else hidden + mask[..., None], axis=1) / 50
    inputs = {"p4": p4, "mask": mask} if structure is dict else [p4, mask]
    return keras.Model(inputs, keras.layers.Dense(units, activation)(pooled), name="own")


def call_model(model, jets, width=None):
    batch = jets.padded(["p4", "mask"], width=width)
    return np.asarray(model(list(batch.values()) if isinstance(getattr(model, "input", {}), list) else batch))


@pytest.mark.parametrize(
    ("units", "activation", "structure", "to_score"),
    [
        (2, "softmax", dict, lambda output: output[:, 1]),
        (3, "softmax", list, lambda output: output),
        (1, "sigmoid", list, lambda output: output[:, 0]),
        (1, None, dict, lambda output: expit(output[:, 0])),
        (3, None, dict, lambda output: softmax(output, axis=1)),
    ],
)
def test_score_is_the_probability_for_each_kind_of_output(jets, units, activation, structure, to_score):
    model = make_model(units, activation, structure=structure)
    np.testing.assert_allclose(abcnet_tf.predict(model, jets)["score"], to_score(call_model(model, jets)), atol=1e-5)


def test_logits_within_the_unit_interval_are_recognized(jets):
    model = make_model(1)
    model.layers[-1].set_weights([np.zeros((3, 1)), np.array([0.3])])
    np.testing.assert_allclose(abcnet_tf.predict(model, jets)["score"], expit(0.3), atol=1e-6)


def test_file_with_a_logits_loss_is_predicted(jets, tmp_path):
    model = make_model(2)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save(tmp_path / "own.keras")
    expected = softmax(call_model(model, jets), axis=1)[:, 1]
    np.testing.assert_allclose(abcnet_tf.predict(tmp_path / "own.keras", jets)["score"], expected, atol=1e-5)


def test_regression_model_is_rejected(jets, tmp_path):
    model = make_model(1)
    model.compile(loss="mse")
    model.save(tmp_path / "own.keras")
    with pytest.raises(InputError, match=r"own\.keras: .* its loss does not take logits"):
        abcnet_tf.predict(tmp_path / "own.keras", jets)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"units": 3, "activation": "sigmoid"}, "do not sum to 1"),
        ({"units": 1, "activation": "tanh"}, "neither a probability nor a logit"),
        ({"units": 2, "activation": "softplus"}, "neither a probability nor a logit"),
        ({"units": 2, "activation": "softmax", "is_masked": False}, "depends on the amount of padding"),
        ({"units": 2, "activation": "softmax", "particle_count": 10}, "more particles than .* 10"),
    ],
)
def test_unusable_model_is_rejected(jets, options, expected):
    with pytest.raises(InputError, match=expected):
        abcnet_tf.predict(make_model(**options), jets)


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [("momenta", (None, 4), "has the input 'momenta'"), ("p4", (None, 3), r"expected \[events, particles, 4\]")],
)
def test_unknown_input_is_rejected(jets, name, shape, expected):
    with pytest.raises(InputError, match=expected):
        abcnet_tf.predict(keras.Sequential([keras.Input(shape, name=name), keras.layers.Dense(1)]), jets)


def test_unbuilt_subclassed_model_is_rejected(jets):
    with pytest.raises(InputError, match="must have been called once"):
        abcnet_tf.predict(SubclassedTagger(), jets)


def test_fixed_particle_axis_is_padded_to(jets):
    model = make_model(1, "sigmoid", particle_count=150)
    np.testing.assert_allclose(abcnet_tf.predict(model, jets)["score"], call_model(model, jets, 150)[:, 0], atol=1e-5)


def test_subclassed_model_is_predicted_from_its_file(jets, tmp_path):
    model = SubclassedTagger()
    expected = call_model(model, jets)[:, 1]
    model.save(tmp_path / "own.keras")
    np.testing.assert_allclose(abcnet_tf.predict(tmp_path / "own.keras", jets)["score"], expected, atol=1e-5)


def test_subclassed_model_is_exported_with_free_axes(jets, tmp_path):
    model = SubclassedTagger()
    call_model(model, jets[:2])
    abcnet_tf.export(model, tmp_path, format="onnx")
    (score,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, jets.padded(["p4", "mask"]))
    np.testing.assert_allclose(score, call_model(model, jets)[:, 1], atol=1e-5)


def test_saved_model_export_ignores_nan_padding(tmp_path):
    assert abcnet_tf.export(make_model(1, "sigmoid", structure=list), tmp_path) < 1e-5


def test_evaluation_reports_the_auc(jets):
    model = make_model(1, "sigmoid")
    expected = roc_auc_score(jets.per_event["label"], call_model(model, jets)[:, 0])
    assert abcnet_tf.evaluate(model, jets).metrics["auc"] == pytest.approx(expected)


def test_per_particle_model_labels_particles():
    model = keras.Sequential([keras.Input((None, 4), name="p4"), keras.layers.Dense(1, "sigmoid")])
    p4 = np.float32([[1, 0, 0, 1], [0, 2, 0, 2], [0, 1, 1, 1.5]])
    score = abcnet_tf.predict(model, abcnet_tf.Events(np.array([2, 1]), {"p4": p4}))["score"]
    np.testing.assert_allclose(score.ravel(), [*model(p4[None]).numpy().ravel(), np.nan], atol=1e-6)
