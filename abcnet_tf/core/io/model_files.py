"""Finding the `.keras` file that a user names, without importing Keras."""

import json
import zipfile
from pathlib import Path

from abcnet_tf.core.errors import InputError, add_error_context, check_format_version, format_suggestion
from abcnet_tf.core.io.file_checks import check_declared_size, translate_decode_errors
from abcnet_tf.core.system.output_files import PathArg, read_json

#: The format version of run directories.
FORMAT_VERSION = 2
MANIFEST_FILE = "run.json"
MODEL_FILE = "model.keras"
EVENT_HASHES_FILE = "training_events.npy"
SEARCH_FILE = "search.json"
#: The command of each package.
_COMMANDS = {"abcnet_tf": "abcnet", "lcag_tf": "lcag"}


def list_shipped_models(shipped_directory: Path | None) -> list[str]:
    """Return the names of the models in a package's `shipped` directory."""
    return [] if shipped_directory is None else sorted(file.stem for file in shipped_directory.glob("*.keras"))


def find_model(source: PathArg, shipped_directory: Path | None) -> Path:
    """Return the `.keras` file of a run directory, of a path, or of a name in `shipped_directory`."""
    path = Path(source)
    names = list_shipped_models(shipped_directory)
    if (path / MANIFEST_FILE).is_file() or (path / MODEL_FILE).is_file():
        path = _find_run_model(path)
    elif shipped_directory is not None and str(source) in names:
        path = shipped_directory / f"{source}.keras"
    elif (path / SEARCH_FILE).is_file():
        raise InputError(f"is a search, not a run; train its winner with --model {path / 'settings.json'}", file=path)
    elif not (path.is_file() and path.suffix == ".keras"):
        for package in _COMMANDS:
            if str(source) in list_shipped_models(Path(__file__).parents[3] / package / "shipped"):
                _check_package(package, shipped_directory, source)
        choices = f", nor a shipped model ({', '.join(names)})" if names else ""
        hint = "; the model comes before any data" if path.exists() else format_suggestion(str(source), names)
        raise InputError(f"is not a run directory or a .keras file{choices}{hint}", file=source)
    _check_package(read_registered_name(path).partition(">")[0], shipped_directory, source)
    return path


def read_registered_name(file: Path) -> str:
    """Return the class of the model in a `.keras` file, as "package>Class"."""
    with (
        add_error_context(file),
        file.open("rb") as stream,
        translate_decode_errors(".keras"),
        zipfile.ZipFile(stream) as archive,
    ):
        for member in archive.infolist():
            check_declared_size(member.filename, (member.file_size,), 1, file.stat().st_size)
        return str(json.loads(archive.read("config.json")).get("registered_name"))


def _find_run_model(directory: Path) -> Path:
    if (manifest_path := directory / MANIFEST_FILE).is_file():
        check_format_version(read_json(manifest_path).get("format_version"), FORMAT_VERSION, file=directory)
        if not (directory / MODEL_FILE).exists():
            raise InputError("has no model yet, because its training has not finished an epoch", file=directory)
    return directory / MODEL_FILE


def _check_package(model_package: str, shipped_directory: Path | None, source: PathArg) -> None:
    """Raise an `InputError` if the model belongs to the other one of the two packages."""
    package = "" if shipped_directory is None else shipped_directory.parent.name
    if model_package != package and {model_package, package} <= set(_COMMANDS):
        raise InputError(
            f"is a model for the command {_COMMANDS[model_package]}, not {_COMMANDS[package]}", file=source
        )
