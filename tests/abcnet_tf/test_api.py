from dataclasses import replace

import numpy as np
import pytest

import abcnet_tf
from abcnet_tf import InputError, Reading
from abcnet_tf.readers import specs
from tests.helpers.jet_formats import replace_particle_columns, write_hdf5, write_jets


@pytest.fixture
def doubly_labelled_path(tmp_path):
    return write_hdf5(tmp_path / "both.h5", data=np.ones((4, 3, 5)), pid=[0, 1, 0, 1], label=np.eye(4, 3))


def test_training_on_labels_of_both_kinds_requires_a_choice(doubly_labelled_path):
    with pytest.raises(InputError, match="--column label=pid"):
        abcnet_tf.train(doubly_labelled_path)


@pytest.mark.parametrize(("column", "task"), [("pid", "jet tagging"), ("label", "particle labelling")])
def test_label_column_chooses_the_task(column, task, doubly_labelled_path):
    with pytest.raises(InputError, match=f"no preset 'x' for {task}"):
        abcnet_tf.train(doubly_labelled_path, preset="x", reading=Reading(columns={"label": column}))


@pytest.fixture(scope="module")
def pileup_events():
    return abcnet_tf.load(abcnet_tf.sample_path("pileup"))[:3]


@pytest.fixture(scope="module")
def pileup_model():
    return abcnet_tf.load_model("pileup")


def test_pileup_in_mev_is_rejected(pileup_model, pileup_events):
    with pytest.raises(InputError, match="seems to be in MeV"):
        abcnet_tf.predict(
            pileup_model, replace_particle_columns(pileup_events, p4=1000 * pileup_events.particles["p4"])
        )


def test_pileup_in_declared_mev_is_converted(pileup_events):
    in_mev = replace_particle_columns(pileup_events, p4=1000 * pileup_events.particles["p4"])
    converted = abcnet_tf.load(in_mev, reading=Reading(unit="MeV"))
    np.testing.assert_allclose(converted.particles["p4"], pileup_events.particles["p4"], rtol=1e-6)


def test_pileup_model_rejects_features_that_it_lacks(pileup_model, pileup_events):
    with pytest.raises(InputError, match="has 4 features per particle, which the model does not take"):
        abcnet_tf.predict(pileup_model, replace_particle_columns(pileup_events, features=pileup_events.particles["p4"]))


def test_pileup_labels_are_matched_to_the_model_by_name(pileup_model, pileup_events):
    swapped = replace_particle_columns(pileup_events, label=1 - pileup_events.particles["label"])
    actual = abcnet_tf.evaluate(pileup_model, replace(swapped, settings={"classes": ["LV", "PU"]})).metrics
    assert actual["neutral_auc"] == abcnet_tf.evaluate(pileup_model, pileup_events).metrics["neutral_auc"]


@pytest.mark.parametrize(("split", "jet_count"), [("train", 1500), ("test", 500)])
def test_sample_has_the_documented_splits(split, jet_count):
    assert len(abcnet_tf.load(abcnet_tf.sample_path("quark-gluon"), split).per_event["label"]) == jet_count


@pytest.fixture(scope="module")
def shipped_tagger():
    return abcnet_tf.load_model("quark-gluon")


@pytest.fixture
def doubly_labelled_jets(jets):
    return replace_particle_columns(jets[:3], label=np.zeros(jets[:3].counts.sum(), int))


def test_predict_reads_a_file_once(shipped_tagger, jets, tmp_path, monkeypatch):
    opened_paths = []
    read_jets = specs.read_jets
    monkeypatch.setattr(specs, "read_jets", lambda path, reading: opened_paths.append(path) or read_jets(path, reading))
    abcnet_tf.predict(shipped_tagger, write_jets(tmp_path / "jets.h5", jets[:3]))
    assert opened_paths == [tmp_path / "jets.h5"]


def test_tagger_accepts_labels_of_both_kinds(shipped_tagger, doubly_labelled_jets, tmp_path):
    assert abcnet_tf.predict(shipped_tagger, write_jets(tmp_path / "both.h5", doubly_labelled_jets))["score"].shape == (
        3,
    )


def test_tagger_rejects_data_with_only_particle_labels(shipped_tagger, doubly_labelled_jets, tmp_path):
    path = write_jets(tmp_path / "particles.h5", replace(doubly_labelled_jets, per_event={}))
    with pytest.raises(InputError, match=r"particles\.h5: is data for particle labelling"):
        abcnet_tf.predict(shipped_tagger, path)


def test_compare_rejects_a_single_path_as_its_models(tmp_path):
    with pytest.raises(InputError, match="`models` must be a list"):
        abcnet_tf.compare(tmp_path, abcnet_tf.sample_path("quark-gluon"))
