"""The TTrees and RNTuples of ROOT files as tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.io.file_checks import translate_decode_errors
from abcnet_tf.core.io.tables.table import BLOCK_BYTES, Table

#: The clusters of an RNTuple are joined until they have about this many rows.
RNTUPLE_BATCH_ROWS = 1000
_TREE_CLASSES = ("TTree", "TNtuple", "ROOT::RNTuple")


class RootTable(Table):
    """A TTree or an RNTuple. Branches are read one by one, so that uproot never evaluates a name as an expression."""

    def __init__(self, name: str, tree: uproot.TTree | uproot.behaviors.RNTuple.RNTuple) -> None:
        self._tree = tree
        self._is_ttree = isinstance(tree, uproot.TTree)
        self._branches = dict(tree.iteritems(recursive=True, full_paths=not self._is_ttree))
        self.title = f"ROOT {'TTree' if self._is_ttree else 'RNTuple'} '{name}'"
        self.row_count = tree.num_entries
        self.columns = self._branches

    def read_batches(self, names: Sequence[str]) -> Iterator[dict[str, ak.Array]]:
        with translate_decode_errors("ROOT"):
            for start, stop in pairwise(self._compute_batch_edges(names)):
                yield {name: self._branches[name].array(entry_start=start, entry_stop=stop) for name in names}

    def _compute_batch_edges(self, names: Sequence[str]) -> list[int]:
        """Return row offsets at which no large basket or cluster is decompressed twice."""
        if self._is_ttree:
            sizes = {name: self._branches[name].uncompressed_bytes for name in names}
            starts = np.array(self._branches[max(sizes, key=sizes.__getitem__)].entry_offsets[:-1])
            step = max(1, self.row_count * BLOCK_BYTES // max(1, sum(sizes.values())))
        else:
            starts = np.array([cluster.num_first_entry for cluster in self._tree.cluster_summaries])
            step = RNTUPLE_BATCH_ROWS
        _, first_indices = np.unique(starts // step, return_index=True)
        return [*starts[first_indices].tolist(), self.row_count]


@contextmanager
def open_root_table(path: Path, tree_name: str | None, is_candidate: Callable[[Table], bool]) -> Iterator[Table | None]:
    """Open one tree of a ROOT file.

    Args:
        path: The file.
        tree_name: The tree. If None, the file's only tree, or its only one that `is_candidate`.
        is_candidate: Returns whether a tree has the columns that the caller reads.

    Yields:
        The table, or None if the file holds no objects.
    """
    with path.open("rb") as stream:  # Given a name, uproot would parse colons in it as a URL's.
        with translate_decode_errors("ROOT"):
            directory = uproot.open(stream, array_cache=None)
            if (size := path.stat().st_size) < directory.file.fEND:
                raise InputError(f"is a truncated ROOT file: it has {size:,} of its {directory.file.fEND:,} bytes")
            class_names = directory.classnames(cycle=False)
            names = [name for name, class_name in class_names.items() if class_name in _TREE_CLASSES]
            if tree_name is not None and class_names and tree_name not in names:
                raise InputError(f"has no tree '{tree_name}'; pick one with --tree: {format_names(names)}")
            tables = {name: RootTable(name, directory[name]) for name in names if tree_name in (None, name)}
        if class_names and not tables:
            raise InputError(f"has no tree, only {format_names(class_names)}")
        if len(tables) > 1:
            tables = {name: table for name, table in tables.items() if is_candidate(table)} or tables
        if len(tables) > 1:
            raise InputError(f"has several trees; pick one with --tree: {format_names(tables)}")
        yield next(iter(tables.values()), None)
