"""Suppressing the output of compiled libraries."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STDOUT = 1
STDERR = 2


@contextmanager
def suppress_output(descriptor: int) -> Iterator[None]:
    """Discard all that is written to a file descriptor, by compiled code too."""
    saved_descriptor = os.dup(descriptor)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved_descriptor, descriptor)
        os.close(saved_descriptor)
