"""The checks of ids, features, weights and units, which jets and per-particle data share."""

from dataclasses import replace

import numpy as np
import pytest

from abcnet_tf import Events, InputError, Reading, inspect, load
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.kinematics import make_massless_p4
from abcnet_tf.readers.specs import detect_data_spec
from tests.helpers.jet_formats import replace_particle_columns, write_jets


@pytest.fixture(params=["jet labels", "particle labels"])
def labelled_events(request, jets):
    sample = jets[:20]
    if request.param == "jet labels":
        return sample
    labels = np.repeat(sample.per_event["label"], sample.counts)
    return replace(replace_particle_columns(sample, label=labels), per_event={})


def encode_as_categories(ids):
    return np.unique_inverse(ids).inverse_indices


@pytest.mark.parametrize(
    ("corrupt_ids", "message"),
    [
        (lambda ids: encode_as_categories(ids) % 5, "not PDG ids of final-state particles"),
        (lambda ids: encode_as_categories(ids) % 2 + 1, "not PDG ids of final-state particles"),
        (lambda ids: encode_as_categories(ids) + 5, "not PDG ids of final-state particles"),
        (lambda ids: encode_as_categories(ids) * 100, "not PDG ids of final-state particles"),
        (np.sign, "not PDG ids of final-state particles"),
        (lambda ids: encode_as_categories(ids) / 10, "not a 32-bit integer"),
        (np.abs, "unsigned numbers"),
        (lambda ids: np.where(ids == 22, -11, np.abs(ids)), "unsigned numbers"),
        (lambda ids: ids.astype(np.uint16), "unsigned numbers"),
    ],
)
def test_false_pdg_ids_are_rejected_unless_ignored(corrupt_ids, message, labelled_events):
    corrupt = replace_particle_columns(labelled_events, pdg_id=corrupt_ids(labelled_events.particles["pdg_id"]))
    with pytest.raises(InputError, match=f"{message}.*--ignore pdg_id"):
        load(corrupt)
    assert not np.any(load(corrupt, reading=Reading(ignore="pdg_id")).particles.get("pdg_id", 0))


@pytest.mark.parametrize(
    ("ids", "eta"), [([1, 2, 1], 4.0), ([211, 211, 22], 0.0), ([310, -3122, 9999], 0.0), ([0] * 3, 0.0)]
)
def test_unusual_pdg_ids_are_accepted(ids, eta):
    jet = Events(
        np.array([3]), {"p4": make_massless_p4(np.ones(3), np.full(3, eta), np.zeros(3)), "pdg_id": np.array(ids)}
    )
    assert load(jet).particles["pdg_id"].tolist() == ids


def test_inspect_reports_the_error_of_validation(labelled_events, tmp_path):
    path = write_jets(
        tmp_path / "a.h5", replace_particle_columns(labelled_events, pdg_id=np.abs(labelled_events.particles["pdg_id"]))
    )
    (error,) = inspect(path).errors
    assert "unsigned numbers" in error


def test_negative_weights_are_kept_and_missing_ones_are_one(labelled_events, tmp_path):
    weights = np.r_[-0.5, np.full(19, 2.0)]
    files = [
        write_jets(tmp_path / "a.h5", labelled_events),
        write_jets(tmp_path / "b.h5", labelled_events.with_columns(weight=weights)),
    ]
    np.testing.assert_array_equal(load(files).per_event["weight"], np.r_[np.ones(20), weights])


def test_class_with_a_negative_total_weight_is_rejected(labelled_events, jets):
    weighted = labelled_events.with_columns(weight=np.where(jets[:20].per_event["label"], 1.0, -1.0))
    with pytest.raises(InputError, match="the weights of the class 'gluon' sum to -"):
        DataSource(detect_data_spec(weighted, None, None), weighted).load_splits()


def add_features(labelled_events, *names):
    features = np.ones((labelled_events.counts.sum(), len(names)))
    return replace(
        replace_particle_columns(labelled_events, features=features), settings={"particle_features": list(names)}
    )


def test_features_in_only_one_file_are_rejected(labelled_events, tmp_path):
    files = [
        write_jets(tmp_path / "a.h5", labelled_events),
        write_jets(tmp_path / "b.h5", add_features(labelled_events, "d0")),
    ]
    with pytest.raises(InputError, match=r"a\.h5: has no 'features', but .*b\.h5 has"):
        load(files)
    assert len(load(files, reading=Reading(ignore="features"))) == 40


def test_features_in_different_orders_are_rejected_until_selected(labelled_events, tmp_path):
    files = [write_jets(tmp_path / "".join(names), add_features(labelled_events, *names)) for names in ("ab", "ba")]
    with pytest.raises(InputError, match="select them with --particle-features"):
        load(files)
    assert load(files, reading=Reading(particle_features="a,b")).settings["particle_features"] == ["a", "b"]


def test_omitted_column_is_logged(labelled_events, tmp_path, caplog):
    load(
        [
            write_jets(tmp_path / "a.h5", labelled_events),
            write_jets(tmp_path / "b.h5", labelled_events.with_columns(run=np.ones(20))),
        ]
    )
    assert "Only some files have the columns run" in caplog.text


def test_files_in_different_units_are_rejected(labelled_events, tmp_path):
    in_mev = replace_particle_columns(labelled_events, p4=1000 * labelled_events.particles["p4"])
    with pytest.raises(InputError, match=r"b\.h5: seems to be in MeV, and .*a\.h5 in GeV"):
        load([write_jets(tmp_path / "a.h5", labelled_events), write_jets(tmp_path / "b.h5", in_mev)])


def test_concatenate_rejects_features_in_only_one_part(labelled_events):
    with pytest.raises(InputError, match="only some of the events to concatenate have 'features'"):
        Events.concatenate([labelled_events, add_features(labelled_events, "d0")])


def test_concatenate_rejects_classes_in_another_order(labelled_events):
    with pytest.raises(InputError, match="differ in their classes"):
        Events.concatenate([labelled_events, replace(labelled_events, settings={"classes": ["quark", "gluon"]})])
