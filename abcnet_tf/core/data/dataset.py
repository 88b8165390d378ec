"""Validated blocks of events, whose errors name their file and event, and datasets of such blocks."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple, Self

from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, add_error_context


class Source(NamedTuple):
    """A file's name, and the blocks that its reader yields."""

    name: str
    blocks: Iterable[Events]


class Block(NamedTuple):
    """Consecutive events of the file `name`, starting at the event index `first`."""

    name: str
    first: int
    events: Events


def validate_blocks(sources: Sequence[Source], validate: Callable[[Events], Events]) -> Iterator[Block]:
    """Yield the non-empty blocks, each passed through `validate`. Raises an `InputError` if there are none."""
    has_events = False
    for source in sources:
        offset = 0
        remaining = iter(source.blocks)
        while True:
            with add_error_context(source.name, first_event=offset):
                if (events := next(remaining, None)) is None:
                    break
                events = validate(events)
            if len(events):
                yield Block(source.name, offset, events)
                offset += len(events)
                has_events = True
    if not has_events:
        raise InputError("has no events", file=format_file_names([source.name for source in sources]))


def map_with_prefetch[Result](function: Callable[[Block], Result], blocks: Iterator[Block]) -> Iterator[Result]:
    """Like `map`, with errors in the same order, but a thread reads the next block while `function` runs.

    The thread is idle whenever the caller has control, because a reader may redirect the whole process's output.
    """
    block = next(blocks, None)
    with ThreadPoolExecutor(1) as reader:
        while block is not None:
            next_block = reader.submit(lambda: next(blocks, None))
            result = function(block)
            wait([next_block])
            yield result
            block = next_block.result()


@dataclass(frozen=True)
class Dataset:
    """The events of several files, in bounded memory.

    Attributes:
        events: All events, as `cache_on_disk` holds them.
        files: Each file's name and its number of events.
    """

    events: Events
    files: list[tuple[str, int]]

    @classmethod
    def from_blocks(cls, blocks: Iterable[Block]) -> Self:
        """Read all blocks into the disk cache."""
        files: list[tuple[str, int]] = []

        def record_files() -> Iterator[Events]:
            for block in blocks:
                if block.first:
                    files.pop()
                files.append((block.name, block.first + len(block.events)))
                yield block.events

        return cls(cache_on_disk(record_files()), files)

    @property
    def name(self) -> str:
        """The files' names, for a message."""
        return format_file_names([name for name, _ in self.files])

    def check_events(self, check: Callable[[Events], None]) -> None:
        """Call `check` on all events, on one chunk of one file at a time."""
        file_offset = 0
        for name, event_count in self.files:
            chunk_offset = 0
            for chunk in self.events[file_offset : file_offset + event_count].chunks():
                with add_error_context(name, first_event=chunk_offset):
                    check(chunk)
                chunk_offset += len(chunk)
            file_offset += event_count


def compute_fingerprint(*samples: Events) -> str:
    """Return a digest of the events' contents and order, which does not depend on the files that hold them."""
    digest = hashlib.sha256()
    for events in samples:
        digest.update(json.dumps([len(events), events.settings.get("classes")]).encode())
        for chunk in events.chunks():
            columns = {"counts": chunk.counts, **chunk.particles, **chunk.per_event, **chunk.pairs}
            for name in sorted(columns):
                column = columns[name]
                if column.dtype.kind == "f":  # The last bits of a cosine differ between machines.
                    column = column.astype("float32").view("uint32") >> 8
                digest.update(name.encode() + column.tobytes())
    return digest.hexdigest()[:32]


def format_file_names(names: Sequence[str]) -> str:
    """Return up to three file names, or the first with a count, for a message."""
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
