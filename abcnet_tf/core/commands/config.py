"""What the shared commands need to know of a package, and the checks that they make before importing TensorFlow.

Each early check calls the same function that the workflow calls later.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any

from abcnet_tf.core.commands.options import Decorator, combine_options
from abcnet_tf.core.commands.program import import_keras
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.model_files import find_model, list_shipped_models
from abcnet_tf.core.settings import read_choice

if TYPE_CHECKING:
    from abcnet_tf.core.io.data_spec import DataSpec
    from abcnet_tf.core.io.discovery import DataFiles


@dataclass(frozen=True, kw_only=True)
class CommandConfig:
    """The description of one package's commands.

    Attributes:
        package: The package whose public functions the commands call.
        data_spec: The "module:name" of its `DataSpec`, which is imported only when a command runs.
        presets: The names of its presets, each with a comment for the help text, or "".
        extra_options: For a command's name, more options. They are passed on to the function as keyword arguments.
    """

    package: str
    data_spec: str
    presets: Mapping[str, str]
    extra_options: Mapping[str, Decorator] = field(default_factory=dict)

    @property
    def shipped_directory(self) -> Path:
        """The directory of the package's shipped models."""
        return Path(str(files(self.package)), "shipped")

    @property
    def model_help(self) -> str:
        """The help text on MODEL. Its first line keeps click from wrapping a name at a hyphen."""
        names = ", ".join(list_shipped_models(self.shipped_directory))
        if not names:
            return "MODEL is a run directory or a .keras file."
        return f"\b\nMODEL is a run directory, a .keras file or a shipped model:\n{names}."

    def get_extra_options(self, command_name: str) -> Decorator:
        """Return the package's own options for a command."""
        return self.extra_options.get(command_name, combine_options())

    def import_package(self) -> ModuleType:
        """Import Keras without its notices, and return the package."""
        import_keras()
        return import_module(self.package)

    def find_files(self, paths: Sequence[Path]) -> DataFiles:
        """Return the data files that `paths` stand for."""
        return self._get_data_spec().find_files(paths)

    def check_models(self, *sources: str | None) -> None:
        """Raise an `InputError` for a source that is no model of this package."""
        for source in sources:
            if source is not None:
                find_model(source, self.shipped_directory)

    def check_data(self, paths: Sequence[Path]) -> None:
        """Raise an `InputError` if no data is found, if all files are empty, or if the first is of another kind."""
        from abcnet_tf.core.io.event_files import check_event_kind

        data_files = self.find_files(paths).get_paths(None)
        if not any(file.stat().st_size for file in data_files):
            raise InputError("is empty", file=(data_files or paths)[0])
        check_event_kind(data_files[0], self._get_data_spec().event_kinds)

    def check_preset(self, choice: str | None, *, can_fine_tune: bool = False) -> None:
        """Raise an `InputError` unless `choice` is a preset's name or a file of settings."""
        if choice is None or choice in self.presets:
            return
        is_shipped = choice in list_shipped_models(self.shipped_directory)
        if can_fine_tune and (choice.endswith(".keras") or Path(choice).is_dir() or is_shipped):
            raise InputError("is no preset; to fine-tune a trained model, give it to --from", file=choice)
        read_choice(choice, self.presets)

    def _get_data_spec(self) -> DataSpec[Any]:
        return resolve_name(self.data_spec)
