"""A run's metrics for TensorBoard, under any Keras backend."""

import os
import time
from pathlib import Path

from abcnet_tf.core.training.progress import Progress

_FILE_NAME = f"events.out.tfevents.{int(time.time())}.{os.getpid()}"


def append_epoch(directory: Path, progress: Progress) -> None:
    """Append the last epoch to this process's own file, so that a record truncated by a kill hides no later record."""
    from tensorboard.compat.proto import event_pb2, summary_pb2
    from tensorboard.summary.writer.record_writer import RecordWriter

    scalars = [{"tag": name, "simple_value": values[-1]} for name, values in progress.history.items()]
    event = event_pb2.Event(wall_time=time.time(), step=progress.epoch, summary=summary_pb2.Summary(value=scalars))
    directory.mkdir(exist_ok=True)
    with (directory / _FILE_NAME).open("ab") as file:
        RecordWriter(file).write(event.SerializeToString())
