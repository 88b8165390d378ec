from dataclasses import replace

import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf.core import kinematics
from abcnet_tf.data.particles import tracks_are_known
from abcnet_tf.models import PARTICLE_PRESETS
from abcnet_tf.models.augmentation import augment_pileup
from tests.helpers.design import DESIGN_CHECKS, DesignCase, perturb_weights

SMALL = {
    "paper": replace(PARTICLE_PRESETS["paper"], k=5, gap_widths=(4, 4), width=8, dropout=(0, 0)),
    "residual": replace(PARTICLE_PRESETS["residual"], k=4, blocks=1, width=8, gap_width=4, among=6),
}


@pytest.fixture(scope="module")
def events():
    return abcnet_tf.load(abcnet_tf.sample_path("pileup"))[:8]


@pytest.fixture(scope="module", params=SMALL)
def design_case(request, events, tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = perturb_weights(SMALL[request.param].build(events))
    model.compile("sgd", model.loss)  # SGD traces faster than the other optimizers.
    directory = tmp_path_factory.mktemp("design")
    return DesignCase(model, lambda mask: mask.cumsum(axis=1) % 2, directory, particle_axes=1)


@pytest.mark.parametrize("check", DESIGN_CHECKS)
def test_model_satisfies_design_invariant(check, design_case):
    check(design_case)


@pytest.mark.parametrize("name", SMALL)
def test_mixed_precision_is_close_to_float32(name, events):
    model = perturb_weights(SMALL[name].build(events))
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = SMALL[name].build(events)
        mixed.set_weights(model.get_weights())
        batch = events[:2].padded(model.input)
        difference = np.abs(mixed(batch) - model(batch))
    finally:
        keras.config.set_dtype_policy("float32")
    assert 0 < difference.mean() < 0.01


@pytest.fixture(scope="module")
def paper_model(events):
    return PARTICLE_PRESETS["paper"].build(events)


def test_paper_network_has_the_published_kernel_shapes(paper_model):
    # The dense layers of Figure 3, for 9 input features. A GAPLayer has two.
    trunk = [(9, 32), (9, 32), (41, 64), (64, 128), (128, 128), (128, 64), (128, 64), (73, 128), (128, 128), (128, 256)]
    head = [(2, 16), (16 + 32 + 320 + 64 + 512, 128), (256, 256), (256, 256), (256, 256), (256, 2)]
    shapes = [tuple(weight.shape) for weight in paper_model.trainable_weights if weight.name.endswith("kernel")]
    assert sorted(shapes) == sorted(trunk + head)


def test_paper_network_gives_each_particle_its_own_score(paper_model, events):
    (probabilities,) = paper_model(events[:1].padded(paper_model.input)).numpy()
    assert np.ptp(probabilities[~events[0].particles["charged"], 1]) > 0.01


@pytest.fixture(scope="module")
def residual_model(events):
    return perturb_weights(SMALL["residual"].build(events))


def test_default_model_is_invariant_under_rotation_and_reflection(residual_model, events):
    batch = events[:2].padded(residual_model.input)
    p4 = batch["p4"].astype(float)
    transformed = kinematics.make_massless_p4(
        kinematics.compute_pt(p4), -kinematics.compute_eta(p4), 2 - kinematics.compute_phi(p4)
    )
    assert np.quantile(np.abs(residual_model(batch | {"p4": transformed}) - residual_model(batch)), 0.99) < 1e-4


def test_batch_has_only_reco_jet_particles_and_no_truth_input(residual_model, events):
    reco_jet = events.particles["reco_jet"].copy()
    reco_jet[::3] = -1
    event = replace(events, particles={**events.particles, "reco_jet": reco_jet})[:1]
    inputs, truth = SMALL["residual"].batches(residual_model, event, training=False)[0]
    is_scored = event.particles["reco_jet"] >= 0
    assert set(inputs) == {"p4", "mask", "charged", "puppi_weight", "sk_weight", "npu"}
    np.testing.assert_array_equal(inputs["p4"][0], event.particles["p4"][is_scored])
    np.testing.assert_array_equal(truth[0, :, 0], event.particles["label"][is_scored])


def test_particle_weight_grows_with_pt(residual_model, events):
    inputs, truth = replace(SMALL["residual"], pt_weight=2).batches(residual_model, events[:1], training=False)[0]
    np.testing.assert_allclose(truth[0, :, 1], 1 + 2 * kinematics.compute_pt(inputs["p4"][0]).clip(max=10), rtol=1e-6)


def test_tracks_are_known_only_if_their_labels_are_their_vertices(events):
    relabelled = replace(events, particles={**events.particles, "label": events.particles["charged"].astype(int)})
    assert tracks_are_known(events)
    assert not tracks_are_known(relabelled)


@pytest.fixture(scope="module")
def repeated_event(events):
    return events[np.zeros(400, int)].padded()


def test_augmentation_smears_the_neutrals_of_one_event_in_six(repeated_event):
    augmented = augment_pileup(repeated_event, np.random.default_rng(0))
    is_smeared = (augmented["p4"] != repeated_event["p4"]).any(axis=2)
    assert is_smeared.any(axis=1).mean() == pytest.approx(1 / 6, abs=0.05)
    assert not is_smeared[repeated_event["charged"]].any()


def test_augmentation_keeps_one_whole_jet_of_one_event_in_eight(repeated_event):
    mask = augment_pileup(repeated_event, np.random.default_rng(0))["mask"]
    kept_fractions = np.array([mask[:, repeated_event["reco_jet"][0] == jet].mean(axis=1) for jet in (0, 1)])
    assert set(kept_fractions.sum(axis=0)) == {1, 2}
    assert np.mean(kept_fractions.min(axis=0) == 0) == pytest.approx(1 / 8, abs=0.05)
