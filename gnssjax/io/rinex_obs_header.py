"""The header of a RINEX observation file, and the signals that its observation types stand for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gnssjax.exceptions import InputError
from gnssjax.gnss.signals import GLONASS_CHANNELS, SYSTEM_NAMES
from gnssjax.io.rinex_obs_text import Text

TIME_SYSTEMS = ("GPS", "GAL", "QZS", "IRN", "BDT", "BDS", "GLO", "UTC")

# RINEX 2 names a band, not a signal. These are the usual signals, by constellation and pseudorange type.
_OLD_SIGNALS = {
    "G": {"C1": "1C", "P1": "1W", "P2": "2W", "C2": "2X", "C5": "5X", "CA": "1C", "CB": "1X", "CC": "2X"},
    "R": {"C1": "1C", "P1": "1P", "P2": "2P", "C2": "2C", "C3": "3X", "CA": "1C", "CD": "2C"},
    "E": {"C1": "1X", "C5": "5X", "C6": "6X", "C7": "7X", "C8": "8X"},
    "C": {"C1": "2I", "C2": "2I", "C5": "5X", "C6": "6I", "C7": "7I"},
    "J": {"C1": "1C", "C2": "2X", "C5": "5X", "C6": "6X", "CA": "1C", "CB": "1X", "CC": "2X"},
    "I": {"C5": "5A", "C9": "9A"},
    "S": {"C1": "1C", "C5": "5X", "CA": "1C"},
}


@dataclass(frozen=True)
class Header:
    """What the reader needs of a header. In RINEX 2, every constellation has the same types."""

    version: float = 0.0
    marker: str = ""
    receiver: str = ""
    position_m: tuple[float, ...] | None = None
    time_system: str = "GPS"
    strength_unit: str = ""
    types: dict[str, tuple[str, ...]] = field(default_factory=dict)
    scales: dict[tuple[str, str], float] = field(default_factory=dict)  # by constellation and type; "" is every type
    channels: dict[int, int] = field(default_factory=dict)


def read_header(text: Text) -> tuple[Header, int]:
    """The header, and the index of the first line after it."""
    end = re.search(rb"^.{60}END OF HEADER|^ *END OF HEADER", text.content, re.MULTILINE | re.IGNORECASE)
    if not end:
        raise InputError(f"{text.path}: has no END OF HEADER line. Download or export it again.")
    body = text.content.count(b"\n", 0, end.end()) + 1
    header = amend(Header(), text, range(body))
    if not 2 <= header.version < 5:
        raise InputError(f"{text.path}: is not RINEX 2, 3 or 4. Convert it to one of those.")
    if not header.types:
        raise InputError(f"{text.path}: lists no observation types. Give a RINEX observation file.")
    return header, body


def amend(header: Header, text: Text, lines: Iterable[int]) -> Header:
    """A header changed by some header lines, which may also come from an event in the file's body."""
    records: list[tuple[int, str, str]] = []
    for index in lines:
        line = text.line(index)
        body, label = line[:60], line[60:].strip().upper()
        continues = ("TYPES" in label or "SCALE" in label) and not body[:6].strip()
        if continues and records and records[-1][1] == label:
            records[-1] = (records[-1][0], label, f"{records[-1][2]} {body}")
        else:
            records.append((index, label, body))
    for index, label, body in records:
        try:
            header = _apply(header, label, body)
        except (ValueError, IndexError) as error:
            text.refuse(index, f"{label} cannot be used ({error})")
    return header


def _listed_types(words: list[str]) -> tuple[str, ...]:
    if int(words[0]) != len(words) - 1:
        raise ValueError(f"it announces {words[0]} types and lists {len(words) - 1}")
    return tuple(words[1:])


def _apply(header: Header, label: str, body: str) -> Header:
    match label:
        case "RINEX VERSION / TYPE":
            own_time = {"R": "GLO", "C": "BDT"}.get(body[40], "GPS")
            return replace(header, version=float(body[:9]), time_system=own_time)
        case "MARKER NAME":
            return replace(header, marker=body.strip())
        case "REC # / TYPE / VERS":
            return replace(header, receiver=" ".join(f"{body[20:40]} {body[:20]}".split()))
        case "APPROX POSITION XYZ":
            position = tuple(map(float, re.findall(r"-?\d+\.\d*", body)))
            return replace(header, position_m=position if len(position) == 3 and any(position) else None)
        case "TIME OF FIRST OBS" if name := re.sub("[^A-Z]", "", body.upper()):
            if name not in TIME_SYSTEMS:
                raise ValueError(f"the time system {name!r} is none of {', '.join(TIME_SYSTEMS)}")
            return replace(header, time_system=name)
        case "SIGNAL STRENGTH UNIT":
            return replace(header, strength_unit=re.sub(r"[\W_]", "", body.upper()))
        case "# / TYPES OF OBSERV":
            return replace(header, types=dict.fromkeys(SYSTEM_NAMES, _listed_types(body.upper().split())))
        case "SYS / # / OBS TYPES":
            return replace(header, types=header.types | {body[0].upper(): _listed_types(body[1:].upper().split())})
        case "SYS / SCALE FACTOR" | "OBS SCALE FACTOR":
            systems = body[0].strip() or SYSTEM_NAMES
            factor, _, *names = [*body[1:].split(), "0"] if len(body[1:].split()) == 1 else body[1:].split()
            scales = {(system, name): float(int(factor) or 1) for system in systems for name in names or [""]}
            return replace(header, scales=header.scales | scales)
        case "GLONASS SLOT / FRQ #":
            pairs = [(int(slot), int(channel)) for slot, channel in re.findall(r"R([ \d]\d) *([-+]?\d+)", body)]
            return replace(header, channels=header.channels | {s: c for s, c in pairs if c in GLONASS_CHANNELS})
    return header


def signal_fields(header: Header, system: str) -> dict[str, list[int | None]]:
    """For each signal, the places of its pseudorange, carrier, Doppler and strength among a satellite's fields.

    In RINEX 2 the signals of one band share the last three, and the band's main signal comes first.
    """
    place = {name: index for index, name in enumerate(header.types[system])}
    fields: dict[str, list[int | None]] = {}
    if header.version < 3:
        for code, signal in _OLD_SIGNALS[system].items():
            other_code = {"C": "P", "P": "C"}[code[0]] + code[1]
            places = [place.get(code), *(place.get(kind + code[1]) for kind in "LDS")]
            if code in place or (other_code not in place and places != [None] * 4 and signal not in fields):
                fields[signal] = places
        return fields
    for name, index in place.items():
        if name[0] in "CLDS" and name[1:2].isdigit():
            signal = name[1:3].ljust(2, "X")
            if system == "C" and signal[0] == "1" and (signal[1] in "IQ" or header.version < 3.03):
                signal = "2" + signal[1]
            fields.setdefault(signal, [None] * 4)["CLDS".index(name[0])] = index
    return fields
