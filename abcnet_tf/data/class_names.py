"""Matching class names between files and models. A class without a name is named by its label value, such as "21"."""

import re
from collections.abc import Iterable, Mapping, Sequence

#: The prefix that names the other class of a lone binary column, as in "not gluon".
COMPLEMENT_PREFIX = "not "

_SYNONYMS = {
    "quark": ("q", "quarks", "uds", "light", "lightquark", "lightquarks"),
    "gluon": ("g", "gluons", "glu"),
    "charm": ("c", "cquark"),
    "bottom": ("b", "beauty", "bquark"),
    "top": ("t", "topquark"),
    "qcd": (),
    "signal": ("sig", "sgn", "signalnew"),
    "background": ("bkg", "bkgd", "bg", "bck"),
    "pileup": ("pu",),
    "leadingvertex": ("lv", "pv", "leading", "primaryvertex", "hardscatter"),
}
_KEYS = {name: key for key, synonyms in _SYNONYMS.items() for name in (key, *synonyms)}
_OPPOSITES = {"gluon": "quark", "quark": "gluon", "signal": "background", "background": "signal"}
#: By convention, these classes have label 0 in a binary problem.
_BACKGROUND_KEYS = ("gluon", "background", "qcd", "pileup")
_SIGNAL_VALUES = {"background": "0", "signal": "1"}
_PARTON_KEYS = {1: "quark", 2: "quark", 3: "quark", 4: "charm", 5: "bottom", 6: "top", 21: "gluon"}
#: Matches "label_gluon", "is gluon" and "Jet_isGluon", and captures the class name.
_CLASS_COLUMN = re.compile(r"(?:.*[_. ])??(?:(?i:label|is)[_. -]+|(?:label|is)(?=[A-Z]))(?:is_)?(.+)")
#: The words that describe a label column and not a class, as in "label_id".
_GENERIC_WORDS = frozenset(
    "id idx index int num number code value val class cls cat category type name str true truth gen mc".split()  # noqa: SIM905
)


def parse_label_value(name: str) -> int | None:
    """Return the integer that `name` spells, such as "+1", "21.0" or "True", or None if it is a proper name."""
    if match := re.fullmatch(r"([+-]?\d{1,10})(\.0*)?", name.strip()):
        return int(match[1])
    return {"false": 0, "true": 1}.get(name.strip().lower())


def are_label_values(names: Iterable[str]) -> bool:
    """Return whether all `names` are label values, so that they do not say what the classes are."""
    return all(parse_label_value(name) is not None for name in names)


def get_class_key(name: str) -> str:
    """Return the spelling that `name` shares with its synonyms, such as "gluon" for "g", "Gluon" and "is_gluon"."""
    if (value := parse_label_value(name)) is not None:
        return str(value)
    if name.startswith(COMPLEMENT_PREFIX):
        return COMPLEMENT_PREFIX + get_class_key(name.removeprefix(COMPLEMENT_PREFIX))
    if match := _CLASS_COLUMN.fullmatch(name):
        return get_class_key(match[1])
    word = re.sub(r"[\s_.]|(?<=\w)-(?=\w)", "", name.casefold())
    if sorted(word) == sorted("uds"):
        return "quark"
    return _KEYS.get(re.sub(r"jets?$", "", word), word)


def is_known_class(name: str) -> bool:
    """Return whether `name` is one of the classes that have synonyms."""
    return get_class_key(name) in _SYNONYMS


def find_positive_class(column_name: str) -> str | None:
    """Return the class that a lone binary column marks, such as "gluon" for "label_gluon", or None if it names none."""
    if match := _CLASS_COLUMN.fullmatch(column_name):
        return None if match[1].lower() in _GENERIC_WORDS or are_label_values([match[1]]) else match[1]
    words = [word.lower().removeprefix("is") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column_name)]
    classes = [word for word in words if is_known_class(word) and (len(word) > 1 or word in "qg")]
    if len(classes) != 1:
        return None
    return column_name if {"not", "non", "no"} & set(words) else classes[0]


def name_complement(name: str) -> str:
    """Return the name of everything but the class `name`."""
    return "background" if get_class_key(name) == "signal" else COMPLEMENT_PREFIX + name


def sort_class_names(names: Iterable[str]) -> list[str]:
    """Sort label values numerically, and names alphabetically with backgrounds first."""
    names = list(names)
    if are_label_values(names):
        return sorted(names, key=lambda name: parse_label_value(name) or 0)
    return sorted(names, key=lambda name: (get_class_key(name) not in _BACKGROUND_KEYS, name.casefold()))


def find_conventional_order(names: Sequence[str]) -> list[str] | None:
    """Return two classes as (background, signal), such as (gluon, quark), or None if no convention orders them."""
    if len(names) != 2:
        return None
    keys = _get_binary_keys(names)
    is_background = [
        key.removeprefix(COMPLEMENT_PREFIX) not in _BACKGROUND_KEYS
        if key.startswith(COMPLEMENT_PREFIX)
        else key in _BACKGROUND_KEYS
        for key in keys
    ]
    if is_background[0] == is_background[1]:
        return None
    return list(names if is_background[0] else reversed(names))


