"""Initialization of Pythia 8, which is an optional dependency."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from abcnet_tf.core.system.extras import require_extra


def import_pythia() -> ModuleType:
    """Return the `pythia8mc` module. If it is missing, the error names the extra to install."""
    require_extra("simulate", "pythia8mc")
    return import_module("pythia8mc")


def get_pythia_version() -> float:
    """Return the version of the installed Pythia, such as 8.319."""
    return float(import_pythia().Pythia("", False).settings.parm("Pythia:versionNumber"))


def start_pythia(commands: Iterable[str], rng: np.random.Generator, hooks: Any = None) -> Any:
    """Create and initialize a generator that prints nothing.

    Args:
        commands: Pythia settings, as `readString` takes them.
        rng: The source of Pythia's seed.
        hooks: A `UserHooks` instance. The caller must keep a reference to it while the generator is in use.

    Returns:
        The `Pythia` instance.
    """
    pythia = import_pythia().Pythia("", False)
    seed = rng.integers(1, 900_000_000)  # The range that Pythia accepts; seed 0 would select the system clock.
    for command in ("Print:quiet = on", "Random:setSeed = on", f"Random:seed = {seed}", *commands):
        if not pythia.readString(command):
            raise RuntimeError(f"Pythia rejected the command '{command}'")
    if hooks is not None:
        pythia.setUserHooksPtr(hooks)
    if not pythia.init():
        raise RuntimeError("Pythia failed to initialise")
    return pythia
