"""The options that say how data is read and weighted."""

from collections.abc import Collection
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from abcnet_tf.core.commands.options import Decorator, combine_options

if TYPE_CHECKING:
    from abcnet_tf.data.weights import Weighting


def _parse_weighting(_context: click.Context, _option: click.Parameter, text: str | None) -> Weighting | None:
    if text is None:
        return None
    from abcnet_tf.data.weights import Weighting

    words = [word.strip() for word in text.split(",")]
    factors = [word for word in words if word != "spectra"]
    try:
        classes: Any = "balanced" if factors == ["balanced"] else tuple(map(float, factors)) or None
    except ValueError:
        raise click.BadParameter(f"'{text}' is not 'spectra', 'balanced' or a factor for each class") from None
    return Weighting(classes=classes, match_spectra="spectra" in words)


_weighting_option = click.option(
    "--weighting",
    metavar="HOW",
    callback=_parse_weighting,
    help="Reweight the jets: 'spectra' (the same pT and η spectra in every class), 'balanced' (the same total), "
    "a factor for each class such as '1,2.5', or both kinds, such as 'spectra,balanced'.",
)


def _parse_columns(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if invalid := [pair for pair in pairs if not pair.partition("=")[2].strip()]:
        raise click.BadParameter(f"'{invalid[0]}' is not ROLE=NAME")
    columns = {role.strip(): name.strip() for role, _, name in (pair.partition("=") for pair in pairs)}
    if len(columns) < len(pairs):
        raise click.BadParameter("a role is given twice; to name several columns for it, write ROLE=A,B")
    return columns


def _make_names_option(flag: str, help: str) -> Decorator:
    return click.option(
        flag, metavar="A,B", multiple=True, callback=lambda _context, _option, values: ",".join(values), help=help
    )


#: By the field of `Reading` that each sets.
_READING_OPTIONS = {
    "tree": click.option("--tree", metavar="NAME", help="The tree of a ROOT file. Default: the only one with jets."),
    "collection": click.option("--collection", metavar="NAME", help="The jets of PFNano or Delphes. Default: Jet."),
    "columns": click.option(
        "--column",
        "columns",
        metavar="ROLE=NAME",
        multiple=True,
        callback=_parse_columns,
        help="The file's column for px, py, pz, energy, pt, eta, phi, mass, pdg_id, mask, label, flavour or weight.",
    ),
    "particle_features": _make_names_option("--particle-features", "Additional per-particle columns for the model."),
    "jet_features": _make_names_option("--jet-features", "Additional per-jet columns for the model."),
    "flavours": _make_names_option("--flavours", "The partons of each class, for labels from flavour. Default: g,uds."),
    "classes": _make_names_option(
        "--classes", "The class of each label value or name, as in '1=quark,2=gluon', or the classes of 0, 1, ..."
    ),
    "ignore": _make_names_option("--ignore", "Stored columns to leave out: pdg_id, features, globals or weight."),
    "npu": click.option(
        "--npu", metavar="N|name", help="The pileup of a PUMML file: N in every event, or each dataset's name."
    ),
    "carry": _make_names_option("--carry", "Per-jet or per-event columns to copy into the output."),
    "unit": click.option("--unit", type=click.Choice(["GeV", "MeV"]), help="The unit of the momenta. Default: GeV."),
}


def make_reading_options(*, exclude: Collection[str]) -> Decorator:
    """Return all reading options but `exclude`. They reach the command as the one keyword argument `reading`."""
    fields = [name for name in _READING_OPTIONS if name not in exclude]

    def group_into_reading(function: Any) -> Any:
        @wraps(function)
        def run_with_reading(**options: Any) -> Any:
            from abcnet_tf.readers.reading import Reading

            values = {name: value for name in fields if (value := options.pop(name))}
            return function(**options, reading=Reading(**values) if values else None)

        return run_with_reading

    return combine_options(*(_READING_OPTIONS[name] for name in fields), group_into_reading)


labelled_data_options = combine_options(_weighting_option, make_reading_options(exclude=["carry"]))
