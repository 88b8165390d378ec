"""Handling of SIGINT and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def defer_signals(*numbers: int) -> Iterator[list[int]]:
    """Yield a list to which these signals are appended as they arrive. A second SIGINT raises immediately.

    The block should exit soon after the first signal, which is then raised again for its original handler.
    """
    received: list[int] = []

    def record_signal(number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with _install_handler(record_signal, numbers):
        yield received
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # The original handler returned, but the caller must not treat the work as finished.


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Make SIGTERM raise `SystemExit`, so that cleanup code runs. A handler that is already installed stays."""

    received: list[int] = []

    def raise_system_exit(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    has_default_handler = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _install_handler(raise_system_exit, [signal.SIGTERM] if has_default_handler else []):
        yield
    if (
        received
    ):  # Python discards an exception that a handler raises inside a finalizer or a garbage collector callback.
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def _install_handler(handler: Callable[[int, FrameType | None], None], numbers: Iterable[int]) -> Iterator[None]:
    """Only the main thread may install handlers, and a generator can be resumed by another thread."""
    previous = {number: signal.signal(number, handler) for number in numbers if _is_main_thread()}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            if _is_main_thread():
                signal.signal(number, previous_handler)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
