"""The options for reading files of decays."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options for reading files.

    Attributes:
        roots: The particles whose trees are read from HepMC files, by EvtGen's name or PDG id. Antiparticles are
            included.
    """

    roots: tuple[str | int, ...] = ("B0", "B+")
