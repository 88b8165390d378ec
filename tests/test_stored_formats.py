"""What each release stored must open whole, and give the outputs that it gave then. See tests/fixtures/write.py."""

import json
import shutil
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

import abcnet_tf
import lcag_tf
from abcnet_tf.core.tuning import search
from tests.helpers import toy

ROUNDING = {"rtol": 1e-4, "atol": 2e-5}


@pytest.fixture
def unpack_release(tmp_path, monkeypatch):
    """Unpacks a release's files into the working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda release: shutil.unpack_archive(Path(__file__).with_name("fixtures") / f"{release}.zip")


def assert_stored_outputs(model, events, file):
    outputs = model.predictor()(events.padded(model.input))
    # A checkpoint holds the weights by their order.
    actual = {"weights": [np.abs(weights).sum() for weights in model.get_weights()], **outputs}
    with np.load(file) as expected:
        for name in expected:
            np.testing.assert_allclose(actual[name], expected[name], err_msg=name, **ROUNDING)


@pytest.mark.parametrize(
    ("release", "package", "file"),
    [
        ("0.1.0", abcnet_tf, "jets.h5"),
        ("0.2.0", abcnet_tf, "jets.h5"),
        ("0.2.0", abcnet_tf, "pileup.h5"),
        ("0.2.0", lcag_tf, "trees.h5"),
        ("0.3.1", abcnet_tf, "jets-features.h5"),
        ("0.3.1", abcnet_tf, "jets-given.h5"),
        ("0.3.1", lcag_tf, "trees-strays.h5"),
    ],
)
def test_event_files(unpack_release, release, package, file):
    unpack_release(release)
    events = package.load(file)
    with h5py.File(file) as raw:
        np.testing.assert_array_equal(events.counts, raw["counts"])
        assert json.loads(raw.attrs["settings"]).items() <= events.settings.items()
        for group in raw.keys() - {"counts"}:
            for name, column in raw[group].items():
                np.testing.assert_array_equal(getattr(events, group)[name], column, err_msg=name)


@pytest.mark.filterwarnings("ignore:Skipping variable loading for optimizer")  # These models were never trained.
@pytest.mark.parametrize(
    ("release", "name", "package", "file"),
    [
        ("0.2.0", "tagger-paper", abcnet_tf, "jets.h5"),
        ("0.2.0", "segmenter", abcnet_tf, "pileup.h5"),
        ("0.2.0", "segmenter-paper", abcnet_tf, "pileup.h5"),
        *(("0.2.0", name, lcag_tf, "trees.h5") for name in ("nri", "transformer", "gap", "subset")),
        ("0.3.1", "tagger-features", abcnet_tf, "jets-features.h5"),
        ("0.3.1", "tagger-given", abcnet_tf, "jets-given.h5"),
        ("0.3.1", "tagger-given-paper", abcnet_tf, "jets-given.h5"),
        ("0.3.1", "subset-strays", lcag_tf, "trees-strays.h5"),
        ("0.3.1", "subset-anonymous", lcag_tf, "trees-anonymous.h5"),
        ("0.3.1", "nri-strays", lcag_tf, "trees-strays.h5"),
    ],
)
def test_keras_files(unpack_release, release, name, package, file):
    unpack_release(release)
    assert_stored_outputs(keras.saving.load_model(f"{name}.keras"), package.load(file), f"{name}.npz")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_finished_run_serves_as_a_model(unpack_release, release):
    unpack_release(release)
    assert_stored_outputs(abcnet_tf.load_model("run"), abcnet_tf.load("jets.h5"), "run.npz")


def test_interrupted_run_resumes_to_the_same_end(unpack_release, caplog):
    unpack_release("0.2.0")
    with caplog.at_level("INFO", "abcnet_tf"):
        abcnet_tf.train("jets.h5", "stopped-run", preset="settings.json", verbose=False)
    assert "Resuming from step 1 of epoch 2" in caplog.text
    actual, expected = (json.loads(Path(run, "history.json").read_text()) for run in ("stopped-run", "run"))
    assert actual == {name: pytest.approx(values, rel=1e-4) for name, values in expected.items()}
    score = abcnet_tf.predict("stopped-run", "jets.h5")["score"]
    with np.load("run.npz") as outputs:
        np.testing.assert_allclose(score, outputs["score"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "package", "file"),
    [("tagger-features", abcnet_tf, "jets-features.h5"), ("subset-strays", lcag_tf, "trees-strays.h5")],
)
def test_interrupted_run_with_features_resumes_to_the_stored_weights(unpack_release, name, package, file):
    unpack_release("0.3.1")
    with np.load(f"{name}-interrupted/checkpoint.npz") as checkpoint:
        assert not json.loads(checkpoint["progress"].item())["finished"]
    resumed = package.train(file, f"{name}-interrupted", preset=f"{name}.json", verbose=False)
    expected = package.load_model(f"{name}-run")
    for actual_weight, expected_weight in zip(resumed.weights, expected.weights, strict=True):
        np.testing.assert_allclose(actual_weight, expected_weight, rtol=1e-2, atol=2e-3, err_msg=actual_weight.path)


def test_interrupted_search_resumes_to_the_same_end(unpack_release, monkeypatch):
    unpack_release("0.2.0")
    trained = []
    monkeypatch.setattr(search, "run_in_subprocess", lambda work, preload: trained.append(work) or work())
    actual = toy.tune_toy_preset("toy.h5", "stopped-search", method="random", trials=2, epochs=1).metrics
    expected = json.loads(Path("search.json").read_text())
    assert len(trained) == 2  # The second trial and the start.
    assert actual["mse"] == pytest.approx(expected["mse"], rel=1e-4)
    assert actual["trials"] == [
        {**trial, "score": pytest.approx(trial["score"], rel=1e-4), "changes": pytest.approx(trial["changes"])}
        for trial in expected["trials"]
    ]
