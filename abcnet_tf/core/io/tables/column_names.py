"""Looking up the columns that a user names. It imports no table library."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from abcnet_tf.core.errors import InputError, format_names


def require_columns(names: Iterable[str], available: Collection[str]) -> None:
    """Raise an `InputError` that suggests similar names, unless all `names` are in `available`."""
    for name in names:
        if name not in available:
            matches = get_close_matches(name, available, n=5)
            hint = f"the nearest are {', '.join(matches)}" if matches else f"it has {format_names(available)}"
            raise InputError(f"has no column '{name}'; {hint}")
