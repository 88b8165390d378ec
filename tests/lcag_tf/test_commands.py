import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import lcag_tf
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from lcag_tf.cli import main
from lcag_tf.lcag import is_valid
from tests.helpers.lcag_commands import read_predictions, run_lcag


@pytest.fixture(scope="module", name="workspace")
def create_workspace(tmp_path_factory):
    """A directory with two simulated files, a run of the smallest preset, its predictions, and invalid files."""
    directory = tmp_path_factory.mktemp("trees")
    run_lcag(directory, "simulate phasespace train.h5 --events 40 --seed 1 --topologies 8 --max-leaves 6")
    run_lcag(
        directory, "simulate phasespace test.h5 --events 5 --seed 2 --topologies train.h5 --smear 0.001 --loss 0.1"
    )
    run_lcag(directory, "train train.h5 --model no-blocks --out run --epochs 1")
    run_lcag(directory, "predict run test.h5 --out predicted.h5")
    events = lcag_tf.load(directory / "test.h5")
    p4 = events.particles["p4"].copy()
    p4[events.starts[3], 1] = np.nan
    labels = events.pairs["lcag"].copy()
    labels[1] = 0
    for name, invalid_events in {
        "unlabelled": replace(events, pairs={}),
        "nan": replace(events, particles={"p4": p4}),
        "no_tree": replace(events, pairs={"lcag": labels}),
        "features": replace(events, particles={**events.particles, "features": np.ones((len(p4), 2))}),
        "negative_total": events.with_columns(weight=-np.ones(len(events))),
        "empty": events[:0],
        "crowded": Events(np.array([2, 41]), {"p4": np.tile(p4[0], (43, 1))}),
    }.items():
        write_events(directory / f"{name}.h5", invalid_events, kind="trees")
    (directory / "impossible.json").write_text('[{"mass": 1, "children": [{"mass": 1}, {"mass": 1}]}]')
    return directory


def test_help_imports_no_tensorflow():
    code = (
        "import sys; from lcag_tf.cli import main\n"
        "for command in ([], ['train'], ['draw'], ['simulate', 'phasespace']):\n"
        "    main([*command, '--help'], standalone_mode=False)\n"
        "sys.exit('tensorflow' in sys.modules or 'keras' in sys.modules)"
    )
    assert b"--smear" in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


def test_help_names_every_preset_and_the_default():
    (text,) = (option.help for option in main.commands["train"].params if option.name == "preset")
    assert set(lcag_tf.PRESETS) <= set(re.split(r"[ ,;.]", text))
    assert f"{lcag_tf.models.DEFAULT_PRESET} (the default)" in text


def test_predict_imports_no_report_module(workspace, tmp_path):
    code = (
        "import sys; from lcag_tf.cli import main\n"
        "main(sys.argv[1:], standalone_mode=False)\n"
        "print([name for name in ('matplotlib', 'sklearn', 'lcag_tf.evaluation.report') if sys.modules.get(name)])"
    )
    arguments = ["predict", workspace / "run", workspace / "test.h5", "--out", tmp_path / "out.h5"]
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert process.stdout.endswith("\n[]\n")


def test_predictions_are_valid_trees_in_input_order(workspace):
    predicted = read_predictions(workspace / "predicted.h5")
    truth = lcag_tf.load(workspace / "test.h5").padded()["lcag"]
    np.testing.assert_array_equal(np.minimum(predicted["lcag"], 1), np.minimum(truth, 1))
    assert all(map(is_valid, predicted["lcag"]))
    assert ((predicted["probability"] >= 0) & (predicted["probability"] <= 1)).all()


def test_reconstruct_without_labels_agrees_with_the_predictions(workspace):
    predicted = read_predictions(workspace / "predicted.h5")
    trees = lcag_tf.reconstruct(workspace / "run", workspace / "unlabelled.h5")
    for tree, matrix, probability in zip(trees, predicted["lcag"], predicted["probability"], strict=True):
        np.testing.assert_array_equal(tree.lcag.ravel(), matrix[matrix >= 0])
        assert tree.probability == pytest.approx(probability)


@pytest.fixture(scope="module")
def report_directory(workspace):
    assert "perfectLCAG" in run_lcag(workspace, "evaluate run test.h5 --out report").stdout
    return workspace / "report"


