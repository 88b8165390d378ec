"""Export models, and compare them with Keras in processes that cannot import our packages.

Each model is checked as a SavedModel, as ONNX, and as ONNX with a fixed particle axis. The ONNX files run on the
installed ONNX Runtime and on old releases, which uv installs into isolated environments. A last row emulates
TensorFloat-32 in the ONNX file. The exit status is 1 if any check fails.
"""

import argparse
import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import onnx

import abcnet_tf
import lcag_tf
from abcnet_tf.core.inference.onnx_rewrites import NodeBuilder, infer_element_types, replace_nodes
from abcnet_tf.core.inference.predictor import get_predictor, trace_model
from abcnet_tf.core.inference.verification import make_example_batch, verify_export
from abcnet_tf.core.types import Columns
from abcnet_tf.data.selection import select_scored

RUNNER = Path(__file__).with_name("run_export.py")
#: The accuracy that a shipped model may lose with TensorFloat-32.
MAX_ACCURACY_LOSS = 0.005


class Case(NamedTuple):
    """A model to export: a shipped one, or `preset` after one short epoch on `sample`."""

    package: ModuleType
    sample: str
    event_count: int
    preset: str | None = None


CASES = {
    "quark-gluon": Case(abcnet_tf, "quark-gluon", 500),
    "quark-gluon-kinematic": Case(abcnet_tf, "quark-gluon", 500),
    "pileup": Case(abcnet_tf, "pileup", 5),
    "phasespace": Case(lcag_tf, "phasespace", 100),
    "b-decays": Case(lcag_tf, "b-decays", 100),
    "jets/paper": Case(abcnet_tf, "quark-gluon", 100, "paper"),
    "pileup/paper": Case(abcnet_tf, "pileup", 2, "paper"),
    **{
        f"trees/{preset}": Case(lcag_tf, "b-decays", 20, preset)
        for preset in ("nri-small", "no-blocks", "transformer", "gap", "paper")
    },
}


def run_export(python: Sequence[str], directory: Path, batches: Sequence[Columns]) -> list[Columns]:
    """Return the outputs of an export for each batch, computed by the interpreter command `python`."""
    with tempfile.TemporaryDirectory() as input_directory, tempfile.TemporaryDirectory() as output_directory:
        paths = [Path(input_directory, f"{index}.npz") for index in range(len(batches))]
        for path, batch in zip(paths, batches, strict=True):
            np.savez(path, allow_pickle=False, **batch)
        subprocess.run([*python, RUNNER, directory, output_directory, *paths], check=True)
        return [dict(np.load(Path(output_directory, path.name))) for path in paths]


def compare_export(python: Sequence[str], directory: Path, predictor: Any, batches: Sequence[Columns]) -> str:
    """Return a description of the differences from Keras. Raises `ValueError` if they are not rounding errors."""
    empty_batch = {name: np.zeros_like(values[:1]) for name, values in batches[0].items()}
    *outputs, empty_outputs = run_export(python, directory, [*batches, empty_batch])
    if not np.isnan(empty_outputs.get("score", empty_outputs.get("probability", 0))).all():
        raise ValueError("the output for an event without particles is not NaN")
    remaining_outputs = iter(outputs)
    result = verify_export(lambda _batch: next(remaining_outputs), trace_model(predictor), batches)
    return f"max difference {result.max_difference:.1g}, {result.tie_count} ties"


