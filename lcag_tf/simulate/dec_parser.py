"""A parser of EvtGen's `.dec` files.

As in EvtGen, a file is a stream of tokens in which line breaks have no meaning. Statements take effect in order, and
every definition stays in effect for the later files.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from decaylanguage.dec.enums import known_decay_models
from particle import PDGID

from abcnet_tf.core.errors import InputError, add_error_context, format_names, format_suggestion
from abcnet_tf.core.io.file_checks import require_path
from abcnet_tf.core.system.output_files import PathArg
from lcag_tf.simulate.dec_definitions import DecayDefinitions, Mode, get_conjugate_name
from lcag_tf.species import PHOTON

log = logging.getLogger(__name__)

_TOKEN = re.compile(r"[^\s;]+|;")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CONVENTIONAL_MODEL_NAME = re.compile(r"[A-Z][A-Z0-9_]{2,}")
#: The maximum mass, width, branching fraction or Pythia code.
_MAX_NUMBER = 1e6
_KNOWN_MODELS = frozenset(known_decay_models)
#: Keywords between a mode's children and its model.
_MODE_FLAGS = frozenset({"PHOTOS", "FSR", "VERBOSE", "SUMMARY"})
#: Statements about dynamics, which phase space ignores: their numbers of particle names and of further tokens.
_IGNORED_STATEMENTS = {
    **dict.fromkeys([";", "yesPhotos", "noPhotos", "normalPhotos", "yesFSR", "noFSR", "normalFSR"], (0, 0)),
    **dict.fromkeys(["IncludeBirthFactor", "IncludeDecayFactor", "BlattWeisskopf", "BlattWeisskopfBirth"], (1, 1)),
    "SetLineshapePW": (3, 1),
}
#: Settings of external generators. They are ignored to the end of their line.
_GENERATOR_SETTINGS = ("JetSetPar", "PythiaGenericParam", "PythiaAliasParam", "PythiaBothParam")


class _Token(NamedTuple):
    text: str
    line: int


class _Model(NamedTuple):
    name: str
    arguments: list[_Token]


def parse_dec_files(paths: Sequence[PathArg]) -> DecayDefinitions:
    """Parse a master table and the files that modify it.

    Args:
        paths: The files, in the order in which they take effect.

    Returns:
        The definitions after the last file.

    Raises:
        InputError: With the file and the line of the first invalid statement.
    """
    parser = _Parser()
    for path in map(Path, paths):
        with add_error_context(path):
            if not require_path(path).is_file():
                raise InputError("is a directory, not a .dec file")
            parser.parse_file(path.read_text("utf-8-sig", errors="replace"))
    if parser.unknown_models:
        log.warning("Unknown decay models, simulated as phase space: %s", format_names(sorted(parser.unknown_models)))
    return parser.definitions


def _tokenize_text(text: str) -> Iterator[_Token]:
    for line_number, line in enumerate(text.split("\n"), start=1):
        for token in _TOKEN.findall(line.partition("#")[0]):
            yield _Token(token, line_number)


def _make_error(token: _Token, cause: str) -> InputError:
    return InputError(f"line {token.line}: {cause}")


class _Parser:
    """Applies the statements of successive files to `definitions`."""

    def __init__(self) -> None:
        self.definitions = DecayDefinitions()
        self.unknown_models: set[str] = set()
        self._symbols: dict[str, str] = {}
        self._model_aliases: dict[str, _Model] = {}
        self._statement_parsers: dict[str, Callable[[], None]] = {
            "Alias": self._parse_alias,
            "ChargeConj": self._parse_charge_conj,
            "Define": self._parse_define,
            "ModelAlias": self._parse_model_alias,
            "Particle": self._parse_particle,
            "ChangeMassMin": self._parse_mass_limit,
            "ChangeMassMax": self._parse_mass_limit,
            **dict.fromkeys(["LSFLAT", "LSNONRELBW", "LSMANYDELTAFUNC"], self._parse_lineshape),
            "Decay": self._parse_decay,
            "CDecay": self._parse_conjugate_decay,
            "CopyDecay": self._parse_copy_decay,
            "RemoveDecay": self._parse_remove_decay,
            **dict.fromkeys(_IGNORED_STATEMENTS, self._skip_statement),
            **dict.fromkeys(_GENERATOR_SETTINGS, self._skip_line),
        }

    def parse_file(self, text: str) -> None:
        """Apply the statements up to `End`, or to the end of `text`."""
        self._tokens = list(_tokenize_text(text))[::-1]  # A stack, with the next token on top.
        self._decays: dict[str, list[Mode]] = {}
        self._conjugated_names: set[str] = set()
        self.definitions.decays_by_file.append(self._decays)
        while self._tokens and self._peek_text() != "End":
            self._statement = self._tokens.pop()
            if (keyword := self._statement.text) not in self._statement_parsers:
                suggestion = format_suggestion(keyword, [*self._statement_parsers, "End"])
                raise _make_error(self._statement, f"unknown statement '{keyword[:40]}'{suggestion}")
            self._statement_parsers[keyword]()
        # Hadronization draws from one random stream in this order, so the events of a seed depend on it.
        for name in sorted(self._conjugated_names):
            self._decays[name] = self._decays.pop(name)

    def _peek_text(self) -> str:
        return self._tokens[-1].text if self._tokens else ""

    def _read_token(self) -> _Token:
        if self._peek_text() in ("", "End"):
            cause = f"the {self._statement.text} statement is incomplete"
            raise _make_error(self._statement, f"{cause}: it lacks an argument, a semicolon or its Enddecay")
        return self._tokens.pop()

    def _read_particle(self) -> str:
        token = self._read_token()
        self._require_particle(token)
        return token.text

    def _read_number(self, description: str) -> float:
        return self._parse_number(self._read_token(), description)

    def _read_until_semicolon(self) -> list[_Token]:
        tokens: list[_Token] = []
        while (token := self._read_token()).text != ";":
            if token.text == "Enddecay":
                raise _make_error(tokens[-1] if tokens else token, "the mode lacks its closing semicolon")
            tokens.append(token)
        return tokens

    def _iterate_block(self) -> Iterator[list[_Token]]:
        """Yield the tokens of each entry up to `Enddecay`, without its semicolon."""
        while self._peek_text() != "Enddecay":
            if self._peek_text() in self._statement_parsers and self._peek_text() != ";":
                raise _make_error(self._statement, f"the {self._statement.text} block lacks its Enddecay")
            if tokens := self._read_until_semicolon():
                yield tokens
        self._tokens.pop()

    def _parse_number(self, token: _Token, description: str) -> float:
        text = self._symbols.get(token.text, token.text)
        if not _NUMBER.fullmatch(text) or not 0 <= float(text) <= _MAX_NUMBER:
            raise _make_error(token, f"{description} must be a number from 0 to {_MAX_NUMBER:,.0f}, not '{text[:40]}'")
        return float(text)

    def _is_number(self, text: str) -> bool:
        return text in self._symbols or bool(_NUMBER.fullmatch(text))

    def _is_particle(self, text: str) -> bool:
        return bool(self.definitions.get_pdg_id(text))

    def _is_model(self, text: str) -> bool:
        return text in _KNOWN_MODELS or text in self._model_aliases

    def _require_particle(self, token: _Token) -> None:
        if not self._is_particle(token.text):
            raise _make_error(
                token,
                f"'{token.text[:40]}' is neither a particle nor a defined alias. Add an Alias statement above this "
                "line, or give the master table that defines it as an earlier file",
            )

    def _get_conjugate(self, name: str) -> str:
        if (conjugate := self.definitions.find_conjugate(name)) is None:
            raise _make_error(self._statement, f"cannot conjugate the alias '{name}'; add a ChargeConj statement above")
        return conjugate

    def _get_source_modes(self, name: str) -> list[Mode]:
        modes = self.definitions.get_modes(name)
        if not modes and self.definitions.get_file_index(name) < 0 and not self.definitions.is_final_state(name):
            cause = f"{self._statement.text} needs the decays of '{name}', but no earlier statement defines them"
            raise _make_error(self._statement, cause)
        return modes

    def _skip_statement(self) -> None:
        particle_count, argument_count = _IGNORED_STATEMENTS[self._statement.text]
        for _ in range(particle_count):
            self._read_particle()
        for _ in range(argument_count):
            self._read_token()

    def _skip_line(self) -> None:
        line = self._read_token().line
        while self._tokens and self._tokens[-1].line == line:
            self._tokens.pop()

    def _parse_alias(self) -> None:
        alias = self._read_token()
        base_name = self.definitions.get_base_name(self._read_particle())
        if not self._is_particle(alias.text):
            self.definitions.aliases[alias.text] = base_name
        elif (existing := self.definitions.get_base_name(alias.text)) != base_name:
            raise _make_error(alias, f"'{alias.text}' already stands for {existing}, so it cannot alias {base_name}")

    def _parse_charge_conj(self) -> None:
        first = self._read_particle()
        second = self._read_particle()
        if get_conjugate_name(self.definitions.get_base_name(first)) != self.definitions.get_base_name(second):
            raise _make_error(self._statement, f"'{first}' and '{second}' are not antiparticles of each other")
        self.definitions.conjugates |= {first: second, second: first}

    def _parse_define(self) -> None:
        name = self._read_token().text
        self._symbols[name] = self._read_token().text

    def _parse_model_alias(self) -> None:
        alias = self._read_token().text
        self._model_aliases[alias] = _Model(self._read_token().text, self._read_until_semicolon())

    def _parse_particle(self) -> None:
        name = self._read_particle()
        lineshape = self.definitions.get_lineshape(name)
        lineshape.mass = self._read_number(f"the mass of {name}")
        if self._is_number(self._peek_text()):
            lineshape.width = self._read_number(f"the width of {name}")

    def _parse_mass_limit(self) -> None:
        name = self._read_particle()
        limit = self._read_number(f"the mass limit of {name}")
        lineshape = self.definitions.get_lineshape(name)
        if self._statement.text == "ChangeMassMin":
            lineshape.min_mass = limit
        else:
            lineshape.max_mass = limit

    def _parse_lineshape(self) -> None:
        self.definitions.get_lineshape(self._read_particle()).is_flat = self._statement.text == "LSFLAT"

    def _parse_decay(self) -> None:
        name = self._read_particle()
        self._decays[name] = [self._parse_mode(name, tokens) for tokens in self._iterate_block()]

    def _parse_conjugate_decay(self) -> None:
        name = self._read_particle()
        modes = self._get_source_modes(self._get_conjugate(name))
        self._decays[name] = [mode._replace(children=tuple(map(self._get_conjugate, mode.children))) for mode in modes]
        self._conjugated_names.add(name)

    def _parse_copy_decay(self) -> None:
        name = self._read_particle()
        self._decays[name] = self._get_source_modes(self._read_particle())

    def _parse_remove_decay(self) -> None:
        name = self._read_particle()
        modes = list(self.definitions.get_modes(name))
        for tokens in self._iterate_block():
            for token in tokens:
                self._require_particle(token)
            children = [token.text for token in tokens]
            indices = [index for index, mode in enumerate(modes) if Counter(mode.children) == Counter(children)]
            if not indices:
                raise _make_error(tokens[0], f"cannot remove {name} -> {' '.join(children)}, as there is no such mode")
            del modes[indices[-1]]
        self._decays[name] = modes

    def _parse_mode(self, parent: str, tokens: list[_Token]) -> Mode:
        """Parse `fraction child... flag... model argument...`."""
        fraction_token, *rest = tokens
        fraction = self._parse_number(fraction_token, "a branching fraction")
        child_count = next((index for index, token in enumerate(rest) if not self._is_particle(token.text)), len(rest))
        children = tuple(token.text for token in rest[:child_count])
        if child_count == len(rest):
            raise _make_error(fraction_token, "the mode lacks a decay model, such as PHSP")
        model = self._parse_model(rest[child_count:])
        if model.name == "VSS_BMIX":  # Its optional third and fourth children only name the mixed states.
            children = children[:2]
        if model.name != "PYTHIA":
            self._check_charge(fraction_token, parent, children)
            return Mode(fraction, children)
        code = self._parse_number(model.arguments[0], "the PYTHIA code") if model.arguments else 0
        return Mode(fraction, children, int(code))

    def _check_charge(self, token: _Token, parent: str, children: Sequence[str]) -> None:
        """The ids of EvtGen's inclusive systems, such as Xu+ and Xsu, do not encode a charge, so they are skipped."""
        pdg_ids = [PDGID(self.definitions.get_pdg_id(name)) for name in (parent, *children)]
        has_charges = all(pdg_id.is_hadron or pdg_id.is_lepton or pdg_id == PHOTON for pdg_id in pdg_ids)
        if children and has_charges and pdg_ids[0].three_charge != sum(child.three_charge for child in pdg_ids[1:]):
            raise _make_error(token, f"{parent} -> {' '.join(children)} does not conserve charge")

    def _parse_model(self, tokens: list[_Token]) -> _Model:
        """Parse the tokens from the first that is not a particle: a flag, a model, or an undefined child."""
        if tokens[0].text not in _MODE_FLAGS and self._is_undefined_child(tokens):
            self._require_particle(tokens[0])
        if not (unflagged := [token for token in tokens if token.text not in _MODE_FLAGS]):
            raise _make_error(tokens[0], "the mode lacks a decay model, such as PHSP")
        name, *arguments = unflagged
        if self._is_number(name.text) or self._contains_next_mode(name, arguments):
            raise _make_error(name, "the mode lacks its closing semicolon")
        model = self._model_aliases.get(name.text, _Model(name.text, arguments))
        if model.name not in _KNOWN_MODELS:
            self.unknown_models.add(model.name)
        return model

    def _is_undefined_child(self, tokens: list[_Token]) -> bool:
        """Distinguish an undefined child from a model that is unknown here, by what follows it."""
        first, *rest = (token.text for token in tokens)
        if self._is_model(first) or all(map(self._is_number, rest)):
            return False
        if self._is_number(first) or self._is_number(rest[0]):
            return False
        has_later_model = any(self._is_model(text) or text in _MODE_FLAGS for text in rest)
        return has_later_model or not _CONVENTIONAL_MODEL_NAME.fullmatch(first)

    def _contains_next_mode(self, name: _Token, arguments: list[_Token]) -> bool:
        """Return whether the arguments hold a model, or a new line that starts with a fraction and a particle."""
        return any(self._is_model(token.text) for token in arguments) or any(
            token.line > previous.line and self._is_number(token.text) and self._is_particle(following.text)
            for previous, token, following in zip([name, *arguments], arguments, arguments[1:], strict=False)
        )
