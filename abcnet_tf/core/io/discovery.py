"""The data files that a list of files, directories and file lists stands for."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, get_args

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.file_checks import require_path
from abcnet_tf.core.io.prediction_files import is_prediction_file
from abcnet_tf.core.io.split_names import Split, assign_splits
from abcnet_tf.core.system.output_files import PathArg

Data = PathArg | Iterable[PathArg]

#: The suffix of the directory that holds an unfinished simulation.
SHARDS_SUFFIX = ".shards"
#: Grid tools and `wget` append a number to a file's name, as in "jets.root.1".
_NUMERIC_SUFFIX = re.compile(r"(\.\d+)+$")


class DataFile(NamedTuple):
    """A file with its split, if it has one, and the path that the user gave for it."""

    path: Path
    split: Split | None
    origin: Path


@dataclass(frozen=True)
class DataFiles:
    """The result of `find_files`."""

    files: Sequence[DataFile]

    def get_paths(self, split: Split | None) -> list[Path]:
        """Return the files of `split`, or all if it is None. Files without a split count as train and as test.

        Raises:
            InputError: If a directory has splits, but no train or test files that were asked for.
        """
        if split is None:
            return [file.path for file in self.files]
        if split == "val":
            return [file.path for file in self.files if file.split == split]
        selected = [file for file in self.files if file.split in (split, None)]
        if unused := {file.origin for file in self.files} - {file.origin for file in selected}:
            raise InputError(f"has splits, but no '{split}' files; name the files to read", file=min(unused))
        return [file.path for file in selected]

    def describe_splits(self, *used_splits: Split) -> str:
        """Return a line with the number of files in each split, which marks those that are not in `used_splits`."""
        counts = Counter(file.split for file in self.files)
        parts = [
            f"{counts[split]:,} {split}" + (" (not read)" if used_splits and split not in used_splits else "")
            for split in get_args(Split)
            if counts[split]
        ]
        if counts[None]:
            parts.append(f"{counts[None]:,} without a split")
        return f"Files: {', '.join(parts)}"


def find_files(data: Data, patterns: Sequence[str], list_names: Mapping[Split, str] | None = None) -> DataFiles:
    """Find the files of `data`: in the order given, and within a directory in path order.

    Args:
        data: Files and directories. Directories are searched recursively, through symlinks too. A file that is given
            directly has no split.
        patterns: The lowercase glob patterns of the data files' names within a directory.
        list_names: The name of each split's file list. A directory that has one stands for the files that are listed,
            and so does a `.txt` file that is given directly.
    """
    files: list[DataFile] = []
    for path in map(require_path, _iterate_paths(data)):
        if path.is_dir():
            files += _search_directory(path, patterns, list_names or {})
        elif list_names and path.suffix.lower() == ".txt":
            files += [DataFile(file, None, path) for file in _read_file_list(path)]
        else:
            files.append(DataFile(path, None, path))
    return DataFiles(files)


def _iterate_paths(data: Data) -> Iterator[Path]:
    for path in data if isinstance(data, Iterable) and not isinstance(data, str | Mapping) else [data]:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"data must be files, directories or Events, not {type(path).__name__}")
        yield Path(path)


def _search_directory(root: Path, patterns: Sequence[str], list_names: Mapping[Split, str]) -> list[DataFile]:
    listed: list[DataFile] = []
    unlisted: list[Path] = []
    for directory, subdirectories, names in root.walk(follow_symlinks=True, on_error=_raise_unreadable):
        by_lowercase = {name.lower(): directory / name for name in names}
        if lists := {split: by_lowercase[name] for split, name in list_names.items() if name in by_lowercase}:
            listed += [DataFile(file, split, root) for split, path in lists.items() for file in _read_file_list(path)]
            subdirectories.clear()
            continue
        subdirectories[:] = [name for name in subdirectories if _may_hold_data(directory / name, root)]
        unlisted += [directory / name for name in names if _is_data_file(directory / name, patterns)]
    if listed:
        listed_targets = {file.path.resolve() for file in listed}
        if others := [path for path in unlisted if path.resolve() not in listed_targets]:
            raise InputError("is in none of the file lists that assign the other files to splits", file=min(others))
        return sorted(set(listed))
    if not unlisted:
        raise InputError(f"has no data files ({', '.join(patterns)})", file=root)
    files = [DataFile(path, split, root) for path, split in assign_splits(root, sorted(unlisted)).items()]
    return _remove_aliases(files)


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"cannot be read: {error.strerror}", file=error.filename) from error


def _may_hold_data(directory: Path, root: Path) -> bool:
    """False for hidden directories, unfinished simulations, and symlinks that would make the search loop."""
    if directory.name.startswith(".") or directory.name.endswith(SHARDS_SUFFIX):
        return False
    if not directory.is_symlink():
        return True
    ancestors = (parent for parent in directory.parents if parent.is_relative_to(root))
    return not any(parent.resolve().is_relative_to(directory.resolve()) for parent in ancestors)


def _is_data_file(file: Path, patterns: Sequence[str]) -> bool:
    """False for hidden files, a run's checkpoint and predictions."""
    name = _NUMERIC_SUFFIX.sub("", file.name.lower())
    if name.startswith(".") or not any(fnmatchcase(name, pattern) for pattern in patterns):
        return False
    if name == "checkpoint.npz" and file.with_name("run.json").exists():
        return False
    return not is_prediction_file(require_path(file))


def _remove_aliases(files: Sequence[DataFile]) -> list[DataFile]:
    """Keep one of several links to the same file, which must all be in one split."""
    unique: dict[Path, DataFile] = {}
    for file in files:
        first = unique.setdefault(file.path.resolve(), file)
        if first.split != file.split:
            raise InputError(f"is the same file as {first.path}, which is in the split '{first.split}'", file=file.path)
    return list(unique.values())


def _read_file_list(list_path: Path) -> list[Path]:
    """Return the files that a text file names, one on each line, relative to its own directory."""
    try:
        lines = list_path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it as UTF-8", file=list_path) from error
    files = []
    for number, line in enumerate(lines, start=1):
        if name := line.strip():
            files.append(list_path.parent / name.replace("\\", "/"))
            if not files[-1].is_file():
                raise InputError(f"line {number}: there is no file {name[:200]!r}", file=list_path)
    return files
