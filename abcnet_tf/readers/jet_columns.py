"""The per-jet columns of any format: labels, weights, features, and those that are carried into the predictions."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from abcnet_tf.core.data.provenance import CARRIED
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.tables.column_names import require_columns
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.class_names import find_positive_class, is_known_class
from abcnet_tf.data.labels import POSITIVE_CLASS, UNMATCHED
from abcnet_tf.data.particles import require_scalars
from abcnet_tf.readers.reading import PARTON_IDS, Reading, split_names

#: The setting in which a reader explains why it gives no label.
MISSING_LABEL_CAUSE = "missing_label_cause"
#: The class names of flavour groups, by their sorted letters.
_FLAVOUR_CLASSES = {"g": "gluon", "dsu": "quark"}


class JetColumns:
    """Selects the per-jet columns that `reading` names, or else the format's default ones, and interprets them.

    Args:
        available: The file's column names.
        reading: The user's options.
        label: The default label column, or several one-hot columns. Those not in `available` are skipped.
        flavour: The default columns of the parton flavour, likewise.
        weight: The default weight columns, likewise.

    Attributes:
        names: The columns to read.
        settings: The names of the classes and of the features, where they have any.
    """

    def __init__(
        self,
        available: Collection[str],
        reading: Reading,
        *,
        label: Sequence[str] = (),
        flavour: Sequence[str] = (),
        weight: Sequence[str] = (),
    ) -> None:
        defaults = {"weight": weight}
        if not reading.columns.keys() & {"label", "flavour"}:
            defaults |= {"label": label, "flavour": flavour}
        by_role = {role: tuple(name for name in names if name in available) for role, names in defaults.items()}
        by_role |= {role: split_names(names) for role, names in reading.columns.items()}
        if not reading.truth:
            by_role.clear()
        self._reading = reading
        self._label = by_role.get("label", ())
        self._flavour = by_role.get("flavour", ())
        self._weight = () if "weight" in reading.ignore else by_role.get("weight", ())
        self.names = [*self._label, *self._flavour, *self._weight, *reading.jet_features, *reading.carry]
        require_columns(self.names, available)
        if len(self._flavour) > 1:
            raise InputError(f"the flavour must be one column, not {', '.join(self._flavour)}")
        self.settings: dict[str, Any] = {"jet_features": list(reading.jet_features)} if reading.jet_features else {}
        if len(self._label) > 1:
            self.settings["classes"] = [name.removeprefix("label_") for name in self._label]
        elif self._label and (positive_class := find_positive_class(self._label[0])):
            self.settings[POSITIVE_CLASS] = positive_class
        if self._flavour:
            self.settings["classes"] = [_FLAVOUR_CLASSES.get("".join(sorted(word)), word) for word in reading.flavours]

    def read_values(self, read_column: Callable[[str], Array]) -> Columns:
        """Return the per-event columns of a block. `read_column` returns one of `names` with a row for each jet."""

        def stack_columns(names: Sequence[str]) -> Array:
            return np.stack([require_scalars(name, read_column(name), "jet") for name in names], axis=1)

        values = {CARRIED + name: _convert_to_64_bits(name, read_column(name)) for name in self._reading.carry}
        if self._label:
            values["label"] = stack_columns(self._label) if len(self._label) > 1 else read_column(self._label[0])
        if self._flavour:
            values["flavour"] = stack_columns(self._flavour)[:, 0]
            partons = np.abs(values["flavour"])
            matches = [np.isin(partons, [PARTON_IDS[letter] for letter in word]) for word in self._reading.flavours]
            values["label"] = np.select(matches, list(range(len(matches))), UNMATCHED)
        if self._weight:
            values["weight"] = stack_columns(self._weight).prod(axis=1, dtype=np.float64)
        if self._reading.jet_features:
            values["globals"] = stack_columns(self._reading.jet_features)
        return values


def find_label_columns(available: Collection[str], plain_names: Sequence[str] = ("label", "jet_label")) -> list[str]:
    """Return the first of `plain_names`, else all `label_*` columns, else known classes' flags, like `is_signal`."""
    plain = [name for plain_name in plain_names for name in available if name.lower() == plain_name]
    one_hot = [name for name in available if name.lower().startswith("label_")]
    flags = [name for name in available if re.match(r"is[_A-Z]", name) and is_known_class(name)]
    return plain[:1] or one_hot or flags


def _convert_to_64_bits(name: str, values: Array) -> Array:
    """Widen a carried column, so that files which store it in different types can share an output."""
    kind = values.dtype.kind
    if kind not in "fiub":
        raise InputError(f"only numbers can be carried, and '{name}' is {values.dtype}")
    return values if kind == "b" else values.astype(f"{kind}8" if values.dtype.itemsize == 8 or kind == "f" else "i8")
