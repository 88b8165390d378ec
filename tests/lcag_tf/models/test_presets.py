from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.batching import run_model
from lcag_tf.lcag import MAX_LEAVES, are_valid, pull_down
from lcag_tf.models import DEFAULT_PRESET, PRESETS
from tests.helpers.design import DESIGN_CHECKS, DesignCase, make_random_particles
from tests.helpers.random_trees import label_anonymous_leaves, make_random_lcags
from tests.helpers.tree_models import make_degenerate_photons, make_labelled_events, make_tiny_preset


def make_events(counts, **particle_columns):
    return label_anonymous_leaves(make_random_particles(counts, max(counts)), **particle_columns)


@pytest.fixture(scope="module", params=[name for name in PRESETS if name != "subset-ids"])  # See test_particles.py.
def design_case(request, tmp_path_factory):
    model = make_tiny_preset(request.param).build(make_labelled_events(request.param))
    model.run_eagerly = True  # Tracing is slow. The export is traced anyway, and test_learning.py traces `fit`.
    axes = {"lcag": 2, "probability": 0, "node_probability": 2} if request.param == "subset" else 2
    return DesignCase(model, make_random_lcags, tmp_path_factory.mktemp("design"), axes)


@pytest.mark.parametrize("check", DESIGN_CHECKS)
def test_design_invariant_holds(design_case, check):
    check(design_case)


def test_preset_names_are_stable():
    assert list(PRESETS) == ["paper", "nri-small", "no-blocks", "transformer", "gap", "subset", "subset-ids"]
    assert DEFAULT_PRESET == "subset"


def test_paper_preset_has_the_published_settings():
    paper = PRESETS["paper"]
    assert (paper.width, paper.blocks, paper.dropout, paper.weigh_classes, paper.rotate) == (2048, 2, 0.3, True, False)
    assert (paper.schedule.epochs, paper.schedule.batch_size) == (177, 128)
    assert paper.schedule.get_learning_rate(100, 0.6) == 1e-3


@pytest.mark.parametrize("name", PRESETS)
def test_degenerate_kinematics_give_finite_outputs_and_gradients(name):
    preset = make_tiny_preset(name)
    model = preset.build(make_labelled_events(name))
    if name == "subset-ids":
        model.network.rest_frame.adapt(np.array([[0, 0, 1.0, 5]]))
    events = make_labelled_events(name, make_degenerate_photons())
    inputs, target = keras.tree.map_structure(tf.constant, preset.batches(model, events, training=False)[0])
    with tf.GradientTape() as tape:
        loss = model.compute_loss(inputs, target, model(inputs, training=True))
    gradients = [tf.convert_to_tensor(each) for each in tape.gradient(loss, model.trainable_weights)]
    assert all(np.isfinite(values).all() for values in [loss, *gradients, *model.predictor()(inputs).values()])


@pytest.mark.parametrize("name", ["nri-small", "subset"])
def test_untrained_model_gives_valid_trees_up_to_the_leaf_limit(name):
    events = make_events([1, 2, 3, 9, 17, MAX_LEAVES])
    outputs = run_model(replace(PRESETS[name], width=16).build(events).predictor(), events)
    assert outputs["lcag"].dtype == np.int32
    assert are_valid(outputs["lcag"]).all()
    np.testing.assert_array_equal(pull_down(outputs["lcag"]), outputs["lcag"])
    np.testing.assert_array_equal(outputs["lcag"] < 0, events.padded()["lcag"] < 0)
    assert outputs["probability"][:2].tolist() == [1, 1]
    assert ((outputs["probability"][2:] > 0) & (outputs["probability"][2:] < 1)).all()
    assert ("raw_lcag" in outputs) == (name != "subset")


@pytest.mark.parametrize("name", ["no-blocks", "subset"])
def test_features_affect_the_reloaded_model(name, tmp_path):
    events = make_events([5, 6], features=np.random.default_rng(0).normal(100, 30, (2, 6, 3)).astype("float32"))
    preset = make_tiny_preset(name)
    preset.build(events).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    inputs, _ = preset.batches(model, events, training=True)[0]
    assert inputs.keys() == {"p4", "features", "mask"}
    original = np.asarray(model.predictor()(inputs)["probability"])
    changed = np.asarray(model.predictor()({**inputs, "features": inputs["features"][..., ::-1]})["probability"])
    assert np.isfinite([original, changed]).all()
    assert (original != changed).all()


@pytest.mark.parametrize("name", ["no-blocks", "subset"])
def test_outlier_does_not_compress_the_other_feature_values(name):
    features = np.random.default_rng(0).normal(size=(20, 6, 1)).astype("float32")
    features[0, 0] = 1e6
    events = make_events([6] * 20, features=features)
    model = make_tiny_preset(name).build(events)
    if name == "subset":
        scaled = model.standardize(events.particles["features"])
    else:
        scaled = model.standardise(np.column_stack([events.particles["p4"], events.particles["features"]]))
    assert np.asarray(scaled)[1:, -1].std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["no-blocks", "subset"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_reloaded_model_keeps_its_trainable_weights(name, is_frozen, tmp_path):
    model = make_tiny_preset(name).build(make_labelled_events(name))
    if is_frozen:
        model.trainable = False
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert reloaded.trainable == model.trainable
    assert [weight.trainable for weight in reloaded.weights] == [weight.trainable for weight in model.weights]


def test_reloaded_model_keeps_a_frozen_network(tmp_path):
    model = make_tiny_preset("subset").build(make_labelled_events("subset"))
    model.network.trainable = False
    model.save(tmp_path / "model.keras")
    assert not keras.saving.load_model(tmp_path / "model.keras", compile=False).trainable_weights


def test_pair_model_accepts_features_without_momenta():
    events = make_events([4], features=np.ones((1, 4, 2), "float32"))
    events = replace(events, particles={"features": events.particles["features"]})
    assert make_tiny_preset("no-blocks").build(events).input.keys() == {"features", "mask"}


def test_features_without_a_feature_axis_are_rejected():
    with pytest.raises(InputError, match=r"must have the shape \[leaves, features\]"):
        make_tiny_preset("no-blocks").build(make_events([4], features=np.ones((1, 4))))


def test_pair_training_batches_mix_event_sizes():
    events = make_events([3, 9] * 128)
    preset = make_tiny_preset("nri-small")
    inputs, _ = preset.batches(preset.build(events), events, training=True)[0]
    assert set(inputs["mask"].sum(axis=1)) == {3, 9}


def test_pair_training_batches_are_rotated():
    events = make_events([3] * 128)
    preset = make_tiny_preset("nri-small")
    inputs, _ = preset.batches(preset.build(events), events, training=True)[0]
    assert (events.particles["p4"][:, 0] > 0).mean() > 0.9
    assert (inputs["p4"][inputs["mask"]][:, 0] > 0).mean() == pytest.approx(0.5, abs=0.15)
