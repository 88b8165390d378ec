import json
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import abcnet_tf
from abcnet_tf import Events
from tests.helpers.commands import run_abcnet
from tests.helpers.jet_formats import replace_particle_columns, write_jets

#: Names that need escaping in HTML and in Matplotlib.
CLASSES = ["<b>gluon & co", "$quark$"]
CLASS_OPTION = ["--classes", "gluon=<b>gluon & co,quark=$quark$"]


@pytest.fixture(scope="module")
def data_directory(jets, tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    renamed = replace(jets, settings={"classes": CLASSES})
    write_jets(directory / "train.h5", renamed[:1200])
    write_jets(directory / "test.h5", renamed[1200:1500])
    return directory


@pytest.fixture(scope="module")
def run_directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "run"
    options = ["--out", directory, "--epochs", 2, "--weighting", "spectra,balanced"]
    assert run_abcnet("train", data_directory, *options).exit_code == 0
    return directory


@pytest.fixture(scope="module")
def report_directory(run_directory, data_directory):
    directory = run_directory.with_name("report")
    assert run_abcnet("evaluate", run_directory, data_directory, "--out", directory).exit_code == 0
    return directory


@pytest.fixture(scope="module")
def predicted_score(run_directory, data_directory):
    path = run_directory.with_name("scores.h5")
    assert run_abcnet("predict", run_directory / "model.keras", data_directory, "--out", path).exit_code == 0
    with h5py.File(path) as file:
        return file["score"][()]


def test_train_holds_out_a_tenth(run_directory):
    manifest = json.loads((run_directory / "run.json").read_text())
    assert (manifest["training_events"], manifest["validation_events"]) == (1080, 120)


def test_metrics_agree_with_the_predictions(report_directory, predicted_score, jets):
    test_jets = jets[1200:1500]
    metrics = json.loads((report_directory / "metrics.json").read_text())
    assert metrics["events"] == 300
    assert metrics["auc"] == pytest.approx(roc_auc_score(test_jets.per_event["label"], predicted_score))
    assert metrics["auc"] > 0.78
    baseline_auc = roc_auc_score(test_jets.per_event["label"], -test_jets.counts)
    assert metrics["baselines"]["multiplicity"]["auc"] == pytest.approx(baseline_auc, rel=1e-12)


def test_export_agrees_with_the_predictions(run_directory, predicted_score, jets, tmp_path):
    assert run_abcnet("export", run_directory, "--out", tmp_path / "exported").exit_code == 0
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    outputs = exported.signatures["serving_default"](**jets[1200:1500].padded(["p4", "mask", "pdg_id"]))
    np.testing.assert_allclose(outputs["score"], predicted_score, atol=1e-4)


def test_report_escapes_class_names(report_directory):
    page = (report_directory / "report.html").read_text()
    assert "&lt;b&gt;gluon &amp; co" in page
    assert "<b>" not in page


def test_report_loads_no_external_resource(report_directory):
    words = (report_directory / "report.html").read_text().split()
    assert "http" not in "".join(word for word in words if "base64" not in word).replace("http-equiv=", "")


def test_fine_tuning_changes_the_number_of_classes(run_directory, jets, tmp_path):
    path = write_jets(
        tmp_path / "three.h5", Events(jets[:200].counts, jets[:200].particles, {"label": np.arange(200) % 3})
    )
    assert run_abcnet("train", path, "--from", run_directory, "--out", tmp_path / "tuned", "--epochs", 1).exit_code == 0
    report = abcnet_tf.evaluate(tmp_path / "tuned", path, tmp_path / "report", include_training_events=True)
    assert list(report.metrics["by_class"]) == list("012")


def test_compare_reports_every_model(run_directory, jets, tmp_path):
    path = write_jets(tmp_path / "jets.h5", replace(jets[1200:1400], settings={}))
    assert run_abcnet("compare", run_directory, "quark-gluon", "--data", path, "--out", tmp_path / "out").exit_code == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert list(metrics["models"]) == [str(run_directory), "quark-gluon"]


def test_classes_option_maps_the_data_to_the_model(run_directory, report_directory, jets, tmp_path):
    path = write_jets(tmp_path / "jets.h5", jets[1200:1500])
    assert run_abcnet("evaluate", run_directory, path, *CLASS_OPTION, "--out", tmp_path / "out").exit_code == 0
    actual = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert actual["auc"] == json.loads((report_directory / "metrics.json").read_text())["auc"]


def test_predict_keeps_empty_jets_and_counts_those_out_of_range(run_directory, jets, tmp_path):
    p4 = jets[:2].particles["p4"] * np.repeat([1, 0.1], jets[:2].counts)[:, None]
    path = write_jets(tmp_path / "jets.h5", Events(np.insert(jets[:2].counts, 1, 0), {**jets[:2].particles, "p4": p4}))
    output = run_abcnet("predict", run_directory, path, "--out", tmp_path / "scores.h5").output
    assert "1 of 3 jets are outside the range" in output
    assert "1 jets have no particles" in output
    with h5py.File(tmp_path / "scores.h5") as file:
        assert np.isnan(file["score"][()]).tolist() == [False, True, False]


def test_paper_preset_counts_the_truncated_jets(jets):
    sample = jets[:60]
    model = replace(abcnet_tf.PRESETS["paper"], max_particles=50, width=4).build(sample)
    expected = f"{np.sum(sample.counts > 50)} of 60 jets were cut to their 50 hardest particles."
    assert expected in abcnet_tf.evaluate(model, sample).notes


def insert_nan(jets):
    p4 = jets.particles["p4"].copy()
    p4[jets.starts[3], 0] = np.nan
    return replace_particle_columns(jets, p4=p4)


@pytest.mark.parametrize(
    ("command", "corrupt_jets", "message"),
    [
        ("train", None, "no such file"),
        ("train", insert_nan, "event 3: NaN"),
        ("train", lambda jets: jets[:0], "has no events"),
        ("train", lambda jets: jets[jets.per_event["label"] == 1], "only jets of label quark"),
        ("train", lambda jets: replace(jets, per_event={}), "has no truth"),
        ("train", lambda jets: replace(jets, particles={"p4": jets.particles["p4"][:, :3]}), "four numbers"),
        ("evaluate", lambda jets: jets[jets.per_event["label"] == 0], "only jets of label gluon"),
        (
            "evaluate",
            lambda jets: jets.with_columns(label=np.arange(20) % 3),
            "classes 0, 1, 2, which cannot be matched",
        ),
        ("predict", lambda jets: replace(jets, particles={"p4": jets.particles["p4"]}), "quark-gluon-kinematic"),
    ],
)
def test_invalid_data_gives_one_line_and_no_output(run_directory, jets, tmp_path, command, corrupt_jets, message):
    path = tmp_path / "invalid.h5"
    if corrupt_jets is not None:
        write_jets(path, corrupt_jets(jets[1200:1220]))
    model_argument = [] if command == "train" else [run_directory]
    result = run_abcnet(command, *model_argument, path, "--out", tmp_path / "out" / "x.h5")
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert str(path) in line
    assert message in line
    assert not (tmp_path / "out").exists()


def test_unknown_names_are_answered_with_the_valid_ones(data_directory, tmp_path):
    assert (
        "choose from residual" in run_abcnet("train", data_directory, "--model", "papr", "--out", tmp_path / "x").output
    )
    assert "quark-gluon, quark-gluon-kinematic)" in run_abcnet("export", "quark", "--out", tmp_path / "x").output


def test_data_file_is_rejected_as_a_model(data_directory, tmp_path):
    assert "or a .keras file" in run_abcnet("export", data_directory / "test.h5", "--out", tmp_path / "x").output


def test_run_with_other_settings_is_not_resumed(run_directory, data_directory):
    assert "cannot resume" in run_abcnet("train", data_directory, "--out", run_directory).output


def test_files_whose_classes_cannot_be_matched_are_not_mixed(data_directory, jets, tmp_path):
    other = write_jets(tmp_path / "other.h5", jets[:20])
    output = run_abcnet("train", data_directory, other, "--out", tmp_path / "x").output
    assert "other.h5: has the classes gluon, quark, which cannot be matched" in output


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)


