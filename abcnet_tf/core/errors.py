"""The exceptions that a user can act on, and the functions that add context to them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

#: A cause may quote a file, whose names and values have any length, so it is truncated to this many characters.
_MAX_CAUSE_LENGTH = 1000


class InputError(ValueError):
    """Invalid input, and the base class of every error that a user can act on. It prints as one line.

    Args:
        cause: What is wrong, and how to correct it.
        file: The file that the error concerns.
        event: The index of the event in `file`, from 0.
    """

    def __init__(self, cause: str, *, file: str | PathLike[str] | None = None, event: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.file = file
        self.event = event

    def __str__(self) -> str:
        location = [] if self.file is None else [str(self.file)]
        if self.event is not None:
            location.append(f"event {self.event}")
        half = _MAX_CAUSE_LENGTH // 2
        cause = self.cause if len(self.cause) <= _MAX_CAUSE_LENGTH else f"{self.cause[:half]} … {self.cause[-half:]}"
        line = ": ".join([*location, " ".join(cause.split())])
        return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


class UnitError(InputError):
    """The particles' masses contradict the unit of their momenta."""


class OutputError(InputError):
    """An output cannot be written: its path exists or is not writable, or the disk is full."""


class LockError(InputError):
    """Another process holds the lock of an output directory."""


class MissingDependencyError(InputError):
    """An optional dependency is not installed."""


class TrainingError(InputError):
    """Training cannot continue: the loss has diverged, or a worker has disconnected."""


class ExportError(InputError):
    """An exported model does not reproduce the outputs of the Keras model."""


@contextmanager
def add_error_context(file: str | PathLike[str], *, first_event: int = 0) -> Iterator[None]:
    """Set `file` on an `InputError` of the block that has none, and add `first_event` to its event index."""
    try:
        yield
    except InputError as error:
        if error.file is None:
            error.file = file
        if error.event is not None:
            error.event += first_event
        raise


def reject_events(is_invalid: ArrayLike, cause: str) -> None:
    """Raise an `InputError` for the first event for which `is_invalid` is true, if there is one."""
    import numpy as np  # Imported late, to keep `--help` fast.

    indices = np.flatnonzero(is_invalid)
    if len(indices):
        others = f" (and in {len(indices) - 1} more)" if len(indices) > 1 else ""
        raise InputError(cause + others, event=int(indices[0]))


def check_format_version(version: object, max_version: int, *, file: str | PathLike[str] | None = None) -> None:
    """Raise an `InputError` unless `version` is an integer of at most `max_version`."""
    if not isinstance(version, Integral):
        raise InputError("is damaged: it has no format version", file=file)
    if int(version) > max_version:
        raise InputError(
            f"has format version {version}, and this release reads up to {max_version}; upgrade abcnet-tf", file=file
        )


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a message suffix that suggests the closest of `valid_names`, or "" if none is close to `name`."""
    by_lowercase = {valid.lower(): valid for valid in valid_names}
    matches = get_close_matches(name.lower()[:200], by_lowercase, n=1)
    return f"; did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


def format_names(names: Collection[str], max_count: int = 30) -> str:
    """Join the first `max_count` names for a message."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(list(names)[:max_count]) + suffix or "none"


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's error, for a message."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
