"""Worker processes that do not outlive their parent."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from importlib import import_module

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.system.output_streams import STDERR, suppress_output
from abcnet_tf.core.system.signals import exit_on_sigterm

#: The time that an orphaned worker has to save its state.
_GRACE_SECONDS = 20
#: Simulation workers use one core each, and must not reserve memory on a GPU.
_CPU_WORKER_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"], "1"),
}


class CrashError(InputError):
    """A worker process ended without a result."""


def run_in_subprocess[Result](function: Callable[[], Result], *, preload: Sequence[str] = ()) -> Result:
    """Return the result of `function`, or raise its exception, from a new process that logs only errors.

    The modules in `preload` are imported first, with their start-up messages suppressed.
    """
    with (
        _translate_crash(),
        ProcessPoolExecutor(1, initializer=_initialize_quiet_worker, initargs=(os.getpid(), preload)) as pool,
    ):
        return pool.submit(function).result()


def run_on_cpu_workers[Result](functions: Iterable[Callable[[], Result]], worker_count: int) -> Generator[Result]:
    """Yield the results of `functions` in order of completion. Any exception, or SIGTERM, kills the workers.

    With one worker, the functions run in this process.
    """
    if worker_count <= 1:
        yield from (function() for function in functions)
        return
    pool = ProcessPoolExecutor(
        worker_count, initializer=_exit_with_parent, initargs=(os.getpid(),), env=_CPU_WORKER_ENVIRONMENT
    )
    with exit_on_sigterm(), _translate_crash():
        try:
            for future in as_completed([pool.submit(function) for function in functions]):
                yield future.result()
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def _translate_crash() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool as error:
        raise CrashError("a worker process was killed, possibly because it ran out of memory") from error


def _exit_with_parent(parent_id: int) -> None:
    def wait_for_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _initialize_quiet_worker(parent_id: int, preload: Sequence[str]) -> None:
    logging.disable(logging.WARNING)
    _exit_with_parent(parent_id)
    with suppress_output(STDERR):
        for module in preload:
            import_module(module)
