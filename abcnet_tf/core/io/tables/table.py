"""The interface of a table: named columns of scalars or of lists, read in blocks of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.tables.column_names import require_columns
from abcnet_tf.core.types import Array

#: The approximate size of a read, where the file's own baskets or clusters are smaller.
BLOCK_BYTES = 2**24


class Table(ABC):
    """A table in a file.

    Attributes:
        title: The kind of table, for a description.
        row_count: The number of rows.
        columns: The column names. A field of a record is `record.field`.
    """

    title: str
    row_count: int
    columns: Collection[str]

    @abstractmethod
    def read_batches(self, names: Sequence[str]) -> Iterator[dict[str, ak.Array]]:
        """Yield the columns `names`, in the row ranges that the format reads most efficiently."""

    def read_blocks(self, names: Iterable[str]) -> Iterator[TableBlock]:
        """Yield the columns `names` in blocks of bounded size, or raise an `InputError` if one does not exist."""
        names = list(dict.fromkeys(names))
        require_columns(names, self.columns)
        offset = 0
        for batch in self.read_batches(names):
            row_count = len(batch[names[0]])
            block_count = 1 + sum(column.nbytes for column in batch.values()) // (2 * BLOCK_BYTES)
            step = math.ceil(row_count / block_count) or 1
            for start in range(0, row_count, step):
                entries = np.arange(start, min(start + step, row_count)) + offset
                yield TableBlock(entries, {name: column[start : start + step] for name, column in batch.items()})
            offset += row_count

    def find_field(self, collection: str, *fields: str) -> str | None:
        """Return the column `collection_field` or `collection.field` of the first of `fields` that exists."""
        candidates = (f"{collection}{separator}{field}" for field in fields for separator in "_.")
        return next((name for name in candidates if name in self.columns), None)

    def is_counter(self, name: str) -> bool:
        """Return whether the column `name` holds the list lengths of another, as `nMuon_pt` does for `Muon_pt`."""
        return name.startswith("n") and name[1:] in self.columns


@dataclass(frozen=True)
class TableBlock:
    """Some columns of some rows of a table. The elements of a row's list are its items.

    Attributes:
        entries: The index of each row in the file.
        columns: The columns by name.
    """

    entries: Array
    columns: dict[str, ak.Array]

    def reject_rows(self, is_invalid: Array, cause: str) -> None:
        """Raise an `InputError` with the file's entry of the first row for which `is_invalid` is true, if any."""
        if is_invalid.any():
            raise InputError(f"event {self.entries[np.flatnonzero(is_invalid)[0]]}: {cause}")

    def count_items(self, name: str) -> Array:
        """Return the length of each row's list in the column `name`."""
        if self.columns[name].ndim < 2:
            raise InputError(f"'{name}' must be a list in each row, but is {self.columns[name].type.content}")
        return np.asarray(ak.to_numpy(ak.fill_none(ak.num(self.columns[name]), 0)))

    def flatten_items(self, name: str, reference: str) -> ak.Array:
        """Return the items of the column `name`, whose lists must be as long as those of the column `reference`."""
        is_different = self.count_items(name) != self.count_items(reference)
        self.reject_rows(is_different, f"'{name}' and '{reference}' differ in length")
        return ak.flatten(self.columns[name])

    def flatten_numbers(self, name: str, reference: str) -> Array:
        """The same as `flatten_items`, as a NumPy array of numbers."""
        return convert_to_numpy(name, self.flatten_items(name, reference))

    def broadcast_to_items(self, name: str, reference: str) -> ak.Array:
        """Return the column `name` with one value for each item of `reference`. A row's single value is repeated."""
        if self.columns[name].ndim == 1:
            values = self.columns[name]
        elif (self.count_items(name) == 1).all():
            values = ak.flatten(self.columns[name])
        else:
            return self.flatten_items(name, reference)
        return values[np.repeat(np.arange(len(values)), self.count_items(reference))]

    def get_item_entries(self, name: str) -> Array:
        """Return the file's entry of each item of the column `name`."""
        return np.repeat(self.entries, self.count_items(name))

    def get_item_indices(self, name: str) -> Array:
        """Return the index of each item of the column `name` within its row."""
        counts = self.count_items(name)
        return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def convert_to_numpy(name: str, column: ak.Array, *, allow_strings: bool = False) -> Array:
    """Convert a column whose rows have one shape to NumPy.

    Args:
        name: The column's name, for an error message.
        column: The column.
        allow_strings: Whether the column may hold strings in place of numbers.

    Returns:
        The values, with NaN for a missing number and "" for a missing string.
    """
    try:
        values = ak.to_numpy(column)
    except ValueError, TypeError:
        values = None
    if values is None or values.dtype.kind not in ("fiubSU" if allow_strings else "fiub"):
        expected = "numbers or strings" if allow_strings else "numbers"
        raise InputError(f"'{name}' must be plain {expected} here, but is {column.type.content}")
    if np.ma.is_masked(values):
        values = values.filled("") if values.dtype.kind in "SU" else values.astype(float).filled(np.nan)
    return np.asarray(values)
