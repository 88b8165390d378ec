"""The shipped model `b-decays`, on the sample in the package."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lcag_tf
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.kinematics import boost
from abcnet_tf.core.workflows.training import choose_preset_name
from abcnet_tf.core.workflows.warnings import collect_warnings
from lcag_tf.lcag import are_valid
from lcag_tf.models import rotate
from lcag_tf.task import TREES
from tests.helpers.lcag_commands import read_predictions, run_lcag

PACKAGE = Path(lcag_tf.__file__).parent
SAMPLE = PACKAGE / "samples/b_decays.h5"


@pytest.fixture(scope="module", name="model")
def load_shipped_model():
    return lcag_tf.load_model("b-decays")


@pytest.fixture(scope="module", name="events")
def load_sample():
    return lcag_tf.load(SAMPLE)


@pytest.fixture(scope="module", name="predicted")
def predict_sample(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("b") / "predicted.h5"
    lcag_tf.predict(model, SAMPLE, path)
    return read_predictions(path)


@pytest.fixture(scope="module")
def is_correct(events, predicted):
    return (predicted["lcag"] == events.padded()["lcag"]).all(axis=(1, 2))


@pytest.fixture(scope="module")
def report_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("b") / "report"
    lcag_tf.evaluate(model, SAMPLE, directory)
    return directory


@pytest.fixture(scope="module", name="metrics")
def read_metrics(report_directory):
    return json.loads((report_directory / "metrics.json").read_text())


@pytest.fixture(scope="module")
def boosted_events(events):
    frame = np.array([0, 0, np.sinh(3), np.cosh(3)])
    selected = events[:300]
    p4 = boost(selected.particles["p4"].astype(float), frame, np.ones(())).astype("float32")
    return replace(selected, particles={**selected.particles, "p4": p4})


def test_packaged_files_are_small():
    assert (PACKAGE / "shipped/b-decays.keras").stat().st_size < 2e6
    assert SAMPLE.stat().st_size < 3e5


def test_predictions_are_valid_trees(predicted):
    assert are_valid(predicted["lcag"]).all()


def test_mean_probability_is_calibrated(predicted, is_correct):
    assert predicted["probability"].mean() == pytest.approx(is_correct.mean(), abs=0.05)


def test_shipped_model_reaches_its_documented_scores(metrics):
    assert metrics["perfect_lcag"] > 0.52
    assert metrics["perfect_decay"] > 0.48
    assert min(metrics["node_efficiency"]["pi0"], metrics["node_purity"]["pi0"]) > 0.85


def test_metrics_agree_with_the_predictions(events, predicted, is_correct, metrics):
    assert metrics["perfect_lcag"] == pytest.approx(is_correct.mean())
    assert metrics["by_type"]["semileptonic"] == pytest.approx(is_correct[events.per_event["semileptonic"]].mean())
    has_same_text = predicted["decay"].astype(str) == [str(tree) for tree in lcag_tf.true_trees(events)]
    assert metrics["perfect_decay"] == pytest.approx((has_same_text & is_correct).mean())


def test_report_has_the_particle_sections(report_directory):
    page = (report_directory / "report.html").read_text()
    assert all(title in page for title in ("Reconstructed masses", "By decay type", "By node"))


def test_evaluate_uses_signed_weights(model, events, is_correct):
    weights = np.where(is_correct[:200], 1.0, 5.0) * np.resize([1, 1, 1, -1], 200)
    metrics = lcag_tf.evaluate(model, events[:200].with_columns(weight=weights)).metrics
    assert metrics["perfect_lcag"] == pytest.approx(np.average(is_correct[:200], weights=weights))
    assert metrics["effective_events"] == pytest.approx(weights.sum() ** 2 / np.square(weights).sum())


def test_rotated_and_conjugated_events_give_the_conjugated_trees(model, events, predicted):
    batch = rotate(events[:100].padded(width=16), np.random.default_rng(0))
    pdg_id = np.where(batch["pdg_id"] == 22, 22, -batch["pdg_id"])
    transformed = replace(events[:100], particles={"p4": batch["p4"][batch["mask"]], "pdg_id": pdg_id[batch["mask"]]})
    actual = lcag_tf.predict(model, transformed)["ancestor"]
    width = actual.shape[1]
    original = predicted["ancestor"][:100, :width, :width]
    expected = np.where(np.isin(original, [-1, 111, 310, 443]), original, -original)
    assert (actual == expected).all(axis=(1, 2)).mean() > 0.85


def test_boosted_events_are_reconstructed(model, boosted_events, is_correct):
    actual = lcag_tf.predict(model, boosted_events)["lcag"]
    assert (actual == boosted_events.padded()["lcag"]).all(axis=(1, 2)).mean() > 0.8 * is_correct[:300].mean()


def test_only_boosted_events_are_counted_in_a_warning(model, events, boosted_events):
    (warning,) = collect_warnings(TREES, model, boosted_events)
    assert warning.startswith("300 of 300 events have a larger boost")
    assert collect_warnings(TREES, model, events[:300]) == []


def test_reconstruct_agrees_with_the_predicted_text(model, events, predicted):
    assert list(map(str, lcag_tf.reconstruct(model, events[:3]))) == predicted["decay"][:3].astype(str).tolist()


def test_draw_names_the_nodes(model, events, tmp_path):
    lcag_tf.draw(model, SAMPLE, tmp_path / "tree.svg", event=2)
    (tree,) = lcag_tf.reconstruct(model, events[2])
    assert all(f">{node.name}<" in (tmp_path / "tree.svg").read_text() for node in tree.nodes)


def test_predict_reads_a_hepmc_file_with_another_root(samples, tmp_path):
    path = samples / "trees/pyhepmc_last_event_issue.hepmc"
    run_lcag(tmp_path, "predict b-decays --root B+ --out out.h5", path)
    assert len(read_predictions(tmp_path / "out.h5")["lcag"]) == 1


def test_unsupported_background_is_counted_in_a_warning(model, tmp_path):
    pytest.importorskip("pythia8mc")
    assert "20 decays" in run_lcag(tmp_path, "simulate b-decays strays.h5 --events 20 --strays 1 --misid 0.1").output
    (warning,) = collect_warnings(TREES, model, lcag_tf.load(tmp_path / "strays.h5"))
    assert warning.startswith("20 of 20 events have background particles")


@pytest.mark.parametrize(("columns", "expected"), [(["p4", "pdg_id"], "subset-ids"), (["p4"], "subset")])
def test_default_preset_depends_on_the_columns(events, columns, expected):
    selected = replace(events, particles={name: events.particles[name] for name in columns})
    assert choose_preset_name(TREES, DataSource(TREES.data_spec, selected)) == expected


def test_model_with_ids_rejects_events_without_them(model, events):
    with pytest.raises(InputError, match="the model needs 'pdg_id'"):
        lcag_tf.predict(model, replace(events, particles={"p4": events.particles["p4"]}))
