"""The split (train, val or test) that a file's path names."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal, cast

from abcnet_tf.core.errors import InputError

Split = Literal["train", "val", "test"]

_SPLIT = r"(train|val|test)(?:ing|id(?:ate|ation)?)?"
_NOUN = r"(?:data|dataset|event|file|sample|set|split)s?"
#: A word that names one split, or several, such as "trainset" or "trainval".
_SPLIT_WORD = re.compile(rf"(?:{_NOUN})?(?:{_SPLIT})+(?:{_NOUN}|s)?")
#: The words of "jetsTrain" and "QCDTest", and those of "QCDtest".
_WORD_PATTERNS = (re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"), re.compile(r"(?<=[A-Z]{2})[a-z]+"))
_ABBREVIATIONS = {"trn": "train", "tst": "test"}
#: Words that contain a split's name without naming it. "RelVal" is the prefix of CMS's release validation samples.
_UNRELATED_WORD = re.compile(r"RelVal|(?<![A-Za-z])(?i:latest|contest|(?:con|re)strain(?:ed|ts?)?|interval)(?![a-z])")


def assign_splits(directory: Path, files: Collection[Path]) -> dict[Path, Split | None]:
    """Return the split of each file: that of the outermost path component below `directory` that names one.

    Raises:
        InputError: If only some of the files name a split, or if a file's name has several.
    """
    paths = [file.relative_to(directory) for file in files]
    find_splits = _find_split_substrings if _has_unseparated_split_names(paths) else _find_split_words
    splits = {directory / path: _get_split(directory, path, find_splits) for path in paths}
    if any(splits.values()) and (unassigned := [file for file, split in splits.items() if split is None]):
        cause = "is in a directory with splits, but its name has none of train, val and test; rename or move it"
        raise InputError(cause, file=unassigned[0])
    return splits


def find_innermost_splits(path: Path) -> set[str]:
    """Return the splits that the last component of `path` with any split names, for a path with an unknown root."""
    return next(filter(None, map(_find_split_words, reversed(path.parts))), set())


def _get_split(directory: Path, path: Path, find_splits: Callable[[str], set[str]]) -> Split | None:
    named: set[str] = set()
    for component in path.parts:  # An inner component may only choose among the splits of an outer one.
        splits = find_splits(component)
        named = (named & splits) or named or splits
    if len(named) == 1:
        return cast(Split, named.pop())
    if named == {"train", "val"}:  # The validation events are then held out of this file.
        return "train"
    if named:
        cause = f"names several splits ({', '.join(sorted(named))}); rename it, or give the files to read one by one"
        raise InputError(cause, file=directory / path)
    return None


def _find_split_words(name: str) -> set[str]:
    name = _UNRELATED_WORD.sub("_", name)
    words = [word.lower() for pattern in _WORD_PATTERNS for word in pattern.findall(name)]
    words = [_ABBREVIATIONS.get(word, word) for word in words]
    return {split for word in words if _SPLIT_WORD.fullmatch(word) for split in re.findall(_SPLIT, word)}


def _find_split_substrings(name: str) -> set[str]:
    return _find_split_words(name) or set(re.findall(_SPLIT, _UNRELATED_WORD.sub("_", name).lower()))


def _has_unseparated_split_names(paths: Collection[Path]) -> bool:
    """Whether the names have splits that are not separate words, as "qcdtrain" beside "toptest" do.

    One such name alone is insufficient, and "val" counts only in names that are otherwise equal, because of "eval".
    """
    splits_by_stem: dict[str, set[str]] = {}
    for name in {component for path in paths for component in path.parts}:
        if not _find_split_words(name):
            stem = re.sub(rf"{_SPLIT}|[^a-z]", "", name.lower())
            splits_by_stem.setdefault(stem, set()).update(_find_split_substrings(name))
    has_train_and_test = {"train", "test"} <= set().union(*splits_by_stem.values())
    return has_train_and_test or any(len(splits) > 1 for splits in splits_by_stem.values())
