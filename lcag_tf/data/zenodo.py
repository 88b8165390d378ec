"""The layout of the paper's data on Zenodo: pairs of `leaves_*.npy` and `lcas_*.npy`."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.file_checks import check_declared_size
from abcnet_tf.core.types import Array

_LEAVES_PREFIX = "leaves"
_LABELS_PREFIX = "lcas"


def read_zenodo(path: Path) -> Events:
    """Read a file of leaves, with the labels of the matching `lcas` file if there is one.

    Args:
        path: The `.npy` file of shape [events, leaves, 4].

    Returns:
        The events. A row of zeros is padding, at any index, unless the labels put it in the tree.
    """
    if path.name.lower().startswith(_LABELS_PREFIX):
        raise InputError("holds labels; give the matching leaves file, or the directory", file=path)
    p4 = _read_array(path) if path.stat().st_size else np.zeros((0, 1, 4))
    if p4.shape[:1] == (0,):
        return Events(np.zeros(0, dtype=int), {"p4": np.zeros((0, 4))})
    if p4.ndim != 3 or p4.shape[2] != 4:
        raise InputError(f"must have the shape [events, leaves, 4], but has {p4.shape}", file=path)
    mask = np.count_nonzero(p4, axis=2) > 0
    if (label_path := _find_label_file(path)) is None:
        return Events.from_padded(mask, {"p4": p4})
    lcag = _read_array(label_path)
    if lcag.shape != (expected := (*p4.shape[:2], p4.shape[1])):
        raise InputError(f"must have the shape {expected} to match its leaves, but has {lcag.shape}", file=label_path)
    return Events.from_padded(mask | (lcag > 0).any(axis=2), {"p4": p4}, pairs={"lcag": lcag})


def _find_label_file(path: Path) -> Path | None:
    """Return the file whose name has `lcas` in place of `leaves`, preferring a match in case."""
    if not path.name.lower().startswith(_LEAVES_PREFIX):
        return None
    expected = path.with_name(_LABELS_PREFIX + path.name[len(_LEAVES_PREFIX) :])
    if expected.exists():
        return expected
    return min((other for other in path.parent.iterdir() if other.name.lower() == expected.name.lower()), default=None)


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError, OverflowError, TokenError) as error:
        cause = "it holds pickled objects, which are never loaded" if "allow_pickle" in str(error) else error
        raise InputError(f"cannot be read as a NumPy array: {cause}", file=path) from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"must hold real numbers, but holds {array.dtype}", file=path)
    with add_error_context(path):  # An array with an empty axis takes no memory, however long its other axes are.
        check_declared_size(path.stem, array.shape, array.itemsize, path.stat().st_size)
    return array
