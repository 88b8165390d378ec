import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from abcnet_tf.core.errors import ExportError
from abcnet_tf.core.inference.onnx_export import write_onnx
from abcnet_tf.layers import JetFeatures
from abcnet_tf.models import PaperNetwork, Tagger
from tests.helpers.design import make_random_particles, perturb_weights


def make_model(function, dtype="float32"):
    rows = keras.Input((3,), dtype=dtype, name="rows")
    return keras.Model({"rows": rows}, {"output": function(rows)})


def test_large_weights_are_stored_in_the_file(tmp_path):
    model = make_model(lambda rows: keras.layers.Dense(400, "tanh")(keras.layers.Dense(400)(rows)))
    batch = {"rows": np.ones((2, 3), "float32")}
    actual = write_onnx(model, tmp_path / "model.onnx", {})(batch)
    np.testing.assert_allclose(actual["output"], model(batch)["output"], atol=1e-5)


def test_top_k_never_runs_on_zero_rows(tmp_path):
    write_onnx(make_model(lambda rows: keras.ops.top_k(rows, 2)[1]), tmp_path / "model.onnx", {})
    proto = onnx.load(tmp_path / "model.onnx")
    (top_k,) = (node for node in proto.graph.node if node.op_type == "TopK")
    proto.graph.output.append(onnx.ValueInfoProto(name=top_k.input[0]))
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    indices, top_k_input = session.run(None, {"rows": np.ones((0, 3), "float32")})
    assert indices.shape == (0, 2)
    assert len(top_k_input) == 1


def test_integer_reduction_runs_in_float64(tmp_path):
    exported = write_onnx(make_model(lambda rows: keras.ops.min(rows, axis=1), "int32"), tmp_path / "model.onnx", {})
    assert exported({"rows": np.int32([[2**30 + 2, 2**30 + 1, 2**30 + 3]])})["output"].tolist() == [2**30 + 1]
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "model.onnx")).graph
    (reduction,) = (node for node in graph.node if node.op_type == "ReduceMin")
    (operand,) = (value for value in graph.value_info if value.name == reduction.input[0])
    assert operand.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE


def test_float64_matmul_is_separated_from_a_transposition(tmp_path):
    model = make_model(lambda rows: keras.ops.matmul(keras.ops.transpose(rows), rows), "float64")
    rows = np.arange(6.0).reshape(2, 3)
    np.testing.assert_equal(write_onnx(model, tmp_path / "model.onnx", {})({"rows": rows})["output"], rows.T @ rows)
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    producers = {node.output[0]: node.op_type for node in nodes}
    (matmul,) = (node for node in nodes if node.op_type == "MatMul")
    assert "Transpose" not in map(producers.get, matmul.input)


def test_reduction_axes_are_non_negative(tmp_path):
    write_onnx(make_model(lambda rows: keras.ops.sum(rows, axis=-1)), tmp_path / "model.onnx", {})
    (axes,) = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert onnx.numpy_helper.to_array(axes).tolist() == [1]


def test_unsupported_operation_raises_export_error(tmp_path):
    with pytest.raises(ExportError, match="Digamma"):
        write_onnx(make_model(keras.layers.Lambda(tf.math.digamma, (3,))), tmp_path / "model.onnx", {})


def test_wide_attention_heads_match_keras_for_any_particle_count(tmp_path):
    network = PaperNetwork(heads=(1, 2), gap_widths=(4, 64), width=8)
    predictor = perturb_weights(Tagger(features=JetFeatures(ids=None), network=network)).predictor()
    exported = write_onnx(predictor, tmp_path / "model.onnx", {})
    for counts in ([0], [1], [30, 0, 4]):
        batch = {name: make_random_particles(counts, 30)[name] for name in predictor.input}
        np.testing.assert_allclose(exported(batch)["score"], predictor(batch)["score"], atol=1e-5)


def test_segment_sum_is_exact_on_several_threads(tmp_path):
    rows = keras.Input((16,), name="rows")
    ids = keras.Input((), dtype="int32", name="ids")
    model = keras.Model({"rows": rows, "ids": ids}, {"sums": keras.ops.segment_sum(rows, ids, num_segments=50_000)})
    write_onnx(model, tmp_path / "model.onnx", {})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
    batch = {"rows": np.ones((150_000, 16), "float32"), "ids": np.r_[:50_000, [7] * 100_000].astype("int32")}
    for _ in range(5):
        (sums,) = session.run(None, batch)
        np.testing.assert_array_equal(sums[:, 3], np.bincount(batch["ids"]))
