import json
import re
from dataclasses import replace
from importlib.resources import files
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import abcnet_tf
from abcnet_tf import Events, write_events
from abcnet_tf.core import kinematics
from tests.helpers.commands import run_abcnet

SAMPLE = files("abcnet_tf") / "samples/pileup/dijets.h5"
JETS = files("abcnet_tf") / "samples/quark_gluon" / "quark_gluon_test.h5"
RESIDUAL = abcnet_tf.PARTICLE_PRESETS["residual"]
SMALL = replace(RESIDUAL, k=4, blocks=1, width=16, schedule=replace(RESIDUAL.schedule, learning_rate=0.02, muon=False))


def replace_columns(events, **particles):
    columns = {**events.particles, **particles}
    return replace(events, particles={name: column for name, column in columns.items() if column is not None})


@pytest.fixture(scope="module")
def events():
    return abcnet_tf.load(SAMPLE)


@pytest.fixture(scope="module")
def model():
    return abcnet_tf.load_model("pileup")


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("pileup") / "report"


@pytest.fixture(scope="module")
def evaluate_output(report_directory):
    return run_abcnet("evaluate", "pileup", SAMPLE, "--out", report_directory).output


@pytest.fixture(scope="module")
def metrics(evaluate_output, report_directory):
    return json.loads((report_directory / "metrics.json").read_text())


@pytest.fixture(scope="module")
def predictions(tmp_path_factory):
    path = tmp_path_factory.mktemp("pileup") / "predictions.h5"
    assert run_abcnet("predict", "pileup", SAMPLE, "--out", path).exit_code == 0
    with h5py.File(path) as file:
        return {name: file[name][()] for name in file}


def sum_leading_jet(padded, jet_column, weights=1.0):
    weights = np.where(padded[jet_column] == 0, np.nan_to_num(weights), 0.0)
    return np.einsum("ij,ijk->ik", weights, np.float64(padded["p4"]))


def test_evaluate_prints_the_baselines(evaluate_output):
    assert "softkiller" in evaluate_output


def test_evaluate_writes_all_plots(evaluate_output, report_directory):
    assert len(list(report_directory.glob("*.png"))) == 7


def test_only_reco_jet_particles_are_scored(predictions, events):
    padded = events.padded()
    np.testing.assert_array_equal(np.isfinite(predictions["score"]), padded["mask"] & (padded["reco_jet"] >= 0))


def test_predicted_jets_are_sums_of_weighted_momenta(predictions, events):
    padded = events.padded()
    jet = sum_leading_jet(padded, "reco_jet", predictions["score"])
    np.testing.assert_allclose(predictions["weighted_p4"], predictions["score"][..., None] * padded["p4"], rtol=1e-6)
    np.testing.assert_allclose(predictions["jet_mass"][:, 0], kinematics.compute_mass(jet))
    np.testing.assert_allclose(predictions["jet_pt"][:, 0], kinematics.compute_pt(jet))


@pytest.mark.parametrize(
    ("method", "column"), [("puppi", "puppi_weight"), ("softkiller", "sk_weight"), ("abcnet", "score")]
)
def test_metrics_match_a_direct_computation(metrics, predictions, events, method, column):
    padded = events.padded() | predictions
    reco_mass = kinematics.compute_mass(sum_leading_jet(padded, "reco_jet", padded[column]))
    true_mass = kinematics.compute_mass(sum_leading_jet(padded, "truth_jet"))
    is_neutral = padded["mask"] & (padded["reco_jet"] >= 0) & ~padded["charged"]
    expected_auc = roc_auc_score(padded["label"][is_neutral], padded[column][is_neutral])
    assert metrics["jet_mass_correlation"][method] == pytest.approx(np.corrcoef(reco_mass, true_mass)[0, 1])
    assert metrics["neutral_auc"][method] == pytest.approx(expected_auc, abs=1e-4)


