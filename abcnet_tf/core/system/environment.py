"""The environment variables that this package sets, and how a command imports Keras.

Every variable is a default: a value that the user has set is kept.
"""

import gc
import json
import os
import sys
from importlib import import_module
from pathlib import Path

_BACKEND_DEFAULTS = {
    # oneDNN compiles a kernel for each new shape, and packed batches have a new shape at every step.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # Reuses freed memory, as oneDNN's allocator does.
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    # Allocate GPU memory on demand. Otherwise the first process reserves nearly all of it.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Otherwise tf2onnx copies the graph before each optimization pass, which takes minutes and gigabytes.
    "TF2ONNX_CATCH_ERRORS": "FALSE",
}
#: Optional dependencies that Keras and TensorFlow import if they are installed, for features that no command uses.
_OPTIONAL_MODULES = ("jax", "matplotlib", "pandas", "scipy.signal", "sklearn")
#: With more concurrent batches, memory grows and the threads mostly wait for the global interpreter lock.
_MAX_PARALLEL_BATCHES = 8


def set_backend_defaults() -> None:
    """Set the defaults of TensorFlow, JAX and tf2onnx. The CPU settings are read when TensorFlow is imported."""
    for name, value in _BACKEND_DEFAULTS.items():
        os.environ.setdefault(name, value)


def suppress_tensorflow_logs() -> None:
    """Limit the log of TensorFlow's C++ code to fatal errors. Call it before TensorFlow is imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def get_parallel_batch_count() -> int:
    """Return the number of batches to predict concurrently: one per core scales better than splitting each one."""
    return min(_count_cores(), _MAX_PARALLEL_BATCHES)


def limit_intra_op_threads() -> None:
    """Divide the cores among the concurrent batches of a process that only predicts, before TensorFlow starts."""
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(_count_cores() // get_parallel_batch_count()))


def import_minimal_keras() -> None:
    """Import Keras without its optional dependencies, which shortens the start-up of a command.

    In this process Keras then lacks its scikit-learn wrappers, plots and audio resampling, so a library function
    must not call this. The dependencies themselves remain importable.
    """
    if "keras" in sys.modules:
        return
    hidden_modules = set(_OPTIONAL_MODULES) - {_read_backend_name(), *sys.modules}
    sys.modules.update(dict.fromkeys(hidden_modules))  # type: ignore[arg-type]  # None raises an ImportError.
    gc.disable()  # The import creates about a million permanent objects, which each collection would traverse.
    try:
        import_module("keras")
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden_modules:
            del sys.modules[name]


def _read_backend_name() -> str:
    """Return the backend that Keras will select."""
    if name := os.environ.get("KERAS_BACKEND"):
        return name
    config_path = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    try:
        return str(json.loads(config_path.read_bytes())["backend"])
    except OSError, ValueError, KeyError:
        return "tensorflow"


def _count_cores() -> int:
    import joblib  # It respects a batch system's limits. Imported late, to keep `--help` fast.

    return int(joblib.cpu_count())
