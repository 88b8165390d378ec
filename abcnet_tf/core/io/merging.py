"""Reconciling the blocks of several files that are joined into one sample, or into the splits of one data set."""

from collections.abc import Iterable, Iterator, Sequence

from abcnet_tf.core.data.dataset import Block
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError


class BlockMerger:
    """Sees every block before it is joined, and then corrects the joined samples.

    Joining keeps only the columns and settings that all blocks share. This class rejects files that differ in
    `classes` or in a required column. A `DataSpec` may return a subclass that reconciles them instead.

    Args:
        required_columns: The columns that every file must have if one of them does.
    """

    def __init__(self, required_columns: Sequence[str] = ()) -> None:
        self._required_columns = required_columns
        self._file_by_presence: dict[tuple[str, bool], str] = {}
        self._first_classes: tuple[str, list[str]] | None = None

    def record_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the validated `blocks` of one sample, and pass each to `check_block`."""
        for block in blocks:
            self._check_required_columns(block)
            self.check_block(block)
            yield block

    def check_block(self, block: Block) -> None:
        """Raise an `InputError` if `block` cannot be joined with the earlier ones."""
        if classes := block.events.settings.get("classes"):
            self._first_classes = self._first_classes or (block.name, classes)
            first_file, expected = self._first_classes
            if classes != expected:
                raise InputError(f"has the classes {classes}, but {first_file} has {expected}", file=block.name)

    def merge_samples(self, samples: Sequence[Events], model_classes: Sequence[str] | None) -> list[Events]:
        """Correct the joined samples.

        Args:
            samples: The result of joining each call of `record_blocks`, in order. The first is the training split,
                if there are several.
            model_classes: The classes of the model that is evaluated. Empty if a model is yet to be built, and None
                if the events are only loaded.

        Returns:
            The samples, each with the same events.
        """
        return list(samples)

    def _check_required_columns(self, block: Block) -> None:
        for name in self._required_columns:
            self._file_by_presence.setdefault((name, name in block.events), block.name)
            if (name, True) in self._file_by_presence and (name, False) in self._file_by_presence:
                cause = f"has no '{name}', but {self._file_by_presence[name, True]} has; all files or none must"
                raise InputError(cause, file=self._file_by_presence[name, False])
