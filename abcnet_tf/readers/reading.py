"""The options that say how to read a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from abcnet_tf.core.errors import InputError, format_suggestion

MOMENTUM_ROLES = ("px", "py", "pz", "energy", "pt", "eta", "phi", "mass")
PARTICLE_ROLES = (*MOMENTUM_ROLES, "pdg_id", "mask")
ROLES = (*PARTICLE_ROLES, "label", "flavour", "weight")
IGNORABLE_COLUMNS = ("pdg_id", "features", "globals", "weight")
#: The PDG id of each letter in `Reading.flavours`.
PARTON_IDS = {"d": 1, "u": 2, "s": 3, "c": 4, "b": 5, "t": 6, "g": 21}
GEV_PER_UNIT = {"GeV": 1.0, "MeV": 1e-3}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file's contents leave open. Pass it as `reading` to `load`, `train`, `evaluate` or `predict`.

    A list of names may also be one string with commas.

    Attributes:
        tree: The tree of a ROOT file. Default: the only one with jets.
        collection: The jets of a PFNano or Delphes file. Default: `Jet`, or the only collection.
        columns: The file's column for each of `ROLES` that has no standard name. Several for `label` are one-hot.
        particle_features: Per-particle columns that the model takes in addition to the momenta.
        jet_features: The same per jet.
        carry: Per-jet or per-event columns to copy into the predictions.
        flavours: The partons of each class, in label order, where labels come from parton flavour.
        classes: The class of each label value or class name in the files, as `{1: "quark", 2: "gluon"}` or
            `"1=quark,2=gluon"`. A list of names gives the classes of the values 0, 1, and so on.
        ignore: The stored columns to leave out, among `pdg_id`, `features`, `globals` and `weight`.
        npu: The number of pileup collisions in every event of a PUMML file, or "name" if each dataset's name is its
            number. Default: derived from the names, where they are unambiguous.
        unit: The unit of the momenta. Default: GeV, and values that look like MeV are rejected.
        truth: Whether to read labels and weights. A tagger's `predict` never does.

    Example:
        >>> Reading(columns={"pt": "cand_pt", "eta": "cand_eta", "phi": "cand_phi"}, carry="run,event").carry
        ('run', 'event')
    """

    tree: str | None = None
    collection: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    particle_features: Sequence[str] = ()
    jet_features: Sequence[str] = ()
    carry: Sequence[str] = ()
    flavours: Sequence[str] = ("g", "uds")
    classes: Mapping[Any, Any] | Sequence[str] = ()
    ignore: Sequence[str] = ()
    npu: int | str | None = None
    unit: Literal["GeV", "MeV"] | None = None
    truth: bool = True

    def __post_init__(self) -> None:
        for name in ("particle_features", "jet_features", "carry", "flavours", "ignore"):
            object.__setattr__(self, name, split_names(getattr(self, name)))
        object.__setattr__(self, "classes", _parse_class_mapping(self.classes))
        self._check_columns()
        letters = "".join(self.flavours)
        if len(self.flavours) < 2 or len(set(letters)) < len(letters) or not set(letters) <= set(PARTON_IDS):
            raise InputError(
                f"`flavours` must be two or more classes, such as g,uds,c,b, that use each of the letters "
                f"{''.join(PARTON_IDS)} at most once, not {','.join(self.flavours)}"
            )
        if unknown := [name for name in self.ignore if name not in IGNORABLE_COLUMNS]:
            raise InputError(f"`ignore` must be among {', '.join(IGNORABLE_COLUMNS)}, not '{unknown[0]}'")
        if self.npu not in (None, "name") and not str(self.npu).isdecimal():
            raise InputError(f"`npu` must be an integer of 0 or more, or 'name', not {self.npu!r}")
        if self.unit is not None and self.unit not in GEV_PER_UNIT:
            raise InputError(f"`unit` must be {' or '.join(GEV_PER_UNIT)}, not '{self.unit}'")

    @property
    def has_particle_roles(self) -> bool:
        """Whether `columns` names any per-particle column."""
        return any(role in self.columns for role in PARTICLE_ROLES)

    def select_collection(self, available: Collection[str]) -> str:
        """Choose the jet collection to read.

        Args:
            available: The collections of a file.

        Returns:
            `collection`, or by default the only one, or else `Jet`.
        """
        name = self.collection or (next(iter(available)) if len(available) == 1 else "Jet")
        if name not in available:
            raise InputError(
                f"has no jet collection '{name}' with constituents, only {', '.join(available)}; "
                "pick one with --collection"
            )
        return name

    def _check_columns(self) -> None:
        if unknown := [role for role in self.columns if role not in ROLES]:
            hint = f"the roles are {', '.join(ROLES)}{format_suggestion(unknown[0], ROLES)}"
            raise InputError(f"`columns` has the unknown role '{unknown[0]}'; {hint}")
        if blank := [role for role, names in self.columns.items() if not split_names(names)]:
            raise InputError(f"no column is named for the {blank[0]}")
        for first, second in ((("px", "py", "pz"), ("pt", "eta", "phi")), (("label",), ("flavour",))):
            if any(role in self.columns for role in first) and any(role in self.columns for role in second):
                raise InputError(f"name columns for {', '.join(first)} or for {', '.join(second)}, not both")


def split_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return the distinct names of a list, or of a string with commas."""
    items = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for name in items if name.strip()))


def _parse_class_mapping(classes: Mapping[Any, Any] | Sequence[str]) -> dict[str, str]:
    if isinstance(classes, Mapping):
        pairs = [[source, target] for source, target in classes.items()]
    else:
        items = list(filter(None, classes.split(","))) if isinstance(classes, str) else list(map(str, classes))
        has_sources = any("=" in item for item in items)
        pairs = [item.split("=") if has_sources else [index, item] for index, item in enumerate(items)]
    mapping = {}
    for pair in pairs:
        source, *targets = (str(part).strip() for part in pair)
        if len(targets) != 1 or not source or not targets[0] or source in mapping:
            raise InputError(f"`classes` must give each label once, as in 1=quark,2=gluon, not {classes!r}")
        mapping[source] = targets[0]
    return mapping
