"""Overrides of a preset's settings, as JSON values: {"k": 16, "schedule.learning_rate": 0.002, "heads.0": 2}."""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from abcnet_tf.core.errors import InputError, add_error_context, format_suggestion
from abcnet_tf.core.system.output_files import PathArg, read_json, write_json

#: The maximum of a setting that counts events or particles, or that belongs to the schedule.
_MAX_COUNT = 10**12
#: The maximum of any other numeric setting, and the maximum length of a list.
_MAX_SIZE = 10_000


class PresetChoice(NamedTuple):
    """The name of a preset, and the overrides of its settings."""

    name: str
    overrides: dict[str, Any]


class ResolvedPreset[Preset](NamedTuple):
    """A `PresetChoice`, and the preset with its overrides applied."""

    name: str
    overrides: dict[str, Any]
    preset: Preset


def apply_overrides[Settings](settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Return a copy of a preset with `overrides`. A dot in a name selects an item of a nested dataclass or tuple."""
    for name, value in overrides.items():
        settings = _apply_override(settings, type(settings), name.split("."), value, name)
    return settings


def get_setting(settings: Any, name: str) -> Any:
    """Return the value of the setting that has this name in `apply_overrides`."""
    for key in name.split("."):
        settings = settings[int(key)] if isinstance(settings, tuple) else getattr(settings, key)
    return settings


def write_settings(file: PathArg, preset_name: str, overrides: Mapping[str, Any]) -> None:
    """Write a JSON file for `read_settings`."""
    write_json(file, {"preset": preset_name, "changes": overrides})


def read_settings(file: Path) -> PresetChoice:
    """Read a JSON file of settings."""
    content = read_json(file)
    name = content.pop("preset", None)
    overrides = content.pop("changes", {})
    if content or not isinstance(name, str) or not isinstance(overrides, dict):
        raise InputError('must look like {"preset": NAME, "changes": {SETTING: VALUE, ...}}', file=file)
    return PresetChoice(name, overrides)


def read_choice(source: PathArg, preset_names: Collection[str], task_name: str = "") -> PresetChoice:
    """Parse a preset's name or a JSON file of settings, and check that the preset is one of `preset_names`."""
    is_file = str(source).lower().endswith(".json")
    choice = read_settings(Path(source)) if is_file else PresetChoice(str(source), {})
    if choice.name not in preset_names:
        scope = f" for {task_name}" if task_name else ""
        alternatives = ", ".join(preset_names) + ("" if is_file else ", or a .json file")
        suggestion = format_suggestion(choice.name, preset_names)
        cause = f"there is no preset '{choice.name}'{scope}; choose from {alternatives}{suggestion}"
        raise InputError(cause, file=source if is_file else None)
    return choice


def resolve_preset[Preset](source: PathArg, presets: Mapping[str, Preset], task_name: str) -> ResolvedPreset[Preset]:
    """Parse `source` with `read_choice`, and apply its overrides to its preset."""
    name, overrides = read_choice(source, presets, task_name)
    with add_error_context(source):
        return ResolvedPreset(name, overrides, apply_overrides(presets[name], overrides))


def _apply_override(current: Any, annotation: Any, keys: list[str], value: Any, name: str) -> Any:
    """Return `current`, whose type is `annotation`, with `value` at the path `keys`. `name` is for messages."""
    if not keys:
        if not _matches_type(value, annotation):
            raise InputError(f"the setting '{name}' cannot be {value!r}; it is {current!r} in the preset")
        _check_range(name, value)
        return tuple(value) if isinstance(value, list) else value
    key, *remaining_keys = keys
    if isinstance(current, tuple) and key in map(str, range(len(current))):
        index = int(key)
        item = _apply_override(current[index], get_args(annotation)[0], remaining_keys, value, name)
        return (*current[:index], item, *current[index + 1 :])
    if not is_dataclass(current) or isinstance(current, type):
        raise InputError(f"there is no setting '{name}'")
    if key not in (field_names := [field.name for field in fields(current)]):
        suggestion = _suggest_setting(current, key)
        raise InputError(f"there is no setting '{name}'; choose from {', '.join(field_names)}{suggestion}")
    item = _apply_override(getattr(current, key), get_type_hints(type(current))[key], remaining_keys, value, name)
    try:
        return replace(current, **{key: item})
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the setting '{name}' cannot be {value!r}: {error}") from error


def _check_range(name: str, value: Any) -> None:
    """Check the range that applies to a setting of this name in any preset. Layers make narrower checks."""
    is_count = name.endswith(("_events", "_particles"))
    minimum = int(is_count)
    maximum = (
        0.99 if name.startswith("dropout") else _MAX_COUNT if is_count or name.startswith("schedule.") else _MAX_SIZE
    )
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > _MAX_SIZE or any(
        isinstance(item, int | float) and not minimum <= item <= maximum for item in items
    ):
        raise InputError(f"the setting '{name}' must be from {minimum} to {maximum:,}, not {value!r}")


def _suggest_setting(settings: Any, key: str) -> str:
    """Return a message suffix with the closest setting, which may belong to a nested dataclass."""
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    nested = [
        f"{name}.{field.name}" for name, value in values.items() if is_dataclass(value) for field in fields(value)
    ]
    return format_suggestion(next((name for name in nested if name.endswith(f".{key}")), key), [*values, *nested])


def _matches_type(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (UnionType, Union):
        return any(_matches_type(value, argument) for argument in arguments)
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        if not isinstance(value, list | tuple) or (... not in arguments and len(value) != len(arguments)):
            return False
        return all(_matches_type(item, arguments[0]) for item in value)
    return type(value) is annotation or (annotation is float and type(value) is int)
