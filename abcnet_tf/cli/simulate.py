"""`abcnet simulate`."""

from pathlib import Path

import click

from abcnet_tf.core.commands.options import COUNT, seed_option, simulation_argument, workers_option


@click.group("simulate")
def simulate_group() -> None:
    """Simulate labelled jets or pileup events with Pythia."""


@simulate_group.command("quark-gluon")
@simulation_argument
@click.option("--events", type=COUNT, metavar="N", required=True, help="The number of jets.")
@seed_option
@click.option(
    "--pt-range", type=(float, float), default=(500, 550), show_default=True, metavar="MIN MAX", help="Jet pT in GeV."
)
@workers_option
def run_quark_gluon(out: Path, events: int, seed: int, pt_range: tuple[float, float], workers: int | None) -> None:
    """Quark and gluon jets from Pythia 8, like EnergyFlow's.

    OUT is the HDF5 file to write. After an interruption, the same command resumes.
    """
    from abcnet_tf.simulate.quark_gluon import simulate_quark_gluon

    simulate_quark_gluon(out, events=events, seed=seed, pt_range=pt_range, workers=workers)
    click.echo(f"Wrote {events:,} jets: {out}")


def _parse_npu(_context: click.Context, _option: click.Parameter, text: str) -> float | tuple[int, int]:
    low, dash, high = text.partition("-")
    try:
        return (int(low), int(high)) if dash else float(text)
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a number such as 140, or a range such as 0-180") from None


@simulate_group.command("pileup")
@simulation_argument
@click.option("--events", type=COUNT, metavar="N", required=True, help="The number of events.")
@seed_option
@click.option(
    "--npu",
    default="140",
    show_default=True,
    metavar="MEAN|MIN-MAX",
    callback=_parse_npu,
    help="Pileup collisions per event, from 0 to 200: a Poisson mean, or an even spread such as 0-180.",
)
@click.option("--fixed", is_flag=True, help="Give every event exactly --npu pileup collisions.")
@workers_option
def run_pileup(
    out: Path, events: int, seed: int, npu: float | tuple[int, int], fixed: bool, workers: int | None
) -> None:
    """Dijet events under pileup from Pythia 8, like PUMML's.

    OUT is the HDF5 file to write. After an interruption, the same command resumes.
    """
    from abcnet_tf.simulate.pileup import simulate_pileup

    simulate_pileup(out, events=events, seed=seed, npu=npu, fixed=fixed, workers=workers)
    click.echo(f"Wrote {events:,} events: {out}")
