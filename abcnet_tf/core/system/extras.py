"""Checks for the optional dependencies that setup.cfg declares."""

import shlex
from importlib.metadata import requires
from importlib.util import find_spec

from packaging.requirements import Requirement

from abcnet_tf.core.errors import MissingDependencyError


def require_extra(extra: str, *modules: str) -> None:
    """Raise a `MissingDependencyError` unless `modules` (default: all packages of `extra`) are installed.

    The message names the extra's own packages, which pip can install however abcnet-tf itself was installed.
    """
    declared = map(Requirement, requires("abcnet-tf") or ())
    packages = [package for package in declared if package.marker and package.marker.evaluate({"extra": extra})]
    for module in modules or [package.name for package in packages]:
        if find_spec(module) is None:
            command = shlex.join(["pip", "install", *(f"{package.name}{package.specifier}" for package in packages)])
            raise MissingDependencyError(f"this needs {module}, from the extra '{extra}'; run: {command}")
