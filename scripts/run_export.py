"""Run an exported model on batches in .npz files, without abcnet_tf. It works on Python 3.11 and later.

    python scripts/run_export.py EXPORT_DIRECTORY OUTPUT_DIRECTORY BATCH.npz...

The outputs of each batch are written to a file of the same name in OUTPUT_DIRECTORY.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def load_export(directory: Path) -> Callable[..., dict[str, Any]]:
    """Return a function from keyword inputs to named outputs."""
    if (directory / "model.onnx").exists():
        import onnxruntime

        session = onnxruntime.InferenceSession(str(directory / "model.onnx"), providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda **batch: dict(zip(names, session.run(names, batch), strict=True))
    import tensorflow as tf

    loaded = tf.saved_model.load(directory)
    return lambda **batch: loaded.signatures["serving_default"](**batch)


if __name__ == "__main__":
    sys.modules.update(abcnet_tf=None, lcag_tf=None)  # type: ignore[call-overload]  # Importing them now fails.
    export_directory, output_directory, *batch_paths = map(Path, sys.argv[1:])
    run_batch = load_export(export_directory)
    for path in batch_paths:
        np.savez(output_directory / path.name, **run_batch(**np.load(path)))
