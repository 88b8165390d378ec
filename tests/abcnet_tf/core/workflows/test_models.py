import json

import keras
import numpy as np
import pytest

import abcnet_tf
import lcag_tf
from abcnet_tf.core.workflows.models import load_inference_model
from abcnet_tf.layers import JetFeatures
from abcnet_tf.models import ParticleLoss, ResidualNetwork, Tagger
from abcnet_tf.tasks.tagging import TAGGING


@pytest.fixture(scope="module")
def saved_tagger_path(tmp_path_factory):
    model = Tagger(features=JetFeatures(ids=None), network=ResidualNetwork(blocks=1, width=4))
    model.compile(keras.optimizers.SGD(0.0), "categorical_hinge")
    path = tmp_path_factory.mktemp("models") / "model.keras"
    model.save(path)
    return path


@pytest.mark.parametrize(
    ("package", "name", "target"), [(abcnet_tf, "quark-gluon", "label"), (lcag_tf, "phasespace", "lcag")]
)
def test_shipped_model_is_ready_for_fit(package, name, target):
    model = package.load_model(name)
    model.run_eagerly = True  # One step is faster than a trace.
    before = model.get_weights()
    history = model.fit(abcnet_tf.Batches(package.load(package.sample_path(name))[:4], model, target), verbose=0)
    assert np.isfinite(history.history["loss"]).all()
    assert any((old != new).any() for old, new in zip(before, model.get_weights(), strict=True))


def test_shipped_segmenter_has_the_particle_loss():
    assert isinstance(abcnet_tf.load_model("pileup").loss, ParticleLoss)


def test_saved_model_keeps_its_optimizer(saved_tagger_path):
    assert isinstance(abcnet_tf.load_model(saved_tagger_path).optimizer, keras.optimizers.SGD)


def test_run_keeps_its_loss_but_not_its_decayed_learning_rate(saved_tagger_path, tmp_path):
    saved_tagger_path.copy_into(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 2}))
    model = abcnet_tf.load_model(tmp_path)
    assert model.loss == "categorical_hinge"
    assert float(model.optimizer.learning_rate) == pytest.approx(1e-4)


def test_inference_does_not_compile(saved_tagger_path):
    assert not load_inference_model(TAGGING, saved_tagger_path).compiled
