"""The extension point that says how a task's files are found, read and validated. It needs no Keras."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.discovery import Data, DataFiles, find_files
from abcnet_tf.core.io.merging import BlockMerger
from abcnet_tf.core.io.split_names import Split
from abcnet_tf.core.reporting.file_summary import Summary

#: Adds a `weight` column to labelled events, or changes it.
Weighting = Callable[[Events], Events]


class DataSpec[Options](ABC):
    """The data of one task. `load`, `inspect`, the workflows and the commands' early checks all use it.

    `Options` is the type of the public functions' `reading` argument. A subclass sets `name`, `patterns` and
    `target`, and implements `read_file` and `validate_events`.
    """

    #: The task's name, in messages and in stored manifests.
    name: str
    #: The lowercase glob patterns of data files' names within a directory.
    patterns: Sequence[str]
    #: The column that holds the truth.
    target: str
    #: The columns that every file of a data set must have if one of them does.
    required_columns: Sequence[str] = ()
    #: The particle columns that identify species. Invalid ones are dropped for a model that takes none of them.
    id_columns: Sequence[str] = ()
    #: The kinds of our own event files that `read_file` accepts. The commands check them early, if any are given.
    event_kinds: tuple[str, ...] = ()
    #: The per-event columns that locate a row within its file's entry. Predictions store them beside `event_index`.
    index_columns: tuple[str, ...] = ()
    #: The name of each split's file list, if the task's data sets have such lists.
    list_names: Mapping[Split, str] = MappingProxyType({})

    @abstractmethod
    def read_file(self, path: Path, options: Options | None) -> Iterable[Events]:
        """Return the events of one file as stored, in blocks of bounded size."""

    @abstractmethod
    def validate_events(self, events: Events) -> Events:
        """Return a block with its columns in the types that models take, or raise an `InputError`."""

    def find_files(self, data: Data) -> DataFiles:
        """Return the data files of `data`, each with its split."""
        return find_files(data, self.patterns, self.list_names)

    def read_events(self, events: Events, options: Options | None) -> Iterable[Events]:
        """The same as `read_file`, for events that are passed in place of files."""
        return events.chunks()

    def get_prediction_options(self, options: Options | None) -> Options | None:
        """Return the options for reading files that are only predicted on, and so need no valid truth."""
        return options

    def create_block_merger(self) -> BlockMerger:
        """Return a new object that reconciles the files of one data set, such as the classes that they name."""
        return BlockMerger(self.required_columns)

    def describe_missing_target(self, events: Events) -> str:
        """Return the cause for rejecting a block without `target` in training or evaluation."""
        return f"has no truth ('{self.target}'), so it can only be used for prediction"

    def prepare_labelled_events(self, events: Events, weighting: Weighting | None) -> Events:
        """Return the events to train or evaluate on, with their weights. They may be larger than memory."""
        if weighting is not None:
            raise InputError(f"`weighting` is not supported for {self.name}")
        return events

    def describe_omitted_events(self, events: Events) -> list[str]:
        """Return a sentence for each kind of event that `prepare_labelled_events` has left out of `events`."""
        return []

    def hold_out_events(self, events: Events, fraction: float, seed: int) -> tuple[Events, Events]:
        """Return the events to train on, and about `fraction` of them to validate on."""
        return events.split(fraction, seed=seed)

    def describe_file(self, path: Path, options: Options | None) -> str:
        """Return the file's format in one line, for `inspect`."""
        return f"Data for {self.name}"

    def summarize_events(self, summary: Summary, events: Events) -> None:  # noqa: B027 (optional hook)
        """Add the task's own quantities of a validated block to what `inspect` prints."""
