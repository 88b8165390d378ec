"""Users' files through `predict`, `evaluate`, `compare` and `train`."""

import json
from dataclasses import replace

import awkward as ak
import h5py
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import abcnet_tf
from abcnet_tf import InputError, Reading
from abcnet_tf.core.data.dataset import compute_fingerprint
from abcnet_tf.layers import GivenFeatures
from abcnet_tf.tasks.tagging import TAGGING
from tests.helpers.commands import run_abcnet
from tests.helpers.jet_formats import (
    FORMATS,
    make_jetclass_columns,
    make_original_datasets,
    make_pfnano_columns,
    replace_particle_columns,
    write_hdf5,
    write_jets,
    write_parquet,
    write_table,
)

TINY = replace(abcnet_tf.PRESETS["residual"], blocks=1, width=16, k=4)


@pytest.fixture(scope="module")
def shipped_tagger():
    return abcnet_tf.load_model("quark-gluon")


@pytest.fixture(scope="module")
def expected_score(shipped_tagger, detector_jets):
    return abcnet_tf.predict(shipped_tagger, detector_jets)["score"]


@pytest.fixture(scope="module")
def is_quark(detector_jets):
    return detector_jets.per_event["label"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_scores(name, shipped_tagger, expected_score, format_paths):
    score = abcnet_tf.predict(shipped_tagger, format_paths[name], reading=FORMATS[name].reading)["score"]
    np.testing.assert_allclose(score, expected_score, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "collection", "jet_count"),
    [
        ("pfnano.root", None, 64),
        ("JetClassII_example.parquet", None, 100),
        ("events_delphes_example.root", "JetPUPPI", 44),
    ],
)
def test_every_jet_of_the_samples_is_scored(name, collection, jet_count, shipped_tagger, samples):
    score = abcnet_tf.predict(shipped_tagger, samples / "jets" / name, reading=Reading(collection=collection))["score"]
    assert np.isfinite(score).tolist() == [True] * jet_count


