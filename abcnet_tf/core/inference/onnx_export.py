"""Converting a Keras model to an ONNX file with tf2onnx."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from abcnet_tf.core.errors import ExportError, summarize_error
from abcnet_tf.core.inference.onnx_handlers import OPERATION_HANDLERS, normalize_reduction_axes
from abcnet_tf.core.inference.onnx_rewrites import make_portable
from abcnet_tf.core.inference.serving import get_axis_names
from abcnet_tf.core.inference.verification import ExportedFunction
from abcnet_tf.core.system.output_files import to_json_values

#: ONNX Runtime reads this operator set and this file format from release 1.14 on.
OPSET_VERSION = 18
IR_VERSION = 8
#: tf2onnx makes dozens of copies of each constant, so weights with more elements are converted as inputs.
_MAX_CONSTANT_SIZE = 100_000
_LOG_LEVEL_ERROR = 3


def write_onnx(model: keras.Model, path: Path, metadata: Mapping[str, Any]) -> ExportedFunction:
    """Write an ONNX file, and load it with ONNX Runtime.

    Args:
        model: A functional model with dicts of inputs and outputs, whose keys become the names in the file.
        path: The file to write.
        metadata: The file's custom metadata. A string is stored as it is, and any other value as JSON.

    Returns:
        The loaded model.

    Raises:
        ExportError: If the model has an operation that ONNX or ONNX Runtime lacks.
    """
    proto = _convert_model(model)
    for values, tensors in ((proto.graph.input, model.input), (proto.graph.output, model.output)):
        for value in values:
            shape = get_axis_names(tensors[value.name].shape)
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    proto.ir_version = IR_VERSION
    del proto.opset_import[:]
    proto.opset_import.append(onnx.helper.make_opsetid("", OPSET_VERSION))
    make_portable(proto)
    entries = to_json_values(metadata).items()
    onnx.helper.set_model_props(
        proto, {key: value if isinstance(value, str) else json.dumps(value) for key, value in entries}
    )
    onnx.save(proto, path)
    return _load_onnx(path)


def _convert_model(model: keras.Model) -> onnx.ModelProto:
    large_weights = {
        f"weight_{index}": weight
        for index, weight in enumerate(model.weights)
        if math.prod(weight.shape) > _MAX_CONSTANT_SIZE
    }
    specs = [tf.TensorSpec(one.shape, one.dtype, name=name) for name, one in {**model.input, **large_weights}.items()]

    @tf.function(autograph=False)
    def compute_outputs(*tensors: Any) -> Any:
        inputs = {spec.name: tensor for spec, tensor in zip(specs, tensors, strict=True)}
        with keras.StatelessScope([(weight, inputs.pop(name)) for name, weight in large_weights.items()]):
            return model(inputs)

    handlers: dict[str, Any] = {name: (handler, []) for name, handler in OPERATION_HANDLERS.items()}
    proto, _ = tf2onnx.convert.from_function(
        compute_outputs,
        specs,
        opset=OPSET_VERSION,
        custom_op_handlers=handlers,
        custom_rewriter=[normalize_reduction_axes],
    )
    del proto.graph.input[len(model.input) :]
    for name, weight in large_weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), name))
    return proto


def _load_onnx(path: Path) -> ExportedFunction:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_LEVEL_ERROR
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        cause = summarize_error(ValueError(str(error).rpartition(" failed:")[-1]))
        raise ExportError(f"is not written, because ONNX Runtime rejects the converted model ({cause})") from error
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(names, batch), strict=True))