def test_evaluate_agrees_with_the_predictions(workspace, report_directory):
    metrics = json.loads((report_directory / "metrics.json").read_text())
    truth = lcag_tf.load(workspace / "test.h5").padded()["lcag"]
    is_correct = read_predictions(workspace / "predicted.h5")["lcag"] == truth
    assert (metrics["events"], metrics["valid_trees"]) == (40, 1)
    assert metrics["raw_valid_trees"] < 1
    assert metrics["perfect_lcag"] == pytest.approx(is_correct.all(axis=(1, 2)).mean())
    assert metrics["accuracy"] == pytest.approx(is_correct[truth > 0].mean())


def test_report_embeds_its_plots(report_directory):
    plot_names = {file.stem for file in report_directory.glob("*.png")}
    assert plot_names == {"by_leaves", "efficiency_purity", "reliability", "leaves_by_depth"}
    assert (report_directory / "report.html").read_text().count("data:image/png") == 4


def test_exported_model_reproduces_the_predictions(workspace):
    run_lcag(workspace, "export run --out exported")
    serve = tf.saved_model.load(workspace / "exported").signatures["serving_default"]
    served = serve(**lcag_tf.load(workspace / "test.h5").padded(["p4", "mask"]))
    predicted = read_predictions(workspace / "predicted.h5")
    assert set(served) == set(predicted) - {"source_file", "event_index"}
    for name, values in served.items():
        np.testing.assert_allclose(values, predicted[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(("data", "has_truth"), [("test", True), ("unlabelled", False)])
def test_draw_shows_the_true_tree_if_there_is_one(workspace, data, has_truth):
    run_lcag(workspace, f"draw run {data}.h5 --event 5 --out {data}.svg")
    drawing = (workspace / f"{data}.svg").read_text()
    assert f"{data}.h5, event 5" in drawing
    assert f"probability {read_predictions(workspace / 'predicted.h5')['probability'][5]:.3f}" in drawing
    assert (">True<" in drawing) == has_truth


def test_zenodo_layout_is_divided_by_its_splits(tmp_path, samples):
    directory = samples / "trees/zenodo_layout"
    run_lcag(tmp_path, "train --model no-blocks --epochs 1 --out run", directory)
    run_lcag(tmp_path, "evaluate run --out report", directory)
    run = json.loads((tmp_path / "run/run.json").read_text())
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert (run["training_events"], run["validation_events"], metrics["events"]) == (200, 50, 50)
    assert metrics["valid_trees"] == 1


def test_model_rejects_more_leaves_than_its_limit(workspace):
    model = lcag_tf.load_model(workspace / "run")
    model.max_leaves = 2
    with pytest.raises(InputError, match=r"test.h5: event \d+: has \d leaves, more than this model's limit of 2"):
        lcag_tf.predict(model, workspace / "test.h5")


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("simulate phasespace out.h5 --events 1 --topologies impossible.json", "impossible.json: topology 0: imposs"),
        ("simulate phasespace out.h5 --events 1 --topologies absent.json", "absent.json: no such file"),
        ("simulate phasespace out.h5 --events 1 --topologies 0", "0 is not in the range"),
        ("simulate phasespace out.h5 --events 1 --smear nan", "smear must be a fraction from 0 to 1"),
        ("simulate phasespace out.h5 --events 1 --width 5", "width must be a fraction"),
        ("simulate phasespace train.h5 --events 1", "train.h5: already exists"),
        ("train absent.h5 --out out", "absent.h5: no such file"),
        ("train train.h5 nan.h5 --out out", "nan.h5: event 3: NaN"),
        ("train no_tree.h5 --out out", "no_tree.h5: event 0: its LCAG is not a tree: leaves 0 and 1"),
        ("train empty.h5 --out out", "empty.h5: has no events"),
        ("train unlabelled.h5 --out out", "unlabelled.h5: has no truth"),
        ("train train.h5 --model best --out out", "no preset 'best'"),
        ("evaluate train.h5 test.h5 --out out", "the model comes before any data"),
        ("predict run crowded.h5 --out out.h5", "crowded.h5: event 1: has 41 leaves, more than the limit of 40"),
        ("predict run features.h5 --out out.h5", "features.h5: has the column 'features', but the model has no such"),
        ("evaluate run features.h5 --out out", "features.h5: has the column 'features', but the model has no such"),
        ("evaluate run negative_total.h5 --out out", "negative_total.h5: the sum of 'weight' over the events must be"),
        ("draw run test.h5 --event 40 --out out.svg", "test.h5: there is no event 40; the events are 0 to 39"),
        ("draw run test.h5 --out out.txt", "out.txt: a drawing's name must end in"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(workspace, command_line, expected):
    expected_files = sorted(workspace.iterdir())
    (actual,) = run_lcag(workspace, command_line, expect_success=False).output.splitlines()
    assert expected in actual
    assert sorted(workspace.iterdir()) == expected_files
