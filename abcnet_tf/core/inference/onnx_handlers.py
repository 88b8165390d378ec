"""tf2onnx handlers for the TensorFlow operations that it converts wrongly, inefficiently or not at all."""

from typing import Any

import numpy as np
import onnx
from tf2onnx.onnx_opset.controlflow import Select
from tf2onnx.utils import make_name

_REDUCTIONS = ("All", "Any", "Max", "Mean", "Min", "Prod", "Sum")


def _convert_select(graph: Any, node: Any, _name: str, _arguments: list[str]) -> None:
    """tf2onnx multiplies by the condition, which propagates a NaN in the padding."""
    if graph.get_dtype(node.output[0]) == onnx.TensorProto.FLOAT:
        node.type = "Where"
    else:
        Select.version_9(graph, node)


def _convert_segment_sum(graph: Any, node: Any, _name: str, _arguments: list[str]) -> None:
    """Sum a matrix's rows by segment id. tf2onnx pads every segment to the longest, which can take gigabytes."""

    def add_node(operator: str, *inputs: str, **attributes: Any) -> str:
        return str(graph.make_node(operator, list(inputs), attr=attributes).output[0])

    rows, *integer_inputs = node.input
    segment_ids, segment_count = (add_node("Cast", name, to=onnx.TensorProto.INT64) for name in integer_inputs)
    one = graph.make_const(f"{node.name}/one", np.ones(1, np.int64)).output[0]
    shape = add_node("Concat", add_node("Reshape", segment_count, one), add_node("Shape", rows, start=1), axis=0)
    zeros = add_node("CastLike", add_node("ConstantOfShape", shape), rows)
    indices = add_node("Expand", add_node("Unsqueeze", segment_ids, one), add_node("Shape", rows))
    node.type = "ScatterElements"  # ONNX Runtime's ScatterND has a data race on several threads.
    node.attr.clear()
    node.set_attr("reduction", "add")
    graph.replace_inputs(node, [zeros, indices, rows])


def _convert_log1p(graph: Any, node: Any, _name: str, _arguments: list[str]) -> None:
    one = graph.make_const(f"{node.name}/one", np.ones((), np.float32))
    node.type = "Log"
    graph.replace_input(node, node.input[0], graph.make_node("Add", [node.input[0], one.output[0]]).output[0], 0)


def _convert_bitcast(graph: Any, node: Any, _name: str, _arguments: list[str]) -> None:
    """Keras's argmax tests whether a float's bits are a negative integer, which its sign also tells."""
    node.type = "Cast"
    node.set_attr("to", onnx.TensorProto.INT32)
    node.attr.pop("type", None)
    graph.replace_input(node, node.input[0], graph.make_node("Sign", [node.input[0]]).output[0], 0)


def normalize_reduction_axes(graph: Any, nodes: list[Any]) -> list[Any]:
    """A tf2onnx rewriter that makes axes non-negative. On an empty tensor, ONNX Runtime 1.18 ignores negative ones."""
    for node in nodes:
        if node.type in _REDUCTIONS and node.inputs[1].is_const() and (rank := graph.get_rank(node.input[0])):
            axes = np.asarray(node.inputs[1].get_tensor_value(as_list=False) % rank)
            graph.replace_input(node, node.input[1], graph.make_const(make_name("axes"), axes).output[0], 1)
    return list(graph.get_nodes())


#: The handler of each TensorFlow operation.
OPERATION_HANDLERS = {
    "Bitcast": _convert_bitcast,
    "Log1p": _convert_log1p,
    "SelectV2": _convert_select,
    "UnsortedSegmentSum": _convert_segment_sum,
}