def test_predict_command_carries_columns_and_skips_an_empty_file(expected_score, format_paths, tmp_path):
    path = format_paths["PFNano, TTree"]
    (tmp_path / "empty.root").touch()
    options = ["--tree", "Events", "--carry", "event", "--carry", "Jet_pt", "--out", tmp_path / "out.parquet"]
    assert run_abcnet("predict", "quark-gluon", tmp_path / "empty.root", path, *options).exit_code == 0
    actual = ak.from_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(actual.score.to_numpy(), expected_score, atol=1e-4)
    assert (actual.event_index * 4 + actual.jet_index).tolist() == list(range(200))
    assert actual.event.tolist() == [2**63 + row // 4 for row in range(200)]
    assert set(actual.source_file.tolist()) == {str(path)}
    assert ak.min(actual.Jet_pt) > 490


@pytest.mark.parametrize("suffix", ["h5", "root", "parquet"])
def test_prediction_file_is_rejected_as_data(suffix, shipped_tagger, detector_jets, tmp_path):
    abcnet_tf.predict(shipped_tagger, detector_jets[:2], tmp_path / f"scores.{suffix}")
    with pytest.raises(InputError, match=f"scores.{suffix}: holds the output of `predict`"):
        abcnet_tf.load(tmp_path / f"scores.{suffix}")


def test_predict_does_not_read_labels_or_weights(shipped_tagger, expected_score, detector_jets, tmp_path):
    path = write_table(tmp_path / "jets", detector_jets, label=np.full(200, np.nan), weight=np.full(200, np.inf))
    np.testing.assert_allclose(abcnet_tf.predict(shipped_tagger, path)["score"], expected_score, atol=1e-4)


@pytest.mark.parametrize("function", [abcnet_tf.predict, abcnet_tf.evaluate])
@pytest.mark.parametrize("option", ["particle_features", "jet_features"])
def test_features_that_the_model_lacks_are_rejected(
    function, option, shipped_tagger, detector_jets, is_quark, tmp_path
):
    path = write_table(tmp_path / "jets", detector_jets, label=is_quark, rho=np.ones(200))
    name = "px" if option == "particle_features" else "rho"
    with pytest.raises(InputError, match=f"jets: has the features {name}, which the model does not take"):
        function(shipped_tagger, path, reading=Reading(**{option: name}))


def test_stored_features_can_be_ignored(shipped_tagger, expected_score, detector_jets):
    events = replace_particle_columns(detector_jets, features=detector_jets.particles["p4"])
    score = abcnet_tf.predict(shipped_tagger, events, reading=Reading(ignore="features"))["score"]
    np.testing.assert_allclose(score, expected_score, atol=1e-6)


@pytest.fixture
def mev_path(detector_jets, tmp_path):
    return write_jets(
        tmp_path / "mev.h5", replace_particle_columns(detector_jets, p4=detector_jets.particles["p4"] * 1000)
    )


def test_undeclared_mev_is_rejected(shipped_tagger, mev_path):
    with pytest.raises(InputError, match=r"mev\.h5: seems to be in MeV.*--unit MeV"):
        abcnet_tf.predict(shipped_tagger, mev_path)
    with pytest.raises(InputError, match="seems to be in MeV"):
        abcnet_tf.train(mev_path, start=shipped_tagger)


def test_declared_mev_is_converted(shipped_tagger, expected_score, mev_path):
    score = abcnet_tf.predict(shipped_tagger, mev_path, reading=Reading(unit="MeV"))["score"]
    np.testing.assert_allclose(score, expected_score, atol=1e-4)


def test_declared_gev_overrides_the_unit_check(shipped_tagger, mev_path):
    assert abcnet_tf.predict(shipped_tagger, mev_path, reading=Reading(unit="GeV"))["score"].shape == (200,)


def test_evaluate_omits_and_counts_unmatched_jets(shipped_tagger, expected_score, detector_jets, is_quark, tmp_path):
    flavour = np.where(np.arange(200) < 30, np.tile([0, 5], 100), np.where(is_quark, 3, 21))
    columns = make_pfnano_columns(detector_jets) | {"Jet_partonFlavour": ak.unflatten(flavour, 4)}
    report = abcnet_tf.evaluate(
        shipped_tagger, write_parquet(tmp_path / "nano", columns), reading=Reading(flavours="uds,g")
    )
    assert (report.metrics["events"], report.metrics["unmatched"]) == (170, 30)
    assert report.metrics["auc"] == pytest.approx(roc_auc_score(is_quark[30:], expected_score[30:]), abs=1e-3)
    assert any(note.startswith("30 unmatched jets") for note in report.notes)


def test_evaluate_matches_files_with_different_label_layouts(
    shipped_tagger, expected_score, detector_jets, is_quark, tmp_path
):
    layouts = [{"label_q": is_quark, "label_g": 1 - is_quark}, {"label": is_quark}, {"label_gluon": 1 - is_quark}]
    files = [write_table(tmp_path / str(index), detector_jets, **columns) for index, columns in enumerate(layouts)]
    expected = roc_auc_score(is_quark, expected_score)
    assert expected > 0.8
    assert abcnet_tf.evaluate(shipped_tagger, files).metrics["auc"] == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def reversed_tagger(shipped_tagger):
    """The shipped tagger with its classes in the opposite order."""
    model = type(shipped_tagger).from_config(shipped_tagger.get_config() | {"classes": ["q", "g"]})
    model.set_weights(shipped_tagger.get_weights())
    model.head.set_weights([weights[..., ::-1] for weights in shipped_tagger.head.get_weights()])
    return model


def test_compare_gives_all_models_the_same_signal_class(
    shipped_tagger, reversed_tagger, detector_jets, is_quark, tmp_path
):
    path = write_table(tmp_path / "jets", detector_jets, label_uds=is_quark, label_g=1 - is_quark)
    first, second = abcnet_tf.compare([shipped_tagger, reversed_tagger], path).metrics["models"].values()
    assert first["auc"] > 0.8
    for name in ("auc", "rejection_at_50"):
        assert second[name] == pytest.approx(first[name], rel=1e-3)


def test_fine_tuning_keeps_the_meaning_of_the_score(shipped_tagger, detector_jets, is_quark, tmp_path):
    path = write_table(tmp_path / "jets", detector_jets, label_q=is_quark, label_g=1 - is_quark)
    model = abcnet_tf.models.FineTuning(start=shipped_tagger).build(abcnet_tf.load(path))
    assert model.classes == ("gluon", "quark")
    np.testing.assert_array_equal(model.head.kernel, shipped_tagger.head.kernel)


def test_run_fingerprint_changes_only_if_the_model_reorders_the_classes(shipped_tagger, reversed_tagger, jets):
    events = abcnet_tf.load(jets[:20])
    assert compute_fingerprint(TAGGING.convert_labels(shipped_tagger, events)) == compute_fingerprint(events)
    assert compute_fingerprint(TAGGING.convert_labels(reversed_tagger, events)) != compute_fingerprint(events)


def test_model_trained_on_parton_ids_is_evaluated_by_name(jets, tmp_path):
    path = write_table(tmp_path / "jets", jets[:600], label=21 - 20 * jets[:600].per_event["label"])
    model = abcnet_tf.train(path, preset=TINY, epochs=3, verbose=False)
    assert model.classes == ("1", "21")
    assert abcnet_tf.evaluate(model, jets[600:800]).metrics["auc"] > 0.7


@pytest.fixture(scope="module")
def original_directory(jets, tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    splits = {"train": [jets[:600], jets[600:1200]], "test": [jets[1200:1300]], "evaluate": [jets[1300:1500]]}
    for split, parts in splits.items():
        names = [f"{split[1]}{index}.h5" for index in range(len(parts))]
        for name, part in zip(names, parts, strict=True):
            write_hdf5(directory / name, **make_original_datasets(part))
        (directory / f"{split}_files.txt").write_text("\n".join(names))
    return directory


@pytest.fixture(scope="module")
def original_model(original_directory):
    return abcnet_tf.train(original_directory, original_directory / "run", preset=TINY, epochs=3, verbose=False)


@pytest.mark.usefixtures("original_model")
def test_original_file_lists_give_the_splits_of_a_run(original_directory):
    manifest = json.loads((original_directory / "run" / "run.json").read_text())
    assert (manifest["training_events"], manifest["validation_events"]) == (1200, 100)


def test_original_outputs_agree_with_the_report(original_model, original_directory, jets, tmp_path):
    metrics = abcnet_tf.evaluate(original_model, original_directory).metrics
    abcnet_tf.predict(original_model, original_directory, tmp_path / "scores.h5")
    with h5py.File(tmp_path / "scores.h5") as file:
        np.testing.assert_array_equal(file["pid"], jets[1300:1500].per_event["label"])
        assert metrics["auc"] == pytest.approx(roc_auc_score(file["pid"], file["DNN"]))
    assert metrics["auc"] > 0.75
    assert list(metrics["baselines"]) == ["multiplicity"]


def test_original_scores_ignore_slot_order_and_dtype(original_model, original_directory, jets, tmp_path):
    datasets = make_original_datasets(jets[1300:1500])
    data = np.random.default_rng(0).permutation(datasets["data"], axis=1)
    data[..., 1] += 2 * np.pi * data.any(axis=2)
    path = write_hdf5(tmp_path / "jets", **datasets | {"data": data.astype(">f8"), "pid": np.eye(2)[datasets["pid"]]})
    actual = abcnet_tf.predict(original_model, path)
    np.testing.assert_allclose(
        actual["score"], abcnet_tf.predict(original_model, original_directory)["score"], atol=1e-3
    )
    np.testing.assert_array_equal(actual["pid"], datasets["pid"])


@pytest.mark.parametrize(
    ("feature_count", "global_count", "message"),
    [
        (4, 2, "has 4 features per particle, but the model takes 5"),
        (5, 3, "has 3 global features, but the model takes 2"),
    ],
)
def test_wrong_number_of_features_is_rejected(feature_count, global_count, message, original_model, tmp_path):
    path = write_hdf5(tmp_path / "jets", data=np.ones((2, 3, feature_count)), **{"global": np.ones((2, global_count))})
    with pytest.raises(InputError, match=message):
        abcnet_tf.predict(original_model, path)


def test_features_in_place_of_momenta_are_rejected(shipped_tagger, original_directory):
    with pytest.raises(InputError, match="has precomputed features, but no four-momenta"):
        abcnet_tf.predict(shipped_tagger, original_directory)


@pytest.mark.parametrize("reading", [None, Reading(particle_features="part_px,part_pz")])
def test_model_with_named_features_asks_for_them_in_order(reading, detector_jets, tmp_path):
    path = write_parquet(tmp_path / "jets", make_jetclass_columns(detector_jets[:20]))
    model = TINY.build(abcnet_tf.load(path, reading=Reading(particle_features="part_pz,part_px")))
    with pytest.raises(InputError, match="give --particle-features part_pz,part_px"):
        abcnet_tf.predict(model, path, reading=reading)


def test_stored_config_without_wrap_phi_keeps_phi_unwrapped():
    config = GivenFeatures(2).get_config()
    del config["wrap_phi"]
    inputs = {"features": np.float32([[[0, 5]]]), "mask": np.ones((1, 1), bool)}
    assert GivenFeatures.from_config(config)(inputs)["features"][0, 0, 1] == 5