def rename_class(name: str, mapping: Mapping[str, str]) -> str | None:
    """Return the name that the user's `mapping` gives to the class `name` or to a synonym, or None."""
    if name in mapping:
        return mapping[name]
    return next((target for source, target in mapping.items() if get_class_key(source) == get_class_key(name)), None)


def match_class_names(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Find the index in `classes` of each of `names`.

    Args:
        names: The classes of some data, in label order.
        classes: The classes of a model or of other data, in label order.

    Returns:
        The index of each name whose meaning is unambiguous. The other names are omitted.
    """
    matches = _match_synonyms(names, classes)
    if len(matches) == len(names):
        return matches
    if are_label_values(names):
        if are_label_values(classes):
            return matches
        return match_parton_ids(names, classes) or _match_signal(names, classes) or _match_indices(names, classes)
    if are_label_values(classes):
        return _match_unnamed_classes(names, classes) or _match_signal(names, classes)
    return match_equivalent_classes(names, classes) or _match_signal(names, classes) or matches


def match_equivalent_classes(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match all `names` to `classes` that mean the same, without relying on their order, or return {}."""
    if are_label_values(names):
        matches = match_parton_ids(names, classes)
    else:
        matches = _match_binary(names, classes) or _match_initials(names, classes) or _match_synonyms(names, classes)
    return matches if len(matches) == len(names) else {}


def match_parton_ids(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match label values that are the PDG ids of partons, which a gluon's 21 shows, to named `classes`."""
    keys = _get_parton_keys(names)
    matches = _match_synonyms(keys, classes) | _match_binary(list(dict.fromkeys(keys)), classes)
    return {name: matches[key] for name, key in zip(names, keys, strict=False) if key in matches}


def _get_parton_keys(names: Sequence[str]) -> list[str]:
    values = [abs(parse_label_value(name) or 0) for name in names]
    return [_PARTON_KEYS[value] for value in values] if 21 in values and set(values) <= set(_PARTON_KEYS) else []


def _get_binary_keys(names: Sequence[str]) -> list[str]:
    """Return the keys of two classes, between which "not gluon" is "quark"."""
    opposites = {COMPLEMENT_PREFIX + key: opposite for key, opposite in _OPPOSITES.items()}
    return [opposites.get(key, key) for key in map(get_class_key, names)]


def _match_synonyms(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match equal names, and synonyms unless one side uses two of them for different classes."""
    name_keys = {name: get_class_key(name) for name in names}
    class_keys = [get_class_key(name) for name in classes]
    matches = {}
    for name, key in name_keys.items():
        if name in classes:
            matches[name] = classes.index(name)
        elif class_keys.count(key) == 1 and list(name_keys.values()).count(key) == 1:
            matches[name] = class_keys.index(key)
    return matches


def _match_binary(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match two pairs that share one class, if the other is a complement or a set of quark flavours."""
    if len(names) != 2 or len(classes) != 2:
        return {}
    name_keys = _get_binary_keys(names)
    class_keys = _get_binary_keys(classes)
    for index, key in enumerate(name_keys):
        if key in class_keys:
            others = {name_keys[1 - index], class_keys[1 - class_keys.index(key)]}
            are_quarks = "quark" in others and all(re.fullmatch("quark|[udscb]{2,}", other) for other in others)
            has_complement = any(name.startswith(COMPLEMENT_PREFIX) for name in (*names, *classes))
            if len(others) == 1 or are_quarks or (has_complement and _has_class(key, names, classes)):
                return {names[index]: class_keys.index(key), names[1 - index]: 1 - class_keys.index(key)}
    return {}


def _has_class(key: str, *class_lists: Sequence[str]) -> bool:
    return all(key in map(get_class_key, classes) for classes in class_lists)


def _match_initials(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    initials = [name[:1].lower() for name in classes]
    if len(names) < 2 or any(initials.count(name.lower()) != 1 for name in names):
        return {}
    return {name: initials.index(name.lower()) for name in names}


def _match_signal(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match "background" and "signal", on either side, as the label values 0 and 1."""
    if len(classes) != 2:
        return {}
    name_values = _get_signal_values(names)
    class_values = _get_signal_values(classes)
    if not name_values and not class_values:
        return {}
    matches = match_class_names(name_values or names, class_values or classes)
    return {name: matches[value] for name, value in zip(names, name_values or names, strict=True) if value in matches}


def _get_signal_values(names: Sequence[str]) -> list[str]:
    keys = _get_binary_keys(names)
    return [_SIGNAL_VALUES[key] for key in keys] if sorted(keys) == sorted(_SIGNAL_VALUES) else []


def _match_indices(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Take label values as indices into named `classes`, unless their order contradicts the convention."""
    if find_conventional_order(classes) not in (None, list(classes)):
        return {}
    values = {name: parse_label_value(name) or 0 for name in names}
    return values if all(0 <= value < len(classes) for value in values.values()) else {}


def _match_unnamed_classes(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Match names to parton ids, or to 0 and 1 if the names are in the conventional order."""
    if parton_keys := _get_parton_keys(classes):
        return _match_binary(names, parton_keys) if len(classes) == 2 else {}
    if find_conventional_order(names) == list(names) and sorted(classes) == ["0", "1"]:
        return {name: classes.index(str(value)) for value, name in enumerate(names)}
    return {}
