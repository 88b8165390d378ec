"""Time each feature through each interface, beside the peers. Prints a table, and then its rows as a line of JSON.

    python scripts/benchmark.py [--only REGEX] [--rounds N] [--peer COMMAND]...

Every case runs in a process of its own, on all the cores that this one may use, so leave the machine idle. The events
are the shipped samples, repeated. ParT and ParticleNet are timed too if weaver-core is installed. With
KERAS_BACKEND=jax, what needs TensorFlow is left out.
"""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.cases import CASES, Case, Row, make_row
from benchmarks.processes import run_command, run_module, run_process

TENSORFLOW = os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow"
#: The minimum duration of a peer's job.
PEER_SECONDS = 6
#: For each task, what is simulated, `--events`, and how many events that makes.
SIMULATIONS = {
    "jets": ("quark-gluon", 1000, 1000),
    "pileup": ("pileup", 400, 400),
    "trees": ("phasespace", 6000, 1_200_000),
    "b-decays": ("b-decays", 200_000, 200_000),
}
Step = tuple[str, Callable[[], list[Row]]]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--only", default="", help="run the steps that match, such as 'jets (default|paper) train'")
parser.add_argument("--rounds", type=int, default=1, help="go through the steps this often, and give the medians")
parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of events; 10 suits a GPU")
parser.add_argument("--events", type=Path, help="a directory with other jets.h5, pileup.h5, trees.h5 or b-decays.h5")
parser.add_argument(
    "--peer",
    action="append",
    default=[],
    help="a command that is given a directory with one of those four files, and the seconds to time each job for.\n"
    'Its last line is a JSON list, perhaps empty, of {"task", "model", "job", "rate", "memory"} as in our rows',
)
args = parser.parse_args()


def run_job(name: str, case: Case, *arguments: Any) -> list[Row]:
    """Run a function of `benchmarks.jobs`."""
    return run_module("jobs", name, CASES.index(case), *arguments).parse_rows()


def time_command(case: Case, name: str, events: int | None, *arguments: Any) -> list[Row]:
    """Time `abcnet` or `lcag`, from its start to its end."""
    _, seconds, memory = run_command(case.package, *name.split(), *arguments)
    return [make_row(case, name, "command", events, seconds, memory)]


def scale_count(events: int) -> int:
    return max(round(events * args.scale), 20)


@cache
def get_data_file(task: str, events: int) -> Path:
    """Return a file of this many events."""
    path = directory / f"{task}-{events}.h5"
    run_module("events", task, events, path, *[args.events] if args.events else [])
    return path


@cache
def get_model(case: Case) -> str:
    """Return the shipped model, or else a new one of the preset."""
    if case.shipped:
        return case.shipped
    run_job(
        "save_model",
        case,
        get_data_file(case.task, scale_count(case.training_count)),
        path := make_output_path(".keras"),
    )
    return str(path)


def make_output_path(suffix: str = "") -> Path:
    return Path(tempfile.mkdtemp(dir=directory), f"out{suffix}")


def time_export(case: Case, format: str) -> list[Row]:
    rows = time_command(case, f"export --format {format}", None, get_model(case), "--out", out := make_output_path())
    return rows + run_job(
        "time_exported_model", case, get_data_file(case.task, scale_count(case.prediction_count)), out
    )


def time_on_files(case: Case, name: str, sizes: list[int], *options: Any, suffix: str = "") -> list[Row]:
    first = [] if name == "train" else [get_model(case)]
    return [
        result
        for size in sizes
        for result in time_command(
            case, name, size, *first, get_data_file(case.task, size), "--out", make_output_path(suffix), *options
        )
    ]


def generate_compared_steps(case: Case) -> Iterator[Step]:
    """Yield the steps that are compared with the peers."""
    training_count = scale_count(case.training_count)
    prediction_count = scale_count(case.prediction_count)
    yield "train Python", lambda: run_job("time_training", case, get_data_file(case.task, training_count))
    yield (
        "predict Python",
        lambda: run_job("time_prediction", case, get_data_file(case.task, prediction_count), get_model(case)),
    )
    if case.has_commands:
        sizes = [1, prediction_count, 10 * prediction_count] if case.shipped else [10 * prediction_count]
        yield "predict command", partial(time_on_files, case, "predict", sizes, suffix=".h5")


def generate_peer_steps(case: Case) -> Iterator[Step]:
    def time_peer(peer: list[str]) -> list[Row]:
        files = make_output_path().parent
        (files / f"{case.task}.h5").symlink_to(get_data_file(case.task, scale_count(case.prediction_count)))
        return [
            {**result, "interface": "peer"}
            for result in run_process(*peer, files, PEER_SECONDS * min(args.scale, 1)).parse_rows()
        ]

    yield from ((f"peer {peer}", partial(time_peer, shlex.split(peer))) for peer in args.peer)
    for name in ("ParT", "ParticleNet") if case.task == "jets" and find_spec("weaver") else ():
        yield f"weaver {name}", partial(time_peer, [sys.executable, "-m", "benchmarks.weaver_peer", name])


