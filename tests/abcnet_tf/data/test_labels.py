"""The meaning of labels across files, splits and models."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from abcnet_tf import Events, InputError, Reading, inspect, load
from abcnet_tf.core.data.dataset import compute_fingerprint
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.data.labels import get_class_names, match_classes
from abcnet_tf.readers.specs import JET_DATA, PARTICLE_DATA
from tests.helpers.jet_formats import make_list_columns, write_jets, write_table

CLASSES = ("gluon", "quark")
IS_QUARK = np.array([1, 0, 0, 1, 1, 0, 1, 1])
#: The label columns of each layout.
LAYOUTS = {
    "plain": {"label": IS_QUARK},
    "boolean": {"label": IS_QUARK == 1},
    "one-hot": {"label_q": IS_QUARK, "label_g": 1 - IS_QUARK},
    "synonyms": {"Label_Gluon": 1 - IS_QUARK, "label_uds": IS_QUARK},
    "flags": {"is_light": IS_QUARK, "is_gluon": 1 - IS_QUARK},
    "lone gluon": {"label_gluon": 1 - IS_QUARK},
    "lone quark": {"isQuark": 2 * IS_QUARK - 1},
    "lone signal": {"is_signal": IS_QUARK},
    "parton ids": {"label": 21 - 20 * IS_QUARK},
    "strings": {"label": np.where(IS_QUARK, "Quark", "gluon")},
    "1/2": {"label": IS_QUARK + 1},
    "-1/+1": {"label": 2 * IS_QUARK - 1},
    "other names": {"label_qcd": 1 - IS_QUARK, "label_top": IS_QUARK},
}
DECIDABLE = list(LAYOUTS)[:10]


@pytest.fixture(scope="module")
def layout_paths(jets, tmp_path_factory):
    directory = tmp_path_factory.mktemp("labels")
    return {
        name: write_table(directory / f"{index}.parquet", jets[:8], **columns)
        for index, (name, columns) in enumerate(LAYOUTS.items())
    }


def load_for_model(data, classes, reading=None, spec=JET_DATA):
    """Read `data` as `evaluate` does, and return the class name of each label."""
    source = DataSource(spec, data, reading)
    events = match_classes(
        source.prepare_events(source.load_labelled_dataset(source.open_split("test"), classes)), classes
    )
    return np.array(classes)[events.particles["label"] if spec is PARTICLE_DATA else events.per_event["label"]].tolist()


@pytest.mark.parametrize("first", DECIDABLE)
def test_any_two_layouts_match_the_model(first, layout_paths):
    for second in DECIDABLE:
        assert (
            load_for_model([layout_paths[first], layout_paths[second]], CLASSES)
            == np.array(CLASSES)[IS_QUARK].tolist() * 2
        ), second


@pytest.mark.parametrize("first", ["one-hot", "synonyms", "lone gluon", "strings"])
def test_load_gives_a_class_one_label_in_all_files(first, layout_paths):
    for second in DECIDABLE:
        first_labels, second_labels = (
            load([layout_paths[first], layout_paths[second]]).per_event["label"].reshape(2, -1)
        )
        np.testing.assert_array_equal(first_labels, second_labels, err_msg=second)


@pytest.mark.parametrize("layout", ["1/2", "-1/+1", "other names"])
def test_undecidable_labels_ask_for_the_mapping(layout, layout_paths):
    with pytest.raises(
        InputError, match="cannot be matched to the model's gluon, quark; give the mapping with --classes"
    ):
        load_for_model(layout_paths[layout], CLASSES)


@pytest.mark.parametrize(
    ("layout", "classes"),
    [
        ("1/2", "2=quark,1=gluon"),
        ("-1/+1", {-1: "g", 1: "q"}),
        ("other names", "QCD=gluon,top=quark"),
        ("plain", CLASSES),
    ],
)
def test_mapping_names_the_classes(layout, classes, layout_paths):
    assert (
        load_for_model(layout_paths[layout], CLASSES, Reading(classes=classes)) == np.array(CLASSES)[IS_QUARK].tolist()
    )


def test_mapping_must_cover_every_label_value(layout_paths):
    with pytest.raises(InputError, match="has the label 2, to which --classes gives no class"):
        load(layout_paths["1/2"], reading=Reading(classes="1=gluon"))


def test_mapping_that_applies_to_no_class_is_rejected(layout_paths):
    with pytest.raises(InputError, match="has the classes qcd, top, but --classes maps only tpo"):
        load(layout_paths["other names"], reading=Reading(classes="tpo=signal"))


@pytest.mark.parametrize(
    ("first", "second"), [("plain", "1/2"), ("plain", "-1/+1"), ("one-hot", "other names"), ("one-hot", "1/2")]
)
def test_files_with_conflicting_labels_are_not_merged(first, second, layout_paths):
    with pytest.raises(
        InputError, match=f"{layout_paths[second].name}: .*cannot be matched to .*{layout_paths[first].name}"
    ):
        load([layout_paths[first], layout_paths[second]])


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("plain", ["0", "1"]),
        ("boolean", ["0", "1"]),
        ("parton ids", ["1", "21"]),
        ("1/2", ["1", "2"]),
        ("-1/+1", ["-1", "1"]),
        ("strings", ["gluon", "Quark"]),
        ("lone gluon", ["not gluon", "gluon"]),
        ("lone signal", ["background", "signal"]),
    ],
)
def test_model_records_the_label_values(layout, expected, layout_paths):
    assert get_class_names(DataSource(JET_DATA, layout_paths[layout]).load_splits().training) == expected
    assert get_class_names(load(layout_paths[layout])) == expected


@pytest.mark.parametrize("values", [(1, 21), (-1, 1), (1, 2), (0, 1), ("qcd", "top")])
def test_files_with_one_class_each_are_matched_by_value(values, jets, tmp_path):
    files = [write_table(tmp_path / str(value), jets[:2], label=[value] * 2) for value in reversed(values)]
    classes = list(map(str, values))
    assert get_class_names(load(files)) == classes
    assert load_for_model(files, classes) == np.repeat(classes[::-1], 2).tolist()


def test_categorical_labels_keep_their_meaning_across_blocks(jets, tmp_path, monkeypatch):
    monkeypatch.setattr("abcnet_tf.core.io.tables.parquet.CHUNK_ROWS", 150)
    names = ["W"] * 6 + ["top"] * 7 + ["qcd"] * 5
    columns = {name: column.tolist() for name, column in make_list_columns(jets[:18]).items()}
    pq.write_table(pa.table(columns | {"label": pa.array(names).dictionary_encode()}), tmp_path / "jets")
    events = load(tmp_path / "jets")
    assert np.array(events.settings["classes"])[events.per_event["label"]].tolist() == names


def test_validation_split_takes_the_classes_of_the_training_split(jets, tmp_path):
    write_table(tmp_path / "train.parquet", jets[:8], **LAYOUTS["one-hot"])
    write_table(tmp_path / "val.parquet", jets[8:16], **LAYOUTS["lone gluon"])
    splits = DataSource(JET_DATA, tmp_path).load_splits()
    assert splits.validation.settings["classes"] == ["q", "g"]
    np.testing.assert_array_equal(splits.validation.per_event["label"], 1 - IS_QUARK)


def test_validation_class_that_training_lacks_is_rejected(jets, tmp_path):
    write_table(tmp_path / "train.parquet", jets[:2], label=["a", "b"])
    write_table(tmp_path / "val.parquet", jets[:3], label=["a", "b", "c"])
    with pytest.raises(InputError, match=r"val\.parquet: has the class 'c', but the training files have only a, b"):
        DataSource(JET_DATA, tmp_path).load_splits()


def test_negative_label_among_others_is_not_trained_as_a_class(jets):
    with pytest.raises(InputError, match="has the labels -1, 0, 1, of which a negative one may not be a class"):
        DataSource(JET_DATA, jets[:6].with_columns(label=np.arange(6) % 3 - 1)).load_splits()


def test_declared_names_that_the_labels_exceed_are_discarded(jets):
    assert get_class_names(load(jets[:8].with_columns(label=21 - 20 * IS_QUARK))) == ["1", "21"]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        *((layout, CLASSES) for layout in ("one-hot", "lone gluon", "parton ids", "strings")),
        ("plain", ("0", "1")),
        ("lone signal", ("background", "signal")),
    ],
)
def test_fine_tuning_keeps_the_start_classes_only_if_they_match_by_name(layout, expected, layout_paths):
    assert get_class_names(load(layout_paths[layout]), CLASSES) == list(expected)


def test_binary_column_name_does_not_change_the_fingerprint(layout_paths):
    splits = [DataSource(JET_DATA, layout_paths[name]).load_splits() for name in ("plain", "boolean", "lone signal")]
    assert len({compute_fingerprint(each.training, each.validation) for each in splits}) == 1


def test_inspect_counts_the_classes_by_name(layout_paths):
    summary = inspect(layout_paths["1/2"], Reading(classes="1=gluon,2=quark"))
    assert summary.value_counts["Classes"] == {"gluon": 3, "quark": 5}


def make_labelled_particles(jets, labels, **settings):
    return Events(np.array([3, 5]), {"p4": jets.particles["p4"][:8], "label": labels}, settings=settings)


@pytest.mark.parametrize("on_disk", [False, True])
def test_particle_labels_are_merged_by_name(on_disk, jets, tmp_path):
    samples = [
        make_labelled_particles(jets, IS_QUARK, classes=["gluon", "quark"]),
        make_labelled_particles(jets, np.eye(2)[1 - IS_QUARK], classes=["uds", "g"]),
        make_labelled_particles(jets, np.where(IS_QUARK, "q", "g")),
        make_labelled_particles(jets, 21 - 20 * IS_QUARK),
    ]
    files = [write_jets(tmp_path / f"{index}.h5", events) for index, events in enumerate(samples)]
    np.testing.assert_array_equal(load(files, on_disk=on_disk).particles["label"], np.tile(IS_QUARK, 4))


@pytest.mark.parametrize("values", [(-1, 1), (1, 2), (22, 211)])
def test_particle_labels_are_matched_by_value(values, jets):
    events = make_labelled_particles(jets, np.array(values)[IS_QUARK])
    classes = get_class_names(load(events))
    assert classes == list(map(str, values))
    assert load_for_model(events, classes, spec=PARTICLE_DATA) == np.array(classes)[IS_QUARK].tolist()


def test_particle_label_column_can_be_named(jets):
    events = make_labelled_particles(jets, IS_QUARK)
    events = replace(events, particles={"p4": events.particles["p4"], "is_pileup": IS_QUARK})
    actual = load_for_model(
        events, ("pileup", "leading vertex"), Reading(columns={"label": "is_pileup"}), PARTICLE_DATA
    )
    assert actual == np.where(IS_QUARK, "pileup", "leading vertex").tolist()