def test_stock_keras_opens_a_run_after_a_bare_import(run_directory):
    code = "import abcnet_tf, sys, keras; print(keras.saving.load_model(sys.argv[1]).classes[1])"
    assert run_python(code, run_directory / "model.keras").stdout == "$quark$\n"


@pytest.fixture(scope="module")
def predict_process(run_directory, data_directory):
    """A fresh process that runs `predict`, and then prints which of the report modules it has imported."""
    code = """
import atexit, os, sys
del os.environ["TF_CPP_MIN_LOG_LEVEL"]
report_modules = {"abcnet_tf.evaluation", "matplotlib", "sklearn"}
atexit.register(lambda: print(sorted(report_modules & {name for name, module in sys.modules.items() if module})))
from abcnet_tf.cli import main
main()
"""
    return run_python(
        code, "predict", run_directory, data_directory / "train.h5", "--out", run_directory.with_name("x.h5")
    )


def test_predict_prints_no_tensorflow_logs(predict_process, run_directory):
    assert predict_process.stdout.startswith(f"Wrote 1,200 rows of score: {run_directory.with_name('x.h5')}\n")
    assert predict_process.stderr == "Files: 1 without a split\n"


def test_predict_imports_no_report_module(predict_process):
    assert predict_process.stdout.splitlines()[1:] == ["[]"]


def test_help_imports_no_tensorflow():
    code = "import sys; sys.modules.update(tensorflow=None, keras=None); from abcnet_tf.cli import main; main()"
    help_text = run_python(code, "train", "--help").stdout
    assert all(name in help_text for name in abcnet_tf.PRESETS)
