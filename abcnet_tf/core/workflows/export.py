"""Exporting a task's model."""

from typing import Any

from abcnet_tf.core.inference.export import ExportSpec, Format, export_model
from abcnet_tf.core.inference.predictor import get_predictor
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.task import Task
from abcnet_tf.core.workflows.models import Model, load_inference_model


def export_task_model(
    task: Task[Any],
    model: Model,
    output_directory: PathArg,
    format: Format = "savedmodel",
    particles: int | None = None,
) -> float:
    """Write a SavedModel or an ONNX model with its metadata, and return its maximum difference from Keras."""
    loaded = load_inference_model(task, model)
    spec = ExportSpec(
        particle_counts=task.export_sizes,
        descriptions=task.tensor_descriptions,
        finite_outputs=task.output_padding,
        metadata={"task": task.data_spec.name, **task.get_export_metadata(loaded)},
    )
    return export_model(get_predictor(loaded), output_directory, spec, format=format, particles=particles)
