"""Predicting a model's outputs, one block of events at a time."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
from tqdm import tqdm

from abcnet_tf.core.data.dataset import Block, map_with_prefetch
from abcnet_tf.core.data.provenance import add_carried_columns
from abcnet_tf.core.errors import add_error_context
from abcnet_tf.core.inference.batching import concatenate_outputs
from abcnet_tf.core.inference.predictor import get_predictor
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.io.prediction_files import Predicted, check_prediction_path, write_predictions
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.batches import get_input_names
from abcnet_tf.core.types import Columns
from abcnet_tf.core.workflows.models import Model, load_inference_model
from abcnet_tf.core.workflows.warnings import format_warnings

log = logging.getLogger(__name__)


def predict_events(task: Task[Any], model: Model, source: DataSource, output_path: PathArg | None = None) -> Columns:
    """Return a model's outputs, one row per event in input order, and write them if `output_path` is given."""
    blocks = predict_event_blocks(task, model, source, output_path)
    return concatenate_outputs([predicted.outputs for predicted in blocks], task.output_padding)


def predict_event_blocks(
    task: Task[Any], model: Model, source: DataSource, output_path: PathArg | None = None
) -> Iterator[Predicted]:
    """The same as `predict_events`, in bounded memory. The file is created after the last block."""
    if output_path is not None:
        check_prediction_path(output_path)
    loaded = load_inference_model(task, model)
    source = replace(
        source, reading=source.spec.get_prediction_options(source.reading), model_inputs=get_input_names(loaded)
    )
    predictions = _generate_predictions(task, loaded, source, source.iterate_blocks("test"))
    return (
        predictions
        if output_path is None
        else write_predictions(predictions, output_path, task.output_padding, source.spec.index_columns)
    )


def _generate_predictions(
    task: Task[Any], model: keras.Model, source: DataSource, blocks: Iterator[Block]
) -> Iterator[Predicted]:
    predictor = get_predictor(model)
    warning_counts: Counter[str] = Counter()
    event_count = 0

    def predict_block(block: Block) -> Predicted:
        with add_error_context(block.name, first_event=block.first):
            task.check_inputs(model, block.events)
            outputs = task.compute_outputs(predictor, block.events)
            return Predicted(block, add_carried_columns(outputs, block.events, source.spec.index_columns))

    with tqdm(unit=" events", leave=False, disable=None, delay=5) as progress_bar:
        for predicted in map_with_prefetch(predict_block, blocks):
            events = predicted.block.events
            warning_counts.update(task.count_warnings(model, events))
            event_count += len(events)
            progress_bar.update(len(events))
            yield predicted
    source.log_splits("test")
    for warning in format_warnings(warning_counts, event_count):
        log.warning("%s", warning)
