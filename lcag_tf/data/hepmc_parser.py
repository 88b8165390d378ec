"""Events from the text formats of HepMC 2 and 3, plain or compressed.

pyhepmc treats an empty or damaged event as the end of the file, and ignores references to missing particles and
vertices. This module therefore splits the file into events, and validates each before pyhepmc parses it.
"""

import bz2
import gzip
import io
import logging
import lzma
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyhepmc

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.system.output_streams import STDERR, STDOUT, suppress_output
from abcnet_tf.core.types import Array
from lcag_tf.data.records import Record

log = logging.getLogger(__name__)

_OPENERS_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_FORMATS_BY_MARKER = {b"HepMC::Asciiv3-START": "hepmc3", b"HepMC::IO_GenEvent-START": "hepmc2"}
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
#: The index of the field of an E line that counts the particles (HepMC 3) or the vertices (HepMC 2).
_SIZE_FIELD_INDEX = {"hepmc3": 3, "hepmc2": 8}
#: Limits on the decompressed text, whose size the file's size does not bound.
_MAX_LINE_BYTES = 2**24
_MAX_EVENT_BYTES = 2**28
_MAX_EVENT_LINES = 2_000_000
#: The square of a much larger momentum overflows float32.
_MAX_MOMENTUM = 1e15
#: The status of a documentation entry, such as PHOTOS's copy of a particle before it radiated.
_DOCUMENTATION_STATUS = 3
#: The fields that refer to other lines. Each pattern starts with the newline before its line.
_HEPMC2_END_VERTEX = re.compile(rb"\nP" + rb" ++[^ ]++" * 10 + rb" ++(-?\d+)")
_HEPMC3_PARENT = re.compile(rb"\nP +[^ \n]+ +(-?\d+)")
_HEPMC3_OWN_PARENT = re.compile(rb"\nP +([1-9]\d*) +\1 ")
_HEPMC3_INCOMING = re.compile(rb"\nV [^[\n]*\[([^]\n]*)")
_VERTEX_ID = re.compile(rb"\nV +(-?\d+)")
_VERTEX_LINE = re.compile(rb"\n(V .*)")
_WEIGHT_NAMES_LINE = re.compile(rb"\n(N.*)")
_MALFORMED_LINE = re.compile(rb"\n(?:E|[VP][^ ])")


class HepMCEvent(NamedTuple):
    """One event of a file.

    Attributes:
        record: Its particles, with momenta converted to GeV from `unit`.
        generated_mass: [particles], the file's mass column, converted likewise.
        weight: Its first weight, or 1 if it has none.
        unit: The momentum unit that it declares: "GeV" or "MeV".
        line_number: The number of its E line, from 1.
    """

    record: Record
    generated_mass: Array
    weight: float
    unit: str
    line_number: int


def is_hepmc(path: Path) -> bool:
    """Return whether the file starts as HepMC's text formats do."""
    try:
        with _open_file(path) as stream:
            return b"HepMC::" in stream.read(1024)
    except _DECOMPRESSION_ERRORS:
        return False


def parse_hepmc_file(path: Path) -> Iterator[HepMCEvent]:
    """Parse a file one event at a time.

    Args:
        path: The file.

    Yields:
        Its events, in order.

    Raises:
        InputError: With the line of the first invalid event.
    """
    header: list[bytes] = []
    lines: list[bytes] = []
    first_line_number = 0
    line_number = 0
    byte_count = 0
    line = b""
    try:
        with _open_file(path) as stream:
            for line_number, line in enumerate(iter(partial(stream.readline, _MAX_LINE_BYTES), b""), start=1):
                byte_count += len(line)
                if (
                    len(line) == _MAX_LINE_BYTES
                    or byte_count > _MAX_EVENT_BYTES
                    or len(lines or header) > _MAX_EVENT_LINES
                ):
                    raise InputError(
                        f"line {line_number}: exceeds the limits of {_MAX_LINE_BYTES >> 20} MB a line, and "
                        f"{_MAX_EVENT_BYTES >> 20} MB or {_MAX_EVENT_LINES:,} lines an event"
                    )
                if lines:
                    if not line.startswith((b"E ", b"HepMC::")):
                        lines.append(line)
                        continue
                    yield _parse_event(header, lines, first_line_number)
                    lines = []
                if line.startswith(b"E "):
                    first_line_number = line_number
                    lines = [line]
                    byte_count = 0
                elif line.startswith(tuple(_FORMATS_BY_MARKER)):
                    header = [line]
                elif re.match(rb"[EVP](\s+-?\d|\s*$)", line):
                    raise InputError(f"line {line_number}: is outside any event")
                elif line.strip() and not line.startswith(b"HepMC::"):
                    header.append(line)
    except _DECOMPRESSION_ERRORS as error:
        raise InputError(f"cannot be read beyond line {line_number}: {error}") from error
    if lines:
        if not line.endswith(b"\n"):
            raise InputError(f"is truncated in line {line_number}")
        yield _parse_event(header, lines, first_line_number)
        log.warning("%s: has no END_EVENT_LISTING line, so it may be truncated", path)


def _open_file(path: Path) -> Any:
    with path.open("rb") as stream:
        return _OPENERS_BY_MAGIC.get(stream.read(2), open)(path, "rb")


