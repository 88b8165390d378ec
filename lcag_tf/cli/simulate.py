"""`lcag simulate`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import lcag_tf
from abcnet_tf.core.commands.options import (
    COUNT,
    INDEX,
    PATH,
    combine_options,
    seed_option,
    simulation_argument,
    workers_option,
)
from abcnet_tf.core.commands.program import suppress_stderr
from abcnet_tf.core.io.file_checks import require_path


@click.group("simulate")
def simulate_group() -> None:
    """Simulate labelled decay trees."""


def _parse_count_or_file(context: click.Context, option: click.Parameter, text: str) -> int | Path:
    return COUNT.convert(int(text), option, context) if text.removeprefix("-").isdecimal() else Path(text)


@simulate_group.command("phasespace")
@simulation_argument
@click.option("--events", type=COUNT, metavar="N", required=True, help="The number of decays of each topology.")
@seed_option
@click.option(
    "--topologies",
    default="200",
    show_default=True,
    metavar="N|FILE",
    callback=_parse_count_or_file,
    help="How many topologies to draw at random, or a JSON or simulated file to take them from.",
)
@click.option(
    "--topology-seed",
    type=INDEX,
    metavar="N",
    default=0,
    show_default=True,
    help="Seed of the random topologies, which --seed does not change.",
)
@click.option("--max-leaves", type=click.IntRange(min=2), metavar="N", help="Leave out topologies with more leaves.")
@click.option("--exclude", type=PATH, multiple=True, help="Leave out the topologies of this JSON or simulated file.")
@click.option("--smear", default=0.0, help="Momentum resolution, as a fraction of |p|: 0.01 is 1%.")
@click.option("--width", default=0.0, help="Breit-Wigner width of the resonances, as a fraction of their mass.")
@click.option("--loss", default=0.0, help="Probability of losing each leaf.")
def run_phasespace(out: Path, topologies: int | Path, **options: Any) -> None:
    """Decays that are uniform in phase space, as in the LCAG paper.

    OUT is the HDF5 file to write.
    """
    if isinstance(topologies, Path):
        require_path(topologies)
    with suppress_stderr():
        from lcag_tf.simulate.phasespace import simulate_phasespace

    given = {name: value for name, value in options.items() if value is not None}
    sample = simulate_phasespace(out, topologies=topologies, **given)
    click.echo(
        f"Wrote {len(sample):,} decays (topologies: {len(sample.settings['topologies']):,}; "
        f"mean leaves: {sample.counts.mean():.1f}): {out}"
    )


def _add_detector_options(command: Any) -> Any:
    """The arguments and options that the simulators of real particles share."""
    option = partial(click.option, show_default=True)
    parameters = [
        simulation_argument,
        option("--events", type=COUNT, metavar="N", required=True, help="The number of trees."),
        seed_option,
        option("--min-leaves", type=COUNT, metavar="N", default=3, help="Leave out trees with fewer leaves."),
        option(
            "--max-leaves",
            type=COUNT,
            metavar="N",
            help="Leave out trees with more. Default: 16, or 40 for whole events.",
        ),
        option("--strays", default=0.0, help="The number of particles in each event that belong to no tree."),
        option("--poisson", is_flag=True, help="Draw the number of strays from a Poisson distribution of that mean."),
        option(
            "--fake-share", default=0.5, help="The fraction of strays that are fake photons, not the other B's tracks."
        ),
        option("--loss", default=0.0, help="Probability of losing each leaf."),
        option("--misid", default=0.0, help="Probability that a track gets another particle's id and mass."),
        workers_option,
    ]
    return combine_options(*parameters)(command)


def _run_simulator(function: str, out: Path, options: dict[str, Any]) -> None:
    with suppress_stderr():
        simulate = getattr(lcag_tf, function)
    sample = simulate(out, **{name: value for name, value in options.items() if value is not None})
    click.echo(f"Wrote {len(sample):,} decays (mean leaves: {sample.counts.mean():.1f}): {out}")


@simulate_group.command("b-decays")
@_add_detector_options
@click.option("--whole-event", is_flag=True, help="Make each Υ(4S) one tree, in place of one for each B.")
def run_b_decays(out: Path, **options: Any) -> None:
    """B mesons from Pythia's Υ(4S) at rest, in a toy detector.

    OUT is the HDF5 file to write. After an interruption, the same command resumes.
    """
    _run_simulator("simulate_b_decays", out, options)


@simulate_group.command("dec")
@_add_detector_options
@click.option("--table", "tables", type=PATH, multiple=True, required=True, help="A .dec file; later ones override.")
@click.option(
    "--root",
    "roots",
    multiple=True,
    metavar="PARTICLE",
    help="A particle to decay, as the files name it. Default: their B's.",
)
@click.option("--momentum", type=float, help="The root's, in GeV. Default: a B's from an Υ(4S) at rest; else 0.")
def run_dec(out: Path, **options: Any) -> None:
    """The decays of EvtGen .dec files, in the same toy detector.

    OUT is the HDF5 file to write. The dynamics are pure phase space: the files' decay models are not used.
    """
    for table in options["tables"]:
        require_path(table)
    _run_simulator("simulate_dec", out, options)