def emulate_tensor_float_32(path: Path) -> None:
    """Rewrite an ONNX file so that the float32 factors of matrix multiplications have 11 significant bits."""
    model = onnx.load(path)
    element_types = infer_element_types(model)

    def round_factors(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        builder = NodeBuilder(node)
        if node.op_type in ("Conv", "Einsum", "Gemm", "MatMul"):
            for index, name in enumerate(node.input[:2]):
                if element_types[name] == onnx.TensorProto.FLOAT:  # Veltkamp's splitting drops the last 13 bits.
                    scaled = builder.add_node("Mul", name, builder.add_constant(2**13 + 1, "float32"))
                    node.input[index] = builder.add_node("Sub", scaled, builder.add_node("Sub", scaled, name))
        return [*builder.nodes, node]

    replace_nodes(model, round_factors)
    onnx.save(model, path)


def compare_tensor_float_32(directory: Path, predictor: Any, batch: Columns, truth: Columns) -> str:
    """Return a description of the change in accuracy. Raises `ValueError` if it exceeds `MAX_ACCURACY_LOSS`."""
    emulate_tensor_float_32(directory / "model.onnx")

    def compute_accuracy(outputs: Columns) -> float:
        if "lcag" in outputs:
            return float((outputs["lcag"] == truth["lcag"]).all(axis=(1, 2)).mean())
        is_correct = (outputs["score"] > 0.5) == truth["label"]
        return float((is_correct[batch["mask"]] if is_correct.ndim == 2 else is_correct).mean())

    expected = compute_accuracy(trace_model(predictor)(batch))
    actual = compute_accuracy(*run_export([sys.executable], directory, [batch]))
    description = f"accuracy {actual:.2%}, and {expected:.2%} in Keras"
    if expected - actual > MAX_ACCURACY_LOSS:
        raise ValueError(description)
    return description


def check_model(name: str, interpreters: dict[str, list[str]], directory: Path) -> Iterator[bool]:
    """Print a row for each check of one model, and yield whether it passed."""
    case = CASES[name]
    events = case.package.load(case.package.sample_path(case.sample))
    if case.preset is None:
        model = case.package.load_model(name)
    else:
        model = case.package.train(events[:20], preset=case.preset, epochs=1, verbose=False)
    events = events[: case.event_count]
    if case.sample == "pileup":
        events = select_scored(events, [*model.input, "label"])
    columns = events.padded()
    batch = {key: columns[key].astype(tensor.dtype) for key, tensor in model.input.items()}
    predictor = get_predictor(model)
    case.package.export(model, directory / "savedmodel")
    case.package.export(model, directory / "onnx", format="onnx")
    case.package.export(model, directory / "fixed", format="onnx", particles=batch["mask"].shape[1])
    free_batches = [batch, make_example_batch(model, 1, 1), make_example_batch(model, 3, 2)]
    checks = {
        "SavedModel": partial(compare_export, [sys.executable], directory / "savedmodel", predictor, free_batches)
    }
    for version, python in interpreters.items():
        checks[f"ONNX Runtime {version}"] = partial(compare_export, python, directory / "onnx", predictor, free_batches)
        checks[f"ONNX Runtime {version}, fixed"] = partial(
            compare_export, python, directory / "fixed", predictor, [batch]
        )
    if case.preset is None:
        checks["TensorFloat-32"] = partial(compare_tensor_float_32, directory / "onnx", predictor, batch, columns)
    for label, run_check in checks.items():
        try:
            print(f"{name:22} {label:32} {run_check()}", flush=True)
            yield True
        except (ValueError, subprocess.CalledProcessError) as error:
            print(f"{name:22} {label:32} FAILED: {error}", flush=True)
            yield False


def main() -> int:
    """Run the checks that the command line selects, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=CASES, metavar="NAME", help=f"Default: {', '.join(CASES)}.")
    parser.add_argument("--onnxruntime", nargs="*", default=["1.15.1", "1.18.1"], metavar="VERSION")
    parser.add_argument("--uv", default="uv", help="The uv executable.")
    arguments = parser.parse_args()
    interpreters = {importlib.metadata.version("onnxruntime"): [sys.executable]}
    for version in arguments.onnxruntime:
        isolation = ["--quiet", "--no-project", "--isolated", "--python=3.11"]
        interpreters[version] = [arguments.uv, "run", *isolation, f"--with=onnxruntime=={version}", "--with=numpy<2"]
    results: list[bool] = []
    for name in arguments.names or CASES:
        with tempfile.TemporaryDirectory() as directory:
            results += check_model(name, interpreters, Path(directory))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