def _parse_event(header: list[bytes], lines: list[bytes], line_number: int) -> HepMCEvent:
    formats = (name for line in header for marker, name in _FORMATS_BY_MARKER.items() if line.startswith(marker))
    if (file_format := next(formats, None)) is None:
        raise InputError(f"line {line_number}: the event is outside any IO_GenEvent or Asciiv3 listing")
    text = b"".join(lines)
    particle_count = text.count(b"\nP ")
    if not particle_count and lines[0].split()[_SIZE_FIELD_INDEX[file_format] :][:1] == [b"0"]:
        record = Record(np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros((0, 4)))
        return HepMCEvent(record, np.zeros(0), 1.0, "GeV", line_number)
    event = None
    try:
        if _has_consistent_counts(file_format, lines, text):
            _check_references(file_format, text, particle_count, line_number)
            stream = io.BytesIO(b"".join([*header, *filter(bytes.strip, lines)]))
            with suppress_output(STDOUT), suppress_output(STDERR), pyhepmc.open(stream, format=file_format) as reader:
                event = reader.read()
    except InputError:
        raise
    except RuntimeError, ValueError, IndexError:
        pass
    if event is None or len(event.particles) != particle_count:
        raise InputError(f"line {line_number}: the event that starts here is damaged or incomplete")
    particles = event.numpy.particles
    p4 = np.column_stack([particles.px, particles.py, particles.pz, particles.e])
    if not (abs(p4) < _MAX_MOMENTUM).all():
        cause = f"has a momentum that is NaN or exceeds {_MAX_MOMENTUM:g}"
        raise InputError(f"line {line_number}: the event that starts here {cause}")
    weight = next(iter(event.weights), 1.0)
    if not np.isfinite(weight):
        raise InputError(f"line {line_number}: the event that starts here has the weight {weight}")
    is_mev = event.momentum_unit == pyhepmc.Units.MEV
    units_per_gev = 1000 if is_mev else 1
    record = Record(np.array(particles.pid), _find_parents(event, particles.status), p4 / units_per_gev)
    return HepMCEvent(record, particles.generated_mass / units_per_gev, weight, "MeV" if is_mev else "GeV", line_number)


def _find_parents(event: Any, status: Array) -> Array:
    """Return the index of the first incoming particle of each particle's production vertex, or -1."""
    data = pyhepmc.GenEventData()
    event.write_data(data)
    # A link leads from a particle (numbered from 1) into a vertex (numbered from -1), or from a vertex to a particle.
    source = np.asarray(data.links1)
    target = np.asarray(data.links2)
    is_incoming = source > 0
    incoming_particle = np.full(len(event.vertices) + 1, -1)
    incoming_particle[-target[is_incoming][::-1]] = source[is_incoming][::-1] - 1
    parent = np.full(len(status), -1)
    parent[target[source < 0] - 1] = incoming_particle[-source[source < 0]]
    has_children = np.zeros(len(status), dtype=bool)
    has_children[source[is_incoming] - 1] = True
    parent[(status == _DOCUMENTATION_STATUS) & ~has_children] = -1
    return parent


def _has_consistent_counts(file_format: str, lines: list[bytes], text: bytes) -> bool:
    """Detect counts that would crash pyhepmc, or make it allocate gigabytes. May raise `ValueError` or `IndexError`."""
    if _MALFORMED_LINE.search(text):
        return False
    event_fields = lines[0].split(b" ")
    if file_format == "hepmc3":
        return all(0 <= int(count) <= len(lines) for count in event_fields[2:4])
    vertices = [line.split(b" ") for line in _VERTEX_LINE.findall(text)]
    barcodes = set(map(int, _VERTEX_ID.findall(text)))
    # The field at each of these indices is the length of a list that follows in its line.
    length_fields = [(event_fields, 11), (event_fields, 12 + int(event_fields[11]))]
    length_fields += [(fields, 9) for fields in vertices]
    length_fields += [(line.split(b" "), 1) for line in _WEIGHT_NAMES_LINE.findall(text)]
    return (
        int(event_fields[_SIZE_FIELD_INDEX[file_format]]) == len(vertices) == len(barcodes)
        and max(barcodes) < 0
        and b"\nP " not in text[: text.index(b"\nV ")]
        and all(0 <= int(fields[index]) < len(fields) - index for fields, index in length_fields)
    )


def _check_references(file_format: str, text: bytes, particle_count: int, first_line_number: int) -> None:
    """Raise an `InputError` for the first line that refers to a particle or a vertex that the event lacks."""
    vertex_ids = {0, *map(int, _VERTEX_ID.findall(text))}

    def make_error(match: re.Match[bytes], cause: str) -> InputError:
        return InputError(f"line {first_line_number + text.count(b'\n', 0, match.end())}: {cause}")

    def check_field(pattern: re.Pattern[bytes], valid_ids: set[int], description: str) -> None:
        fields = pattern.findall(text)
        if valid_ids.issuperset(map(int, b",".join(filter(None, fields)).split(b",") if any(fields) else ())):
            return
        for match in pattern.finditer(text):
            for reference in map(int, filter(None, match[1].split(b","))):
                if reference not in valid_ids:
                    kind = "vertex" if reference < 0 or file_format == "hepmc2" else "particle"
                    raise make_error(match, f"{description} {kind} {reference} does not exist")

    if file_format == "hepmc2":
        check_field(_HEPMC2_END_VERTEX, vertex_ids, "the end")
    else:
        particle_ids = set(range(1, particle_count + 1))
        check_field(_HEPMC3_PARENT, particle_ids | vertex_ids, "the parent")
        check_field(_HEPMC3_INCOMING, particle_ids, "the incoming")
        if match := _HEPMC3_OWN_PARENT.search(text):
            raise make_error(match, f"particle {int(match[1])} is its own parent")
