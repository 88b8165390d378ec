"""The summary of a data file that `inspect` prints."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from abcnet_tf.core.types import Array

#: The maximum number of values that are printed for one heading.
_MAX_PRINTED_VALUES = 14


@dataclass
class Summary:
    """The contents of a file. `str` returns the text that `inspect` prints.

    Attributes:
        file: The file's name.
        format: The file's format, in one line.
        row: The name of one row, such as "event".
        events: The number of events that could be read.
        is_complete: False if an error stopped the reading.
        particles: The number of particles in those events.
        ranges: The minimum and maximum finite value of each quantity.
        value_counts: For each heading, such as "Classes", how often each value occurs.
        warnings: For each suspect property, the number of events that have it.
        errors: The messages with which other commands would reject the file: the first of each kind.
    """

    file: str
    format: str
    row: str = "event"
    events: int = 0
    is_complete: bool = True
    particles: int = 0
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    value_counts: dict[str, Counter[str]] = field(default_factory=dict)
    warnings: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)

    def update_ranges(self, quantities: Mapping[str, Array]) -> None:
        """Extend `ranges` to include these values."""
        for name, values in quantities.items():
            if len(finite := values[np.isfinite(values)]):
                low, high = self.ranges.get(name, (np.inf, -np.inf))
                self.ranges[name] = min(low, float(finite.min())), max(high, float(finite.max()))

    def count_values(self, heading: str, values: Array, get_name: Callable[[int], str] = str) -> None:
        """Count the integers in `values` under `heading`."""
        counts = self.value_counts.setdefault(heading, Counter())
        for value, count in zip(*np.unique(values, return_counts=True), strict=True):
            counts[get_name(int(value))] += int(count)

    def add_warning(self, description: str, applies: Array) -> None:
        """Count the events for which `applies` is true under `description`."""
        self.warnings += Counter({description: int(np.count_nonzero(applies))})

    def __str__(self) -> str:
        rows = [
            ("Format", self.format),
            (f"{self.row.title()}s", f"{self.events:,}" + ("" if self.is_complete else " read before an error")),
        ]
        if self.events:
            rows.append(("Particles", f"{self.particles:,}, or {self.particles / self.events:.1f} per {self.row}"))
        for heading, counts in self.value_counts.items():
            printed = [f"{name}: {count:,}" for name, count in counts.most_common(_MAX_PRINTED_VALUES)]
            suffix = f", … ({len(counts)} in all)" if len(counts) > len(printed) else ""
            rows.append((heading, ", ".join(printed) + suffix))
        rows += [(name, f"{low:.5g} to {high:.5g}") for name, (low, high) in self.ranges.items()]
        warnings = [f"{count:,} of {self.events:,} {self.row}s: {text}" for text, count in self.warnings.items()]
        rows += [("Suspect", text) for text in [*self.errors, *warnings] or ["nothing"]]
        width = max(len(label) for label, _ in rows)
        return "\n".join([self.file, *(f"  {label:<{width}}  {text}" for label, text in rows)])
