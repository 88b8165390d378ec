"""Finding the small data files that are installed with a package."""

from collections.abc import Mapping
from pathlib import Path

from abcnet_tf.core.errors import InputError


def get_sample_path(paths: Mapping[str, Path], name: str) -> Path:
    """Return the file or directory of the sample `name`."""
    if name not in paths:
        raise InputError(f"there is no sample '{name}'; choose from {', '.join(paths)}")
    return paths[name]
