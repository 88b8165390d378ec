"""The models that are timed, and the form of a result."""

import resource
import time
from collections.abc import Callable
from typing import Any, NamedTuple

Row = dict[str, Any]


class Case(NamedTuple):
    """A model, and the numbers of events that take it a few seconds on a CPU."""

    task: str
    model: str
    preset: str
    shipped: str | None
    training_count: int
    prediction_count: int
    #: Whether its commands and exports are timed too.
    has_commands: bool = True
    #: Overrides the preset's width.
    width: int | None = None

    @property
    def package(self) -> str:
        return "abcnet_tf" if self.task in ("jets", "pileup") else "lcag_tf"


CASES = [
    Case("jets", "default", "residual", "quark-gluon", 4000, 30_000),
    Case("jets", "paper", "paper", None, 3000, 30_000),
    Case("pileup", "default", "residual", "pileup", 400, 1000),
    Case("pileup", "paper", "paper", None, 64, 200, has_commands=False),
    Case("trees", "default", "subset", "phasespace", 1500, 2000),
    Case("trees", "NRI 512", "paper", None, 512, 1000, has_commands=False, width=512),
    Case("b-decays", "default", "subset-ids", "b-decays", 1500, 1000),
]


def measure_seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def get_peak_memory() -> float:
    """Return the peak resident memory of this process, in MB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def make_row(
    case: Case, job: str, interface: str, events: int | None, seconds: float, memory: float | None = None
) -> Row:
    """Return one line of the table. The memory is by default this process's."""
    return {
        "task": case.task,
        "model": case.model,
        "job": f"{job} one" if events == 1 else job,
        "interface": interface,
        "events": events,
        "seconds": seconds,
        "rate": events and events / seconds,
        "memory": memory or get_peak_memory(),
    }
