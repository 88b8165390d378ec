"""Training end to end, on simulated decays."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lcag_tf
from abcnet_tf import Events
from lcag_tf.models import PRESETS
from lcag_tf.task import TREES
from tests.helpers.topologies import make_decay


def test_subset_model_learns_a_decay_from_masses_alone(tmp_path):
    # All leaves have the same mass, so a guess among the 30 trees of this shape has an accuracy of 3%.
    topology = make_decay(7.3, make_decay(4.1, make_decay(1.9, 0.3, 0.3), 0.3, 0.3), 0.3)
    events = lcag_tf.simulate_phasespace(events=4000, topologies=[topology], smear=0.002)
    preset = PRESETS["subset"]
    preset = replace(preset, width=32, schedule=replace(preset.schedule, batch_size=32))
    lcag_tf.train(events[500:], tmp_path, preset=preset, epochs=2, verbose=False)
    model = lcag_tf.load_model(tmp_path)
    trees = model.compare(events[:500]).trees
    assert model.network.momentum_fit.active.numpy() == 1
    assert trees.right.mean() > 0.85
    assert trees.probability.mean() == pytest.approx(trees.right.mean(), abs=0.05)
    assert model.tree_outputs.tree_calibration.offset.numpy() != 0


@pytest.mark.parametrize(("topology_count", "is_shared"), [(200, True), (2000, False)])
def test_validation_holds_out_whole_topologies_if_there_are_many(topology_count, is_shared):
    events = Events(np.zeros(20_000, dtype=int), {}, {"topology": np.arange(20_000) % topology_count})
    training, validation = TREES.data_spec.hold_out_events(events, 0.1, seed=0)
    assert (len(training), len(validation)) == (18_000, 2000)
    assert np.isin(validation.per_event["topology"], training.per_event["topology"]).any() == is_shared


def test_training_script_runs_on_the_zenodo_layout(samples, tmp_path, monkeypatch, capsys):
    directories = [str(tmp_path / "out"), str(samples / "trees/zenodo_layout")]
    monkeypatch.setattr("sys.argv", ["", *directories, "--width=8", "--epochs=1"])
    runpy.run_path(Path(__file__).parents[3] / "scripts/train_lcag.py")
    assert "perfectLCAG" in capsys.readouterr().out
    assert (tmp_path / "out/report/report.html").is_file()
