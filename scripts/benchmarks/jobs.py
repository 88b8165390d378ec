"""The jobs that are timed inside a process:  jobs FUNCTION CASE DATA [ARGUMENT]. Prints the rows as JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.io.event_files import read_blocks
from benchmarks.cases import CASES, Case, Row, make_row, measure_seconds

#: The latency of a single event is the mean over this many different ones.
SINGLE_EVENT_COUNT = 100
#: The number of particles in a batch for an exported model.
BATCH_PARTICLE_COUNT = 4096


def measure_total_seconds(function: Callable[[Any], Any], items: list[Any]) -> float:
    return sum(measure_seconds(partial(function, item)) for item in items)


def read_all_events(data: str) -> Events:
    return Events.concatenate(list(read_blocks(data, kind=("jets", "pileup", "trees"))))


def get_preset(case: Case) -> Any:
    package = import_module(case.package)
    preset = (package.PARTICLE_PRESETS if case.task == "pileup" else package.PRESETS)[case.preset]
    return replace(preset, width=case.width) if case.width else preset


def save_model(case: Case, data: str, out: str) -> list[Row]:
    get_preset(case).build(read_all_events(data)).save(out)
    return []


def time_training(case: Case, data: str) -> list[Row]:
    """Time stock `model.fit`: until the end of its first step, which includes tracing, and its second epoch."""
    import keras

    preset = get_preset(case)
    events = read_all_events(data)
    model = preset.build(events)
    batches = preset.batches(model, events, training=True)
    step_ends: list[float] = []
    epoch_ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: step_ends.append(time.perf_counter()),
        on_epoch_end=lambda *_, **__: epoch_ends.append(time.perf_counter()),
    )
    start = time.perf_counter()
    model.fit(batches, epochs=2, callbacks=[timer], verbose=0)
    return [
        make_row(case, "train", "Python", len(events), epoch_ends[1] - epoch_ends[0]),
        make_row(case, "first step", "Python", None, step_ends[0] - start),
    ]


def time_prediction(case: Case, data: str, source: str) -> list[Row]:
    """Time the way from a file to the outputs, once the model is traced or, with static shapes, compiled."""
    from abcnet_tf.core.ops.packing import supports_dynamic_shapes

    package = import_module(case.package)
    events = read_all_events(data)
    predict = partial(package.predict, package.load_model(source))
    single_events = [events[[index]] for index in range(min(SINGLE_EVENT_COUNT, len(events)))]
    first_seconds = measure_seconds(partial(predict, single_events[0]))
    if not supports_dynamic_shapes():
        measure_total_seconds(predict, [*single_events, data])
    return [
        make_row(case, "first prediction", "Python", None, first_seconds),
        make_row(case, "predict", "Python", 1, measure_total_seconds(predict, single_events) / len(single_events)),
        make_row(case, "predict", "Python", len(events), measure_seconds(partial(predict, data))),
    ]


def time_large_events(case: Case, data: str, source: str) -> list[Row]:
    """Time the same particles twice: in their own events, and with ten events joined. Trees have four leaves."""
    package = import_module(case.package)
    events = read_all_events(data)
    events = events[events.counts == 4] if case.package == "lcag_tf" else events[: len(events) // 4]
    events = events[np.resize(np.arange(len(events)), max(len(events) // 10, 1) * 10)]
    per_event = {name: column[::10] for name, column in events.per_event.items()}
    joined = Events(events.counts.reshape(-1, 10).sum(axis=1), events.particles, per_event)
    predict = partial(package.predict, package.load_model(source))
    rows = []
    for sample in (events, joined):
        predict(sample[:2])
        job = f"predict {sample.counts.mean():.0f} particles"
        rows.append(make_row(case, job, "Python", len(sample), measure_seconds(partial(predict, sample))))
    return rows


def time_exported_model(case: Case, data: str, directory: str) -> list[Row]:
    """Time padded batches of events of similar size, which are made beforehand."""
    metadata = json.loads(Path(directory, "model.json").read_text())
    events = read_all_events(data)
    if metadata["format"] == "onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        interface = "ONNX"
        predict = partial(onnxruntime.InferenceSession(f"{directory}/model.onnx", options).run, None)
    else:
        import tensorflow as tf

        loaded = tf.saved_model.load(directory)
        interface = "SavedModel"
        predict = partial(lambda batch: loaded.signatures["serving_default"](**batch))

    def make_batch(indices: Any) -> dict[str, Any]:
        columns = events[indices].padded(metadata["inputs"])
        return {name: column.astype(metadata["inputs"][name]["type"]) for name, column in columns.items()}

    single_events = [make_batch([index]) for index in range(min(SINGLE_EVENT_COUNT, len(events)))]
    predict(single_events[0])
    groups = np.array_split(np.argsort(events.counts), -(-events.counts.sum() // BATCH_PARTICLE_COUNT))
    return [
        make_row(case, "predict", interface, 1, measure_total_seconds(predict, single_events) / len(single_events)),
        make_row(
            case, "predict", interface, len(events), measure_total_seconds(predict, list(map(make_batch, groups)))
        ),
    ]


def time_readers(case: Case, data: str, directory: str) -> list[Row]:
    """Time reading and validating the same events in each format."""
    from abcnet_tf.readers.specs import JET_DATA
    from benchmarks.formats import write_jet_files, write_tree_files
    from lcag_tf.data.spec import TREE_DATA

    spec = JET_DATA if case.task == "jets" else TREE_DATA
    write_files = write_jet_files if case.task == "jets" else write_tree_files
    rows = []
    for file in Path(data), *write_files(read_all_events(data), Path(directory)):
        start = time.perf_counter()
        count = sum(len(spec.validate_events(block)) for block in spec.read_file(file, None))
        row = make_row(case._replace(model=""), f"read {file.suffix}", "Python", count, time.perf_counter() - start)
        rows.append(row | {"memory": None})
    return rows


JOBS: dict[str, Callable[..., list[Row]]] = {
    job.__name__: job
    for job in (save_model, time_training, time_prediction, time_large_events, time_exported_model, time_readers)
}
job_name, case_index, *arguments = sys.argv[1:]
print(json.dumps(JOBS[job_name](CASES[int(case_index)], *arguments)))
