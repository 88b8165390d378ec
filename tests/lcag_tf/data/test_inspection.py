import json

import numpy as np
from click.testing import CliRunner

from lcag_tf import inspect
from lcag_tf.cli import main
from lcag_tf.data.zenodo import read_zenodo
from lcag_tf.simulate.topologies import read_topologies

P4 = np.array([[[3, 0, 0, 5], [-3, 0, 0, 5], [0, 0, 0, 2]], [[0, 4, 0, 5], [0, -4, 0, 5], [0, 0, 0, 0]]], float)
LCAG = np.array([[[0, 1, 2], [1, 0, 2], [2, 2, 0]], [[0, 1, -1], [1, 0, -1], [-1, -1, -1]]])


def write_pair(directory, p4, lcag):
    np.save(directory / "lcas_train.000.npy", lcag)
    np.save(directory / "leaves_train.000.npy", p4)
    return directory / "leaves_train.000.npy"


def test_inspect_prints_the_contents_of_a_file(tmp_path):
    write_pair(tmp_path, P4, LCAG)
    lines = {
        " ".join(line.split()) for line in CliRunner().invoke(main, ["inspect", str(tmp_path)]).output.splitlines()
    }
    assert {"Events 2", "Leaves 2: 1, 3: 1", "Generations 1: 1, 2: 1", "Suspect nothing"} <= lines
    assert {"Format Zenodo's .npy", "True trees present: 2", "Leaf mass 2 to 4", "Total mass 10 to 12"} <= lines


def test_inspect_records_a_validation_error(tmp_path):
    assert inspect(write_pair(tmp_path, np.roll(P4, 1, axis=2), LCAG)).errors[0].startswith("event 0: the energy comes")


def test_padding_between_leaves_is_removed(tmp_path):
    order = [0, 2, 1]
    events = read_zenodo(write_pair(tmp_path, P4[:, order].astype(">f4"), LCAG[:, order][:, :, order]))
    assert events.counts.tolist() == [3, 2]
    assert events[1].pairs["lcag"].tolist() == [0, 1, 1, 0]


def test_topology_file_in_windows_encodings(tmp_path):
    topology = {"mass": 5, "children": [{"mass": 1}, {"mass": 2}]}
    text = "\n" + json.dumps([topology], indent=1) + "\n\n"
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "topologies é.json").write_text(text, encoding=encoding, newline="\r\n")
        assert read_topologies(tmp_path / "topologies é.json") == [topology]
