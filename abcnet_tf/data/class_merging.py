"""One list of classes for several files that label their events in different ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.data.class_names import (
    COMPLEMENT_PREFIX,
    are_label_values,
    find_conventional_order,
    match_class_names,
    match_parton_ids,
    parse_label_value,
    sort_class_names,
)
from abcnet_tf.data.labels import format_mapping_hint

#: The usual ways to encode two classes. Files with different ones do not share the meaning of their values.
_BINARY_ENCODINGS = ({0, 1}, {-1, 1}, {1, 2}, {1, 21})


@dataclass(frozen=True)
class FileClasses:
    """The classes of one file, or of those of its blocks that name them alike.

    Attributes:
        file: The file's name.
        declared: The class names in label order, including any without events.
        actual: The names of the classes that have events.
    """

    file: str
    declared: tuple[str, ...]
    actual: frozenset[str]


@dataclass(frozen=True)
class MergedClasses:
    """The common classes, and for each file the index in them of each of its own class names."""

    classes: list[str]
    indices: list[dict[str, int]]


def merge_class_names(files: Sequence[FileClasses], preferred_order: Sequence[str] = ()) -> MergedClasses:
    """Merge the classes of several files by name, and classes without names by value.

    Args:
        files: The classes of each file.
        preferred_order: The class names that the user has given. If those are all the classes, this is their order,
            and files may have different subsets of them.

    Raises:
        InputError: If the names do not determine which classes are the same.
    """
    named = [file for file in files if not are_label_values(file.declared)]
    classes = _merge_named_classes(named) if named else _merge_label_values(files)
    is_explicit = set(classes) <= set(preferred_order)
    if is_explicit and named:
        classes.sort(key=preferred_order.index)
    indices = [_match_file(file, classes, named) for file in files]
    if not is_explicit:
        _check_overlap(files, indices, classes)
    return MergedClasses(classes, indices)


def _merge_label_values(files: Sequence[FileClasses]) -> list[str]:
    return sort_class_names({str(parse_label_value(name)) for file in files for name in file.declared})


def _merge_named_classes(files: Sequence[FileClasses]) -> list[str]:
    """Keep the order of the first file that has all classes. If none has, sort them."""
    if len({file.declared for file in files}) == 1:
        return list(files[0].declared)
    candidates = [
        [name for name in file.declared if name in file.actual or not name.startswith(COMPLEMENT_PREFIX)]
        for file in files
    ]
    candidates.sort(key=lambda names: (any(name.startswith(COMPLEMENT_PREFIX) for name in names), -len(names)))
    classes = list(candidates[0])
    for names in candidates[1:]:
        matches = _match_by_convention(names, classes)
        classes += [name for name in names if name not in matches]
    if len(classes) > 2:
        for file in files:
            if any(name.startswith(COMPLEMENT_PREFIX) for name in file.actual):
                raise _make_conflict_error(file, next(other for other in files if other.declared != file.declared))
    return classes if classes == candidates[0] else sort_class_names(classes)


def _match_file(file: FileClasses, classes: list[str], named: Sequence[FileClasses]) -> dict[str, int]:
    if named and are_label_values(file.declared) and not find_conventional_order(classes):
        matches = match_parton_ids(file.declared, classes)
    else:
        matches = _match_by_convention(file.declared, classes)
    if not file.actual <= matches.keys():
        raise _make_conflict_error(file, named[0])
    return matches


def _match_by_convention(names: Sequence[str], classes: list[str]) -> dict[str, int]:
    """The column order of one file says nothing about the labels of another, so use the conventional order of both."""
    ordered_classes = find_conventional_order(classes) or classes
    matches = match_class_names(find_conventional_order(names) or names, ordered_classes)
    return {name: classes.index(ordered_classes[index]) for name, index in matches.items()}


def _check_overlap(files: Sequence[FileClasses], indices: Sequence[dict[str, int]], classes: Sequence[str]) -> None:
    """Reject two files whose different classes may well be the same ones under other names or values."""
    by_file: dict[str, set[int]] = {}
    for file, matches in zip(files, indices, strict=True):
        by_file.setdefault(file.file, set()).update(matches.values())
    distinct = {frozenset(by_file[file.file]): file for file in files if len(by_file[file.file]) > 1}
    for first, second in combinations(distinct, 2):
        if are_label_values(classes):
            is_suspect = all({int(classes[index]) for index in each} in _BINARY_ENCODINGS for each in (first, second))
        else:
            is_suspect = len(first) == len(second) == 2 or not first & second
        if is_suspect and not any(first | second <= other for other in distinct):
            raise _make_conflict_error(distinct[second], distinct[first])


def _make_conflict_error(file: FileClasses, other: FileClasses) -> InputError:
    names = list(dict.fromkeys([*file.declared, *other.declared]))
    return InputError(
        f"has the classes {format_names(file.declared)}, which cannot be matched to {format_names(other.declared)} "
        f"of {other.file}; {format_mapping_hint(names)}",
        file=file.file,
    )
