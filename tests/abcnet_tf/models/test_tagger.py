from dataclasses import replace

import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.settings import apply_overrides
from abcnet_tf.layers import GivenFeatures
from abcnet_tf.models import PRESETS, PaperNetwork, ResidualNetwork, Tagger
from tests.helpers.design import DESIGN_CHECKS, DesignCase, perturb_weights

SMALL = {
    "paper": replace(PRESETS["paper"], gap_widths=(4, 4), width=8, dropout=(0, 0)),
    "residual": replace(PRESETS["residual"], blocks=2, width=8, gap_width=4),
}


@pytest.fixture(scope="module", params=SMALL)
def design_case(request, jets, tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = perturb_weights(SMALL[request.param].build(jets))
    model.compile("sgd", model.loss)  # SGD traces faster than the other optimizers.
    directory = tmp_path_factory.mktemp("design")
    return DesignCase(model, lambda mask: np.arange(len(mask)) % 2, directory)


@pytest.mark.parametrize("check", DESIGN_CHECKS)
def test_model_satisfies_design_invariant(check, design_case):
    check(design_case)


def test_paper_tagger_has_the_published_weight_count(jets):
    model = PRESETS["paper"].build(jets)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == pytest.approx(230_756, rel=0.02)
    assert model.count_params() == pytest.approx(230_756, rel=0.02)


def test_output_is_permutation_invariant_on_a_calorimeter_grid(jets):
    rng = np.random.default_rng(0)
    eta, phi = np.reshape(np.mgrid[-3:4, -3:4] / 8, (2, -1))
    p4 = kinematics.make_massless_p4(rng.uniform(1, 30, 49), eta, phi).astype("float32")
    permutations = np.array([rng.permutation(49) for _ in range(5)])
    model = perturb_weights(replace(SMALL["residual"], ids=False).build(jets))
    scores = model({"p4": p4[permutations], "mask": np.ones((5, 49), bool)})
    assert np.ptp(scores, axis=0).max() < 1e-6


@pytest.mark.parametrize("network", [PaperNetwork, ResidualNetwork])
def test_saved_three_class_tagger_on_given_features_gives_the_same_scores(network, tmp_path):
    rng = np.random.default_rng(0)
    inputs = {"features": rng.normal(50, 9, (6, 7, 3)), "mask": rng.random((6, 7)) < 0.8, "globals": rng.random((6, 2))}
    model = perturb_weights(Tagger(3, features=GivenFeatures(3, globals=2), network=network(width=8)))
    model.features.adapt(inputs)
    model.save(tmp_path / "model.keras")
    reversed_inputs = {**inputs, "features": inputs["features"][:, ::-1], "mask": inputs["mask"][:, ::-1]}
    score = keras.saving.load_model(tmp_path / "model.keras").predictor()(reversed_inputs)["score"]
    assert score.shape == (6, 3)
    np.testing.assert_allclose(score, model(inputs), rtol=1e-5)


def test_class_whose_only_jet_is_held_out_is_kept(jets):
    pair = Events(jets[:2].counts, jets[:2].particles, {"label": np.array([0, 1])})
    seed = next(seed for seed in range(20) if pair.split(0.1, seed=seed)[1].per_event["label"][0] == 1)
    preset = apply_overrides(SMALL["residual"], {"blocks": 1, "schedule.muon": False})
    assert abcnet_tf.train(pair, preset=preset, epochs=1, seed=seed, verbose=False).classes == ("0", "1")


def test_sample_weights_are_normalized_to_a_mean_of_one(jets):
    weighted = jets[:2].with_columns(weight=np.array([1e-12, 3e-12]))
    preset = SMALL["residual"]
    _, _, weights = preset.batches(preset.build(jets), weighted, training=True)[0]
    np.testing.assert_allclose(sorted(weights), [0.5, 1.5])


def test_paper_tagger_beats_the_jet_mass_on_top_jets(samples):
    training, test = abcnet_tf.load(samples / "jets" / "top_vs_qcd.npz").split(0.4)
    preset = replace(PRESETS["paper"], max_particles=25)  # This halves the training time.
    metrics = abcnet_tf.evaluate(abcnet_tf.train(training, preset=preset, epochs=6, verbose=False), test).metrics
    assert metrics["auc"] > metrics["baselines"]["mass"]["auc"] > 0.9