def test_metrics_count_the_events_of_each_npu_bin(metrics, events):
    npu = events.per_event["npu"]
    assert metrics["events"] == len(events)
    assert {row["npu"]: row["events"] for row in metrics["by_npu"]}[140] == np.sum((npu >= 130) & (npu < 150))


def test_shipped_model_beats_puppi(metrics):
    assert metrics["neutral_auc"]["abcnet"] > 0.85
    assert metrics["dijet_mass_width"]["abcnet"] < metrics["dijet_mass_width"]["puppi"]


def test_scores_do_not_depend_on_truth(model, events, tmp_path):
    events = events[:4]
    rng = np.random.default_rng(0)
    size = events.counts.sum()
    randomized = replace_columns(events, label=rng.integers(2, size=size), truth_jet=rng.integers(-1, 2, size))
    unlabelled = replace_columns(events, label=None, truth_jet=None)
    # Prepend a hard leading-vertex track to each event that is in a truth jet but in no reco jet.
    starts = events.starts
    columns = {name: np.insert(column, starts, column[starts], axis=0) for name, column in events.particles.items()}
    columns["reco_jet"][starts + np.arange(4)] = -1
    extended = replace(events, counts=events.counts + 1, particles=columns)
    paths = [tmp_path / f"{index}.h5" for index in range(4)]
    for path, variant in zip(paths, (events, randomized, unlabelled, extended), strict=True):
        write_events(path, variant, kind="pileup")
    expected, randomized_score, unlabelled_score, extended_score = np.split(abcnet_tf.predict(model, paths)["score"], 4)
    assert np.isnan(extended_score[:, 0]).all()
    for actual in (randomized_score[:, :-1], unlabelled_score[:, :-1], extended_score[:, 1:]):
        np.testing.assert_allclose(actual, expected[:, :-1], atol=1e-5)


def test_events_outside_the_training_range_are_scored_and_counted(model, events, caplog):
    size = events.counts[:14].sum()
    columns = replace_columns(events[:14], reco_jet=None, scored=None).particles
    unusual = Events(np.array([0, size - 1, 1]), columns, {"npu": np.array([140, 140, 400])})
    assert size > 5000
    assert np.isfinite(abcnet_tf.predict(model, unusual)["score"]).sum(axis=1).tolist() == [0, size - 1, 1]
    for pattern in ("1 of 3 events have no particle", r"1 of 3.* particles\.", r"1 of 3.* collisions\."):
        assert any(re.match(pattern, message) for message in caplog.messages)


def test_pumml_scores_stay_in_their_slots(model, samples, tmp_path):
    with h5py.File(samples / "pileup" / "pumml_layout.h5") as source, h5py.File(tmp_path / "shuffled.h5", "w") as file:
        table = np.random.default_rng(0).permutation(source["140"][:3], axis=1)
        file["140"] = table
        file.attrs["col_names"] = source.attrs["col_names"]
    pt, _, _, charged, vertex, _, _, _, reco_jet = np.moveaxis(table, -1, 0)
    score = abcnet_tf.predict(model, tmp_path / "shuffled.h5")["score"]
    np.testing.assert_array_equal(np.isfinite(score), (pt > 0) & (reco_jet >= 0))
    is_track = np.isfinite(score) & (charged == 1)
    np.testing.assert_array_equal(score[is_track], vertex[is_track] == 0)


def test_shipped_model_beats_the_baselines_on_an_independent_simulation(model, samples):
    metrics = abcnet_tf.evaluate(model, samples / "pileup" / "pumml_layout.h5").metrics
    assert metrics["neutral_auc"]["abcnet"] > 0.85
    for baseline in ("puppi", "softkiller"):
        assert metrics["jet_mass_correlation"]["abcnet"] > metrics["jet_mass_correlation"][baseline]
        assert metrics["dijet_mass_width"]["abcnet"] < metrics["dijet_mass_width"][baseline]


