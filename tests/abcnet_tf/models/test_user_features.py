"""A user's own features: their scaling in new models, and adding them by fine-tuning."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import abcnet_tf
from abcnet_tf import Events, InputError
from abcnet_tf.core import kinematics
from abcnet_tf.core.settings import apply_overrides
from abcnet_tf.layers import GivenFeatures, JetFeatures, ParticleFeatures
from abcnet_tf.models import PARTICLE_PRESETS, PRESETS, FineTuning, ParticleFineTuning
from tests.helpers.design import add_pileup_inputs, make_random_particles, perturb_weights

RESIDUAL = {"k": 4, "blocks": 2, "width": 8, "gap_width": 4}
PAPER = {"k": 4, "gap_widths": (4, 4), "width": 8}
TAGGER = replace(PRESETS["residual"], **RESIDUAL)
SEGMENTER = replace(PARTICLE_PRESETS["residual"], **RESIDUAL, among=6)


def attach_features(events, particle_features="", jet_features="", unit=1.0):
    """Return `events` with one random feature for each letter. Its values depend only on the letter and `unit`."""

    def make_columns(names, row_count):
        columns = [np.random.default_rng(ord(name)).standard_t(2, row_count) * ord(name) * unit for name in names]
        return np.stack(columns, axis=1, dtype=np.float32)

    if particle_features:
        particles = {**events.particles, "features": make_columns(particle_features, events.counts.sum())}
        events = replace(
            events, particles=particles, settings=events.settings | {"particle_features": [*particle_features]}
        )
    if jet_features:
        events = events.with_columns(globals=make_columns(jet_features, len(events)))
        events = replace(events, settings=events.settings | {"jet_features": [*jet_features]})
    return events


def remove_feature_names(events):
    return replace(events, settings={"classes": events.settings["classes"]})


def convert_to_given_features(events):
    p4 = events.particles["p4"]
    features = np.stack(
        [kinematics.compute_eta(p4), kinematics.compute_phi(p4), kinematics.compute_pt(p4)], axis=1, dtype=np.float32
    )
    return replace(events, particles={"features": features})


def compute_output(model, events):
    return model(events[:3].padded(model.input)).numpy()


@pytest.fixture(scope="module")
def few_jets(jets):
    return jets[:20]


@pytest.fixture(scope="module")
def pileup_events():
    return abcnet_tf.load(abcnet_tf.sample_path("pileup"))[:4]


@pytest.mark.parametrize(
    ("layer", "column"),
    [
        (JetFeatures(ids=None, particle_features=["a"], jet_features=["b"]), -1),
        (ParticleFeatures(particle_features=["a"], jet_features=["b"]), 5),
        (GivenFeatures(3, globals=1), -1),
    ],
)
def test_input_layer_scales_user_features_robustly(layer, column):
    # Cauchy values in a tiny unit. Their MAD is the unit, so half of the scaled values are within 1 / 1.4826.
    rng = np.random.default_rng(0)
    batch = add_pileup_inputs(make_random_particles([5] * 400, 5))
    batch["features"] = np.float32(1e-9 * rng.standard_cauchy((400, 5, layer.inputs()["features"].shape[-1])))
    batch["globals"] = np.float32(1e-9 * rng.standard_cauchy((400, 1)))
    layer.adapt(batch)
    cloud = layer({name: batch[name] for name in layer.inputs()})
    for scaled in (np.abs(cloud["features"][..., column]), np.abs(cloud["globals"][:, -1])):
        assert np.median(scaled) == pytest.approx(1 / 1.4826, rel=0.05)
        assert scaled.max() < 6


def test_built_in_features_are_scaled_linearly():
    batch = make_random_particles([5] * 50, 5) | {"features": np.ones((50, 5, 1), "float32")}
    layer = JetFeatures(particle_features=["a"])
    layer.adapt(batch)
    np.testing.assert_allclose(np.std(layer(batch)["features"][..., :7], axis=(0, 1)), 1, rtol=1e-4)


def test_b_tagger_learns_from_raw_impact_parameters(jets):
    rng = np.random.default_rng(0)
    events = jets[:900]
    labels = rng.integers(2, size=len(events))
    size = events.counts.sum()
    is_displaced = (labels[events.event_of_particle] == 1) & (rng.random(size) < 0.4)
    d0 = rng.normal(0, 0.02, size) + is_displaced * rng.exponential(0.3, size)
    d0 = np.where(rng.random(size) < 0.01, rng.normal(0, 300, size), d0) * (events.particles["pdg_id"] % 2)
    particles = {**events.particles, "features": np.float32(d0[:, None])}
    events = Events(events.counts, particles, {"label": labels}, settings={"particle_features": ["d0"]})
    preset = apply_overrides(
        TAGGER, {"blocks": 1, "schedule.muon": False, "schedule.batch_size": 32, "schedule.learning_rate": 0.02}
    )
    model = abcnet_tf.train(events[:700], preset=preset, epochs=5, verbose=False)
    assert roc_auc_score(labels[700:], model(events[700:].padded(model.input))[:, 1]) > 0.95


@pytest.mark.parametrize("has_names", [True, False])
def test_pileup_model_depends_on_features_and_globals(pileup_events, has_names):
    events = attach_features(pileup_events, "ab", "c")
    model = perturb_weights(SEGMENTER.build(events if has_names else remove_feature_names(events)))
    batch = events[:1].padded(model.input)
    assert {"puppi_weight", "npu"} < batch.keys()
    for name in ("features", "globals"):
        assert np.abs(model(batch | {name: batch[name] + 100}) - model(batch)).max() > 1e-4


def test_tagger_takes_features_without_names(few_jets):
    model = TAGGER.build(remove_feature_names(attach_features(few_jets, "ab")))
    assert model.features.particle_features == ("features_0", "features_1")


@pytest.fixture(scope="module")
def start_tagger(few_jets):
    return perturb_weights(TAGGER.build(attach_features(few_jets, "ab", "x")))


@pytest.mark.parametrize(("particle_features", "jet_features"), [("ab", "x"), ("ba", "x"), ("bca", "yxz")])
def test_fine_tuning_starts_from_the_same_function(start_tagger, few_jets, particle_features, jet_features):
    model = FineTuning(start=start_tagger).build(attach_features(few_jets, particle_features, jet_features, unit=50))
    actual = compute_output(model, attach_features(few_jets, particle_features, jet_features))
    assert model.features.particle_features == tuple(particle_features)
    np.testing.assert_allclose(actual, compute_output(start_tagger, attach_features(few_jets, "ab", "x")), atol=1e-6)


@pytest.mark.parametrize(
    ("preset", "fine_tuning", "data"),
    [
        (replace(PRESETS["paper"], **PAPER), FineTuning, "few_jets"),
        (replace(PARTICLE_PRESETS["paper"], **PAPER), ParticleFineTuning, "pileup_events"),
        (SEGMENTER, ParticleFineTuning, "pileup_events"),
    ],
)
def test_first_features_leave_the_function_unchanged(preset, fine_tuning, data, request):
    events = attach_features(request.getfixturevalue(data), "ab", "x")
    start = perturb_weights(preset.build(request.getfixturevalue(data)))
    model = fine_tuning(start=start).build(events)
    assert model.input.keys() - start.input.keys() == {"features", "globals"}
    np.testing.assert_allclose(compute_output(model, events), compute_output(start, events), atol=1e-5)


def test_second_fine_tuning_keeps_the_added_features(start_tagger, few_jets):
    events = attach_features(few_jets, "abc", "xy")
    start = perturb_weights(FineTuning(start=start_tagger).build(events))
    extended = attach_features(few_jets, "dcab", "yx")
    actual = compute_output(FineTuning(start=start).build(extended), extended)
    np.testing.assert_allclose(actual, compute_output(start, events), atol=1e-5)


def test_globals_are_added_to_given_features(few_jets):
    events = convert_to_given_features(few_jets)
    start = perturb_weights(TAGGER.build(events))
    extended = attach_features(events, jet_features="x")
    model = FineTuning(start=start).build(extended)
    assert "globals" in model.input
    np.testing.assert_allclose(compute_output(model, extended), compute_output(start, events), atol=1e-6)


def test_added_feature_is_scaled_and_trained(start_tagger, few_jets):
    events = attach_features(few_jets, "abc", "x", unit=1e-12)
    preset = FineTuning(start=start_tagger)
    model = preset.build(events)
    model.compile(keras.optimizers.SGD(0.5), model.loss, run_eagerly=True)
    inputs, labels = preset.batches(model, events, training=False)[0][:2]
    model.train_on_batch(inputs, labels)
    assert np.abs(model(inputs | {"features": inputs["features"] * [1, 1, -1]}) - model(inputs)).max() > 1e-5


@pytest.mark.parametrize(
    ("particle_features", "jet_features", "message"),
    [
        ("bc", "x", "'a'.*--particle-features a,b,c"),
        ("", "x", "--particle-features a,b"),
        ("ab", "y", "--jet-features x,y"),
    ],
)
def test_missing_feature_of_the_start_model_is_rejected(
    start_tagger, few_jets, particle_features, jet_features, message
):
    with pytest.raises(InputError, match=message):
        FineTuning(start=start_tagger).build(attach_features(few_jets, particle_features, jet_features))


def test_other_classes_get_a_new_head_on_the_same_network(start_tagger, few_jets):
    events = attach_features(Events(few_jets.counts, few_jets.particles, {"label": np.arange(20) % 3}), "ab", "x")
    model = FineTuning(start=start_tagger).build(events)
    batch = events[:3].padded(model.input)
    actual, _ = model.network(model.features(batch))
    expected, _ = start_tagger.network(start_tagger.features(batch))
    assert model.classes == ("0", "1", "2")
    np.testing.assert_allclose(actual, expected)
