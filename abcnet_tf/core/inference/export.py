"""Writing a model as a SavedModel or an ONNX file, verified against Keras, with its metadata."""

import logging
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args

import keras

from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.inference.batching import get_fixed_particle_count
from abcnet_tf.core.inference.predictor import trace_model
from abcnet_tf.core.inference.serving import get_axis_names, make_serving_model
from abcnet_tf.core.inference.verification import ExportedFunction, make_example_batch, verify_export
from abcnet_tf.core.ops.backend import disable_tensor_float_32
from abcnet_tf.core.ops.packing import force_shape_mode
from abcnet_tf.core.system.extras import require_extra
from abcnet_tf.core.system.output_files import PathArg, check_output_path, write_atomically, write_json
from abcnet_tf.core.training.run_directory import get_library_versions

log = logging.getLogger(__name__)

Format = Literal["savedmodel", "onnx"]

METADATA_FILE = "model.json"
ONNX_FILE = "model.onnx"
#: The number of events in the one verification batch that has several.
_VERIFICATION_BATCH_SIZE = 8
_INPUT_DESCRIPTIONS = {
    "p4": "px, py, pz and E",
    "mask": "true on real particles; the other slots may hold any value",
    "pdg_id": "PDG id; 0 if unknown",
    "features": "the per-particle features that the model was trained on, unscaled",
    "globals": "the per-event features that the model was trained on, unscaled",
}


@dataclass(frozen=True, kw_only=True)
class ExportSpec:
    """What a task knows about the predictor that is exported.

    Attributes:
        particle_counts: At least two particle counts at which the export is verified.
        descriptions: A description of each output, and of each input that is specific to the task.
        finite_outputs: The float outputs that are not NaN for an event without particles.
        metadata: Further JSON values for the metadata, such as `classes` and `units`.
    """

    particle_counts: Sequence[int]
    descriptions: Mapping[str, str] = field(default_factory=dict)
    finite_outputs: Collection[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)


def export_model(
    predictor: keras.Model,
    output_directory: PathArg,
    spec: ExportSpec,
    *,
    format: Format = "savedmodel",
    particles: int | None = None,
) -> float:
    """Write a directory with the model and its metadata. On any error, nothing is left.

    Args:
        predictor: A functional model with dicts of inputs and outputs.
        output_directory: A directory that is absent or empty.
        spec: The verification sizes and the metadata.
        format: "savedmodel" or "onnx".
        particles: If given, the particle axis has this length, and no shape depends on the input values.

    Returns:
        The maximum difference from Keras on synthetic events, ties excluded.

    Raises:
        ExportError: If the export does not reproduce the outputs of `predictor`.
        OutputError: If `output_directory` exists or cannot be written.
    """
    particles = _resolve_particle_count(predictor, particles)
    if format not in get_args(Format):
        raise InputError(f"`format` must be one of {', '.join(get_args(Format))}, not '{format}'")
    if keras.backend.backend() != "tensorflow":
        raise InputError("export requires the TensorFlow backend; unset KERAS_BACKEND")
    check_output_path(output_directory, is_directory=True)
    model = make_serving_model(predictor, particles, spec.finite_outputs)
    metadata = {"format": format, **_describe_model(model, spec), "particles": particles}
    batches = [make_example_batch(model, 1, count) for count in spec.particle_counts]
    batches.append(make_example_batch(model, _VERIFICATION_BATCH_SIZE, sorted(spec.particle_counts)[-2]))
    with write_atomically(output_directory) as directory, add_error_context(output_directory):
        with force_shape_mode("static" if particles is not None else "portable" if format == "onnx" else "dynamic"):
            exported = (
                _export_onnx(model, directory, metadata) if format == "onnx" else export_saved_model(model, directory)
            )
        with disable_tensor_float_32():
            verification = verify_export(exported, trace_model(predictor), batches)
        if verification.tie_count:
            log.info("Excluded from the comparison: %d synthetic events with a tie", verification.tie_count)
        metadata["largest_difference_from_keras"] = verification.max_difference
        metadata["events_left_out_as_ties"] = verification.tie_count
        write_json(directory / METADATA_FILE, metadata)
    return verification.max_difference


def export_saved_model(model: keras.Model, directory: Path) -> ExportedFunction:
    """Write a SavedModel to `directory` without verification, and return its loaded `serving_default` signature."""
    import tensorflow as tf

    # TensorFlow reports a full disk as exhausted memory. So it writes to its in-memory file system, and Python copies.
    memory_path = f"ram://{uuid.uuid4().hex}"
    model.export(memory_path, format="tf_saved_model", verbose=False)
    try:
        for name in ("saved_model.pb", "fingerprint.pb", "variables/*", "assets/*"):
            for source in tf.io.gfile.glob(f"{memory_path}/{name}"):
                target = directory / source.removeprefix(f"{memory_path}/")
                target.parent.mkdir(parents=True, exist_ok=True)
                with tf.io.gfile.GFile(source, "rb") as stream:
                    target.write_bytes(stream.read())
    finally:
        tf.io.gfile.rmtree(memory_path)
    loaded = tf.saved_model.load(directory)
    return lambda batch: loaded.signatures["serving_default"](**batch)


def _export_onnx(model: keras.Model, directory: Path, metadata: Mapping[str, Any]) -> ExportedFunction:
    require_extra("onnx")
    from abcnet_tf.core.inference.onnx_export import write_onnx

    directory.mkdir()
    return write_onnx(model, directory / ONNX_FILE, metadata)


def _resolve_particle_count(predictor: keras.Model, particles: int | None) -> int | None:
    fixed_count = get_fixed_particle_count(predictor)
    if particles is None:
        return fixed_count
    if isinstance(particles, bool) or not isinstance(particles, Integral) or particles < 1:
        raise InputError(f"`particles` must be a positive integer, not {particles!r}")
    if fixed_count not in (None, particles):
        raise InputError(f"`particles` is {particles}, but the model's inputs are fixed to {fixed_count} particles")
    return int(particles)


def _describe_model(model: keras.Model, spec: ExportSpec) -> dict[str, Any]:
    descriptions = {**_INPUT_DESCRIPTIONS, **spec.descriptions}

    def describe_tensors(tensors: Mapping[str, keras.KerasTensor]) -> dict[str, Any]:
        return {
            name: {"type": tensor.dtype, "shape": get_axis_names(tensor.shape), "meaning": descriptions.get(name)}
            for name, tensor in tensors.items()
        }

    return {
        **spec.metadata,
        "inputs": describe_tensors(model.input),
        "outputs": describe_tensors(model.output),
        "versions": get_library_versions(),
    }