def test_briefly_trained_model_ranks_between_puppi_and_the_shipped_model(model, events):
    trained = abcnet_tf.train(events[:51], preset=SMALL, epochs=5, verbose=False)
    aucs = abcnet_tf.compare([trained, model], events[51:]).metrics["neutral_auc"]
    trained_auc, shipped_auc, puppi_auc, _ = aucs.values()
    assert shipped_auc > trained_auc > puppi_auc


def test_three_particle_classes_are_learned(tmp_path):
    jets = abcnet_tf.load(JETS)[:120]
    labels = np.where(jets.particles["pdg_id"] == 22, 2, kinematics.compute_pt(jets.particles["p4"]) > 3)
    events = Events(jets.counts, {**jets.particles, "label": labels})
    model = abcnet_tf.train(events[:100], preset=SMALL, epochs=5, verbose=False)
    metrics = abcnet_tf.evaluate(model, events[100:], tmp_path / "report").metrics
    assert metrics["accuracy"] > 0.9
    assert list(metrics["by_class"]) == list("012")


@pytest.fixture(scope="module")
def original_layout(tmp_path_factory):
    """A file in the original ABCNet's layout, with padding between particles; an untrained model; its predictions."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(9, 12, 3)) * (rng.random((9, 12, 1)) < 0.8)
    labels = data[..., 2] > 0.1
    path = tmp_path_factory.mktemp("original") / "data.h5"
    with h5py.File(path, "w") as file:
        file.update({"data": data, "global": rng.random((9, 2)), "label": labels.astype(int)})
    model = SMALL.build(abcnet_tf.load(path))
    return SimpleNamespace(data=data, labels=labels, model=model, predictions=abcnet_tf.predict(model, path))


def test_original_layout_gets_the_original_output_names(original_layout):
    predictions = original_layout.predictions
    np.testing.assert_array_equal(predictions["pid"], original_layout.labels)
    np.testing.assert_array_equal(predictions["DNN"], np.nan_to_num(predictions["score"]))


def test_original_layout_scores_stay_in_their_slots(original_layout):
    is_real = original_layout.data.any(axis=2)
    score = original_layout.predictions["score"]
    # Untrained residual blocks are the identity, so each score equals that of the particle on its own.
    single_particles = {
        "features": original_layout.data[is_real][:, None],
        "mask": np.ones((is_real.sum(), 1), bool),
        "globals": np.zeros((is_real.sum(), 2)),
    }
    np.testing.assert_array_equal(np.isfinite(score), is_real)
    np.testing.assert_allclose(score[is_real], original_layout.model(single_particles)[:, 0, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("command", "corrupt_events", "message"),
    [
        (["train"], lambda e: replace_columns(e, label=0 * e.particles["label"]), "only particles of label 0"),
        (
            ["train"],
            lambda e: replace_columns(e, label=e.particles["label"] / 2),
            "event 0: the label is not a 32-bit integer",
        ),
        (["train"], lambda e: replace_columns(e, reco_jet=np.full(e.counts.sum(), -1)), "no particles to score"),
        (["train"], lambda e: replace_columns(e, label=None), "has no truth"),
        (["train"], lambda e: e.with_columns(npu=np.array([1, -1, 1])), "event 1: 'npu' is negative"),
        (["predict", "pileup"], lambda e: replace_columns(e, sk_weight=None), "has no 'sk_weight'"),
        (["predict", "quark-gluon"], lambda e: e, "data for particle labelling, but the model is for jet tagging"),
        (["evaluate", "pileup"], lambda _: abcnet_tf.load(JETS)[:3], "is data for jet tagging"),
    ],
)
def test_invalid_data_gives_a_one_line_error_and_no_output(events, tmp_path, command, corrupt_events, message):
    write_events(tmp_path / "bad.h5", corrupt_events(events[:3]), kind="pileup")
    result = run_abcnet(*command, tmp_path / "bad.h5", "--out", tmp_path / "out.h5")
    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert "bad.h5" in line
    assert message in line
    assert not (tmp_path / "out.h5").exists()


def test_load_accepts_a_generator_of_paths(events):
    assert len(abcnet_tf.load(path for path in [SAMPLE])) == len(events)
