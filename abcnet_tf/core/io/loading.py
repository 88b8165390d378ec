"""Loading a task's data: from paths or events, through its `DataSpec`, to validated events and splits."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from abcnet_tf.core.data.dataset import Block, Dataset, Source, validate_blocks
from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError, UnitError, add_error_context
from abcnet_tf.core.io.data_spec import DataSpec, Weighting
from abcnet_tf.core.io.discovery import Data, DataFiles
from abcnet_tf.core.io.split_names import Split

log = logging.getLogger(__name__)

IN_MEMORY = "events in memory"
#: The fraction of the training events that is held out for a split that the data lacks.
HELD_OUT_FRACTION = 0.1


def make_reusable[Given](data: Given) -> Given | list[Any]:
    """Return `data` in a form that can be iterated more than once, which the result of `Path.glob` cannot."""
    return list(data) if isinstance(data, Iterator) else data


@dataclass(frozen=True)
class DataSource:
    """A user's data, with the way to read it.

    Attributes:
        spec: The task's `DataSpec`.
        data: Files, directories or events.
        reading: The options of `spec`, or None for the defaults.
        weighting: Changes the weights of labelled events.
        model_inputs: The input names of the models that will take the events, or None if they are not known.
    """

    spec: DataSpec[Any]
    data: Data | Events
    reading: Any = None
    weighting: Weighting | None = None
    model_inputs: Collection[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", make_reusable(self.data))

    @cached_property
    def files(self) -> DataFiles | None:
        """The data files, or None for events in memory."""
        return None if isinstance(self.data, Events) else self.spec.find_files(self.data)

    def log_splits(self, *used_splits: Split) -> None:
        """Log the number of files in each split, and mark those that are not in `used_splits`."""
        if self.files is not None:
            log.info("%s", self.files.describe_splits(*used_splits))

    def open_split(self, split: Split) -> list[Source]:
        """Return the files of `split`. Each is opened when its first block is requested."""
        if split not in get_args(Split):
            raise InputError(f"`split` must be one of {', '.join(get_args(Split))}, not {split!r}")
        if isinstance(self.data, Events):
            return [] if split == "val" else [Source(IN_MEMORY, self.spec.read_events(self.data, self.reading))]
        assert self.files is not None
        return [Source(str(path), self._read_lazily(path)) for path in self.files.get_paths(split)]

    def iterate_blocks(self, split: Split) -> Iterator[Block]:
        """Return the validated blocks of `split`."""
        if not (sources := self.open_split(split)):
            raise InputError(f"the data has no '{split}' split")
        return validate_blocks(sources, self._validate_events)

    def load_events(self, split: Split = "test", *, on_disk: bool = False) -> Events:
        """Return the validated events of `split`. With `on_disk`, their particle columns are in temporary files."""
        merger = self.spec.create_block_merger()
        blocks = (block.events for block in merger.record_blocks(self.iterate_blocks(split)))
        joined = cache_on_disk(blocks) if on_disk else Events.concatenate(list(blocks), check_inputs=False)
        (events,) = merger.merge_samples([joined], model_classes=None)
        return events

    def load_labelled_dataset(self, sources: Sequence[Source], model_classes: Sequence[str] = ()) -> Dataset:
        """Read the result of `open_split` into the disk cache. Every file must have the task's target.

        `model_classes`, those of the model that is evaluated, may resolve labels that the files leave ambiguous.
        """
        (dataset,) = self._load_labelled_datasets([sources], model_classes)
        return dataset

    def prepare_events(self, dataset: Dataset) -> Events:
        """Return the dataset's events to train or evaluate on, with their weights."""
        with add_error_context(dataset.name):
            return self.spec.prepare_labelled_events(dataset.events, self.weighting)

    def load_splits(self, *, max_held_out: int = 10_000, seed: int = 0, with_test: bool = False) -> Splits:
        """Load labelled data by its own splits. For each that it lacks, hold out a tenth, up to `max_held_out`."""
        sources = {split: _remove_duplicates(self.open_split(split)) for split in ("train", "val")}
        if with_test:
            with suppress(InputError):  # A directory with splits need not have this one.
                sources["test"] = _remove_duplicates(self.open_split("test"), sources["train"] + sources["val"])
        sources = {split: files for split, files in sources.items() if files}
        datasets = dict(zip(sources, self._load_labelled_datasets(sources.values()), strict=True))
        events = {split: self.prepare_events(dataset) for split, dataset in datasets.items()}
        for split in ("test", "val") if with_test else ("val",):
            if split not in events:
                if (event_count := len(events["train"])) < 2:
                    cause = f"at least 2 events are required to create a '{split}' split; found {event_count}"
                    raise InputError(cause, file=datasets["train"].name)
                fraction = min(HELD_OUT_FRACTION, max_held_out / event_count)
                events["train"], events[split] = self.spec.hold_out_events(events["train"], fraction, seed)
        seen_datasets = [dataset for split, dataset in datasets.items() if split != "test"]
        return Splits(events["train"], events["val"], events.get("test"), seen_datasets)

    def _load_labelled_datasets(
        self, splits: Iterable[Sequence[Source]], model_classes: Sequence[str] = ()
    ) -> list[Dataset]:
        """Read the files of each split. One merger sees them all, so that a label means the same in each."""

        def validate_labelled_events(stored: Events) -> Events:
            events = self._validate_events(stored)
            if len(events) and self.spec.target not in events:
                raise InputError(self.spec.describe_missing_target(events))
            return events

        merger = self.spec.create_block_merger()
        datasets = [
            Dataset.from_blocks(merger.record_blocks(validate_blocks(sources, validate_labelled_events)))
            for sources in splits
        ]
        samples = merger.merge_samples([dataset.events for dataset in datasets], model_classes)
        return [replace(dataset, events=events) for dataset, events in zip(datasets, samples, strict=True)]

    def _validate_events(self, stored: Events) -> Events:
        """Invalid particle ids are no error for models that take none."""
        try:
            return self.spec.validate_events(stored)
        except UnitError:
            raise
        except InputError:
            if self.model_inputs is None or set(self.model_inputs) & set(self.spec.id_columns):
                raise
        particles = {name: column for name, column in stored.particles.items() if name not in self.spec.id_columns}
        return self.spec.validate_events(replace(stored, particles=particles))

    def _read_lazily(self, path: Path) -> Iterator[Events]:
        yield from self.spec.read_file(path, self.reading)


def _remove_duplicates(sources: Sequence[Source], excluded: Sequence[Source] = ()) -> list[Source]:
    """A file that is given twice would put the same events into training and validation."""
    seen = {Path(source.name).resolve() for source in excluded}
    unique = []
    for source in sources:
        if (path := Path(source.name).resolve()) not in seen:
            seen.add(path)
            unique.append(source)
    return unique
