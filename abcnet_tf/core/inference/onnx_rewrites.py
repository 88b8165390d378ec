"""Rewrites of an ONNX graph that avoid the faults of old ONNX Runtime releases and of the CUDA provider."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto

_INTEGER_TYPES = (TensorProto.INT32, TensorProto.INT64)
_REDUCTIONS = ("ReduceMax", "ReduceMin", "ReduceSum")


class NodeBuilder:
    """Collects the nodes that replace one node, and gives their outputs unique names.

    Args:
        node: The node to replace.

    Attributes:
        nodes: The new nodes, in topological order.
    """

    def __init__(self, node: NodeProto) -> None:
        self.nodes: list[NodeProto] = []
        self._prefix = node.output[0]

    def add_node(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Append a node with one output, and return the name of that output."""
        output = output or f"{self._prefix}/{operator}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, values: Any, dtype: str = "int64") -> str:
        """Append a constant, and return its name."""
        return self.add_node("Constant", value=onnx.numpy_helper.from_array(np.array(values, dtype)))


def make_portable(model: onnx.ModelProto) -> None:
    """Rewrite `model` in place, without changing its results."""
    element_types = infer_element_types(model)
    constant_names = {tensor.name for graph in iterate_graphs(model.graph) for tensor in graph.initializer}
    replace_nodes(model, partial(_allow_empty_reshape, constant_names))
    replace_nodes(model, partial(_reduce_in_float64, element_types))
    replace_nodes(model, partial(_prevent_float64_fusion, element_types))
    replace_nodes(model, _pad_top_k)


def iterate_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield the bodies of all loops and branches in `graph`, innermost first, and then `graph` itself."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from iterate_graphs(attribute.g)
    yield graph


def infer_element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Return the `TensorProto` element type of each tensor in `model`, by name."""
    element_types: dict[str, int] = {}
    for graph in iterate_graphs(onnx.shape_inference.infer_shapes(model).graph):
        values = [*graph.input, *graph.value_info, *graph.output]
        element_types |= {value.name: value.type.tensor_type.elem_type for value in values}
        element_types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    return element_types


def replace_nodes(model: onnx.ModelProto, rewrite_node: Callable[[NodeProto], list[NodeProto]]) -> None:
    """Replace each node of `model`, in subgraphs too, with the nodes that `rewrite_node` returns for it."""
    for graph in iterate_graphs(model.graph):
        nodes = [new_node for node in graph.node for new_node in rewrite_node(node)]
        graph.ClearField("node")
        graph.node.extend(nodes)


def _allow_empty_reshape(constant_names: set[str], node: NodeProto) -> list[NodeProto]:
    """In a computed shape, 0 means an empty axis. By default, ONNX reads it as "copy the input's length"."""
    if node.op_type != "Reshape" or node.input[1] in constant_names:
        return [node]
    return [onnx.helper.make_node("Reshape", node.input, node.output, node.name, allowzero=1)]


def _reduce_in_float64(element_types: dict[str, int], node: NodeProto) -> list[NodeProto]:
    """The CUDA provider reduces integers in float32, which rounds them above 2**24."""
    if node.op_type not in _REDUCTIONS or element_types.get(node.input[0]) not in _INTEGER_TYPES:
        return [node]
    builder = NodeBuilder(node)
    values = builder.add_node("Cast", node.input[0], to=TensorProto.DOUBLE)
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    reduced = builder.add_node(node.op_type, values, *node.input[1:], **attributes)
    builder.add_node("Cast", reduced, output=node.output[0], to=element_types[node.input[0]])
    return builder.nodes


def _prevent_float64_fusion(element_types: dict[str, int], node: NodeProto) -> list[NodeProto]:
    """Old releases fuse a MatMul with a preceding Transpose or scaling, but have no such kernel for float64."""
    if node.op_type != "MatMul" or TensorProto.DOUBLE not in map(element_types.get, node.input):
        return [node]
    builder = NodeBuilder(node)
    # A Sum of one operand is an identity that the optimizer does not remove.
    builder.add_node("MatMul", *[builder.add_node("Sum", name) for name in node.input], output=node.output[0])
    return builder.nodes


def _pad_top_k(node: NodeProto) -> list[NodeProto]:
    """Give TopK one more row. Before release 1.31, ONNX Runtime terminates with SIGFPE if it has none."""
    if node.op_type != "TopK":
        return [node]
    builder = NodeBuilder(node)
    values, k = node.input
    rows = builder.add_node("Flatten", values, axis=-1)  # TensorFlow's top_k always runs along the last axis.
    padded = builder.add_node("Pad", rows, builder.add_constant([0, 0, 1, 0]))
    shape = builder.add_node("Concat", builder.add_node("Shape", values, end=-1), k, axis=0)
    bounds = [builder.add_constant([0]), builder.add_constant([-1])]
    top_k = onnx.helper.make_node("TopK", [padded, k], [f"{name}/padded" for name in node.output], node.name)
    top_k.attribute.extend(attribute for attribute in node.attribute if attribute.name != "axis")
    builder.nodes.append(top_k)
    for padded_name, name in zip(top_k.output, node.output, strict=True):
        builder.add_node("Reshape", builder.add_node("Slice", padded_name, *bounds), shape, output=name, allowzero=1)
    return builder.nodes