def generate_other_steps(case: Case) -> Iterator[Step]:
    training_count = scale_count(case.training_count)
    prediction_count = scale_count(case.prediction_count)
    if case.has_commands and case.shipped:
        yield (
            "train command",
            partial(time_on_files, case, "train", [training_count, 10 * training_count], "--epochs", 1),
        )
        yield "evaluate command", partial(time_on_files, case, "evaluate", [prediction_count])
        yield (
            "particles Python",
            lambda: run_job("time_large_events", case, get_data_file(case.task, prediction_count), get_model(case)),
        )
    if case.has_commands and TENSORFLOW:
        yield "export SavedModel", partial(time_export, case, "savedmodel")
        if find_spec("tf2onnx"):
            yield "export ONNX", partial(time_export, case, "onnx")


def generate_task_steps(case: Case) -> Iterator[Step]:
    """Yield the steps that do not depend on the model."""
    without_model = case._replace(model="")
    prediction_count = scale_count(case.prediction_count)
    if case.task in ("jets", "trees"):
        tune_options = ("--trials", 1, "--epochs", 1)
        get_file = partial(get_data_file, case.task)
        yield (
            "tune command",
            lambda: time_command(
                case,
                "tune",
                None,
                get_file(scale_count(case.training_count)),
                *tune_options,
                "--out",
                make_output_path(),
            ),
        )
        yield (
            "inspect command",
            lambda: time_command(without_model, "inspect", 10 * prediction_count, get_file(10 * prediction_count)),
        )
        yield "help command", partial(time_command, without_model, "--help", None)
    if case.task == "jets":
        both = (case.shipped, f"{case.shipped}-kinematic", "--data")
        yield (
            "compare command",
            lambda: time_command(
                case,
                "compare",
                prediction_count,
                *both,
                get_data_file("jets", prediction_count),
                "--out",
                make_output_path(),
            ),
        )
    if case.task == "trees":
        yield (
            "draw command",
            lambda: time_command(
                case,
                "draw",
                None,
                get_model(case),
                get_data_file("trees", 1),
                "--event",
                0,
                "--out",
                make_output_path(".svg"),
            ),
        )
    if case.task in ("jets", "b-decays"):
        yield (
            "read Python",
            lambda: run_job(
                "time_readers", case, get_data_file(case.task, 5 * prediction_count), make_output_path().parent
            ),
        )
    if TENSORFLOW if case.task == "trees" else find_spec("pythia8mc"):
        name, events, event_count = SIMULATIONS[case.task]
        event_count = event_count * scale_count(events) // events
        options = (make_output_path(".h5"), "--events", scale_count(events))
        yield "simulate command", partial(time_command, without_model, f"simulate {name}", event_count, *options)


def generate_steps() -> Iterator[Step]:
    """A machine's speed drifts, so each task's peers come right after the rows that they are compared with."""
    for shipped in filter(lambda case: case.shipped, CASES):
        cases = {f"{case.task} {case.model}": case for case in CASES if case.task == shipped.task}
        task_case = {shipped.task: shipped}
        for kind, named in (
            (generate_compared_steps, cases),
            (generate_peer_steps, task_case),
            (generate_other_steps, cases),
            (generate_task_steps, task_case),
        ):
            yield from ((f"{label} {name}", step) for label, case in named.items() for name, step in kind(case))


def compute_medians(rows: list[Row]) -> list[Row]:
    """Merge the rows that the rounds repeat."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for result in rows:
        groups.setdefault(tuple(map(result.get, ("task", "model", "job", "interface", "events"))), []).append(result)
    return [
        matching[0]
        | {key: median(one[key] for one in matching) for key in ("seconds", "rate", "memory") if matching[0].get(key)}
        for matching in groups.values()
    ]


def format_table(rows: list[Row]) -> str:
    def format_figure(value: float | None) -> str:
        return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    header = ["Task", "Model", "Job", "Interface", "Events", "Seconds", "Events/s", "Peak MB", "Times the peers' rate"]
    lines = [header]
    for result in rows:
        words = [result[key] for key in ("task", "model", "job", "interface")]
        figures = [format_figure(result.get(key)) for key in ("events", "seconds", "rate", "memory")]
        lines.append(
            [*words, *figures, ", ".join(f"{format_figure(x)} {name}" for name, x in result["ratios"].items())]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=False))} |" for line in lines)


with tempfile.TemporaryDirectory() as temporary_directory:
    directory = Path(temporary_directory)
    rows = []
    failed = []
    for label, step in (step for _ in range(args.rounds) for step in generate_steps()):
        if re.search(args.only, label):
            print(label, file=sys.stderr, flush=True)
            try:
                rows += step()
            except ChildProcessError as error:
                print(error, file=sys.stderr)
                failed.append(label)
rows = compute_medians(rows)
for result in rows:
    matching = [peer for peer in rows if (peer["task"], peer["job"]) == (result["task"], result["job"])]
    peers = [peer for peer in matching if peer["interface"] == "peer" != result["interface"]]
    result["ratios"] = {peer["model"]: result["rate"] / peer["rate"] for peer in peers}
print(format_table(rows), json.dumps(rows), sep="\n\n")
sys.exit(f"These steps failed: {', '.join(failed)}" if failed else 0)
