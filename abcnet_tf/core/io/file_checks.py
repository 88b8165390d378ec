"""Checks that every reader makes on a path, and on what a file declares."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from abcnet_tf.core.errors import InputError, format_suggestion, summarize_error

#: An array may have this many bytes, plus `_MAX_COMPRESSION_RATIO` for each byte of its file.
_BASE_BYTES = 2**26
#: gzip compresses zeros by a factor of about 1,000.
_MAX_COMPRESSION_RATIO = 2000


def require_path(path: Path) -> Path:
    """Return `path` if it is a file or a directory. Otherwise raise an `InputError` that suggests a similar name."""
    if not path.exists():
        siblings = [entry.name for entry in path.parent.iterdir() if entry != path] if path.parent.is_dir() else []
        raise InputError(f"no such file or directory{format_suggestion(path.name, siblings)}", file=path)
    if not path.is_file() and not path.is_dir():
        raise InputError("is a pipe or a device; save its content as a file", file=path)
    return path


def check_declared_size(name: str, shape: Sequence[int], item_bytes: int, file_bytes: int) -> None:
    """Raise an `InputError` if a file of `file_bytes` cannot hold the array `name`, before any of it is allocated."""
    declared_bytes = math.prod(max(length, 1) for length in shape) * max(item_bytes, 1)
    if declared_bytes > _BASE_BYTES + _MAX_COMPRESSION_RATIO * file_bytes or min(shape, default=0) < 0:
        raise InputError(f"'{name}' declares the shape {list(shape)}, which a file of {file_bytes:,} bytes cannot hold")


@contextmanager
def translate_decode_errors(format_name: str) -> Iterator[None]:
    """Turn a library's exceptions into an `InputError`. On corrupt bytes they can be of any type."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        cause = f"is not a whole {format_name} file: it is truncated or damaged ({summarize_error(error)})"
        raise InputError(cause) from error
