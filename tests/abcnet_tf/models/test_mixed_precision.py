"""The bfloat16 copy that `train` uses by default on a recent GPU."""

import warnings
from dataclasses import replace
from functools import partial

import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf.core.ops.backend import use_dtype_policy
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.models import PARTICLE_PRESETS, PRESETS, FineTuning, ParticleFineTuning
from tests.helpers.design import perturb_weights

SETTINGS = {"k": 4, "blocks": 1, "width": 8, "gap_width": 4}
TAGGER = replace(PRESETS["residual"], **SETTINGS)
SEGMENTER = replace(PARTICLE_PRESETS["residual"], **SETTINGS, among=6)


def compute_output(model, events):
    return model(events[:3].padded(model.input)).numpy()


@pytest.mark.parametrize(
    ("preset", "fine_tuning_type", "sample_name"),
    [(TAGGER, FineTuning, "quark-gluon"), (SEGMENTER, ParticleFineTuning, "pileup")],
)
def test_float32_model_is_fine_tuned_in_bfloat16(preset, fine_tuning_type, sample_name):
    events = abcnet_tf.load(abcnet_tf.sample_path(sample_name))[:8]
    start = preset.build(events)
    perturb_weights(start)
    build_model = partial(fine_tuning_type(start=start).build, events)
    copy = Devices().get_training_model(build_model(), build_model, "mixed")
    assert copy.network.compute_dtype == "bfloat16"
    assert np.abs(compute_output(copy, events) - compute_output(start, events)).mean() < 0.02


@pytest.mark.parametrize(("saved", "current"), [("mixed_bfloat16", "float32"), ("float32", "mixed_bfloat16")])
def test_saved_model_keeps_its_dtype_policy(saved, current, jets, tmp_path):
    """A `ModelCheckpoint` callback saves the bfloat16 copy."""
    with use_dtype_policy(saved):
        model = TAGGER.tagger(jets[:20])
    model.save(tmp_path / "model.keras")
    with use_dtype_policy(current):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(compute_output(loaded, jets), compute_output(model, jets))


def test_model_that_was_trained_through_a_copy_loads_without_warning(jets, tmp_path):
    build_model = partial(TAGGER.build, jets[:20])
    model = build_model()
    Devices().get_training_model(model, build_model, "mixed")
    model.save(tmp_path / "model.keras")
    with warnings.catch_warnings(action="error", category=UserWarning):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.optimizer.variables) == len(model.optimizer.variables)
