"""Lazy entries in Keras's registry, so that stock `keras.saving.load_model` works after a bare package import."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import wrapt

#: A module-level class with a registering decorator. Importing the modules to find these would import TensorFlow.
_REGISTERED_CLASS = re.compile(r"^@[\w.]*register.*\n(?:@.*\n)*class (\w+)", re.MULTILINE)


class _ClassLocation(NamedTuple):
    module: str
    name: str


def register_lazily(package: str) -> None:
    """Add a proxy for each registered class of `package` to Keras's registry, as soon as Keras is imported.

    A proxy imports its module on first use, which replaces it with the class itself.

    Args:
        package: The name of a top-level package whose classes are registered as "package>Class".
    """

    def add_proxies(keras: ModuleType) -> None:
        registry = keras.saving.get_custom_objects()
        for location in _find_registered_classes(package):
            registry.setdefault(f"{package}>{location.name}", wrapt.lazy_import(location.module, location.name))

    wrapt.register_post_import_hook(add_proxies, "keras")


def _find_registered_classes(package: str) -> Iterator[_ClassLocation]:
    root = Path(str(files(package)))
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for name in _REGISTERED_CLASS.findall(path.read_text(encoding="utf-8")):
            yield _ClassLocation(module, name)
