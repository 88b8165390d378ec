import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest

import abcnet_tf
import lcag_tf
from abcnet_tf.core.errors import ExportError, InputError
from abcnet_tf.core.inference import export
from abcnet_tf.core.inference.export import ExportSpec, export_model
from abcnet_tf.core.inference.onnx_rewrites import iterate_graphs
from abcnet_tf.core.inference.predictor import get_predictor, trace_model
from abcnet_tf.core.inference.verification import make_example_batch
from tests.helpers.topologies import THIRTY_LEAVES

RUNNER = Path(__file__).parents[4] / "scripts/run_export.py"
SPEC = ExportSpec(particle_counts=(1, 5))
FULL_DISK_PROGRAM = """
import resource, sys
import abcnet_tf, keras
from abcnet_tf.core.errors import OutputError

p4 = keras.Input((3, 4), name="p4")
model = keras.Model(p4, keras.layers.Dense(2, "softmax")(keras.layers.Dense(2000)(keras.layers.Flatten()(p4))))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
for format in ("savedmodel", "onnx"):
    try:
        abcnet_tf.export(model, sys.argv[1], format=format)
    except OutputError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def tagger():
    return abcnet_tf.load_model("quark-gluon")


@pytest.fixture(scope="module")
def tagger_directory(tagger, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tagger")
    abcnet_tf.export(tagger, directory, format="onnx")
    return directory


@pytest.fixture(scope="module")
def fixed_tagger_path(tagger, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fixed_tagger")
    abcnet_tf.export(tagger, directory, format="onnx", particles=50)
    return directory / "model.onnx"


@pytest.fixture
def small_model():
    p4 = keras.Input((None, 4), name="p4")
    return keras.Model({"p4": p4}, {"score": keras.ops.mean(keras.ops.tanh(p4), axis=(1, 2))})


def assert_matches_keras_in_isolation(model, export_directory, batches, output_name, tmp_path):
    paths = [tmp_path / f"{index}.npz" for index in range(len(batches))]
    for path, batch in zip(paths, batches, strict=True):
        np.savez(path, **batch)
    subprocess.run([sys.executable, RUNNER, export_directory, tmp_path, *paths], check=True)
    for path, batch in zip(paths, batches, strict=True):
        expected = trace_model(get_predictor(model))(batch)[output_name]
        np.testing.assert_allclose(np.load(path)[output_name], expected, atol=1e-4)


def test_tagger_onnx_matches_keras(tagger, tagger_directory, tmp_path):
    batches = [make_example_batch(tagger, *shape, seed=1) for shape in [(1, 1), (100, 30), (1, 300)]]
    assert_matches_keras_in_isolation(tagger, tagger_directory, batches, "score", tmp_path)


def test_pileup_onnx_matches_keras(tmp_path):
    model = abcnet_tf.load_model("pileup")
    abcnet_tf.export(model, tmp_path / "export", format="onnx")
    batches = [make_example_batch(model, *shape, seed=1) for shape in [(1, 1), (100, 30), (1, 500)]]
    assert_matches_keras_in_isolation(model, tmp_path / "export", batches, "score", tmp_path)


def test_tree_onnx_matches_keras(tmp_path):
    model = lcag_tf.load_model("phasespace")
    lcag_tf.export(model, tmp_path / "export", format="onnx")
    # In an event that the model is unsure of, rounding selects among trees with equal logits.
    large = lcag_tf.simulate_phasespace(events=20, topologies=[THIRTY_LEAVES], seed=1)
    confident = large[np.argsort(-lcag_tf.predict(model, large)["probability"])[:3]]
    small = lcag_tf.load(lcag_tf.sample_path("phasespace"))[:100]
    batches = [make_example_batch(model, 1, 2), small.padded(model.input), confident.padded(model.input, width=40)]
    assert_matches_keras_in_isolation(model, tmp_path / "export", batches, "lcag", tmp_path)


def test_jet_without_particles_gives_nan_as_in_predict(tagger, tagger_directory):
    batch = make_example_batch(tagger, 2, 5)
    batch["p4"] *= 20
    batch["mask"][1] = False
    jets = abcnet_tf.Events.from_padded(batch["mask"], {name: batch[name] for name in ("p4", "pdg_id")})
    (score,) = onnxruntime.InferenceSession(tagger_directory / "model.onnx").run(None, batch)
    assert np.isnan(score).tolist() == [False, True]
    np.testing.assert_allclose(score, abcnet_tf.predict(tagger, jets)["score"], atol=1e-5)


@pytest.mark.parametrize(("event_count", "slot_count"), [(2, 0), (0, 5), (0, 0)])
def test_empty_axes_are_accepted(tagger, tagger_directory, event_count, slot_count):
    batch = {name: values[:event_count, :slot_count] for name, values in make_example_batch(tagger, 2, 5).items()}
    (score,) = onnxruntime.InferenceSession(tagger_directory / "model.onnx").run(None, batch)
    np.testing.assert_equal(score, np.full(event_count, np.nan))


def test_onnx_metadata_has_classes_units_and_inputs(tagger_directory):
    metadata = onnxruntime.InferenceSession(tagger_directory / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["gluon", "quark"]
    assert json.loads(metadata["units"]) == {"p4": "GeV"}
    assert json.loads(metadata["inputs"]).keys() == {"p4", "mask", "pdg_id"}


def test_json_metadata_describes_every_tensor(tagger_directory):
    metadata = json.loads((tagger_directory / "model.json").read_text())
    assert metadata["inputs"]["p4"]["shape"] == ["events", "particles", 4]
    assert list(metadata["outputs"]) == ["score"]
    assert all(entry["meaning"] for entry in (metadata["inputs"] | metadata["outputs"]).values())


def test_onnx_versions_are_those_of_onnx_release_1_13(tagger_directory):
    proto = onnx.load(tagger_directory / "model.onnx")
    assert proto.ir_version == 8
    assert [(opset.domain, opset.version) for opset in proto.opset_import] == [("", 18)]


def test_fixed_export_matches_keras(tagger, fixed_tagger_path):
    session = onnxruntime.InferenceSession(fixed_tagger_path)
    assert {value.shape[1] for value in session.get_inputs()} == {50}
    batch = make_example_batch(tagger, 20, 50, seed=1)
    np.testing.assert_allclose(*session.run(None, batch), tagger(batch)[:, 1], atol=1e-5)


def test_fixed_export_has_no_data_dependent_shapes(fixed_tagger_path):
    operators = {node.op_type for graph in iterate_graphs(onnx.load(fixed_tagger_path).graph) for node in graph.node}
    assert operators.isdisjoint({"Compress", "If", "Loop", "NonZero", "Unique"})


@pytest.mark.parametrize("particles", [0, -3, 2.5, True])
def test_invalid_particle_count_is_rejected(small_model, tmp_path, particles):
    with pytest.raises(InputError, match="`particles` must be a positive integer"):
        export_model(small_model, tmp_path / "export", SPEC, particles=particles)


def test_export_that_differs_from_keras_is_not_written(small_model, tmp_path, monkeypatch):
    def predict_with_offset(batch):
        return {"score": small_model(batch)["score"] + 3e-4}

    monkeypatch.setattr(export, "export_saved_model", lambda _, directory: directory.mkdir() or predict_with_offset)
    with pytest.raises(ExportError, match="'score' differs"):
        export_model(small_model, tmp_path / "export", SPEC)
    assert not any(tmp_path.iterdir())


def test_failed_write_raises_output_error_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-c", FULL_DISK_PROGRAM, tmp_path / "export"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    assert result.stdout.count(f"{tmp_path / 'export'}: cannot be written (File too large)") == 2
    assert not any(tmp_path.iterdir())
