"""The per-jet columns of a table whose rows are events with several jets."""

from abcnet_tf.core.data.provenance import EVENT_INDEX
from abcnet_tf.core.io.tables.table import TableBlock, convert_to_numpy
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.jets import JET_INDEX
from abcnet_tf.readers.jet_columns import JetColumns


def read_jet_values(block: TableBlock, jet_columns: JetColumns, reference: str) -> Columns:
    """Return `jet_columns` and each jet's event and jet index. The column `reference` has one item per jet."""

    def read_column(name: str) -> Array:
        return convert_to_numpy(name, block.broadcast_to_items(name, reference), allow_strings=True)

    indices = {
        EVENT_INDEX: block.get_item_entries(reference),
        JET_INDEX: block.get_item_indices(reference).astype("i4"),
    }
    return jet_columns.read_values(read_column) | indices
