"""Where the epochs and satellites are in the body of a RINEX observation file."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnssjax.gnss.rows import Indices
from gnssjax.gnss.signals import SYSTEM_NAMES
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, calendar_to_seconds, utc_to_gps
from gnssjax.io.rinex_obs_header import Header, amend
from gnssjax.io.rinex_obs_text import BLANK, FIELD_WIDTH, NUMBER_WIDTH, Text

log = logging.getLogger(__name__)

OLD_FIELDS_A_LINE = 5
_OLD_SATELLITES_A_LINE = 12
SYSTEMS = "".join(sorted(SYSTEM_NAMES))
_SYSTEM_INDEX = np.full(256, -1)
_SYSTEM_INDEX[list(SYSTEMS.encode())] = _SYSTEM_INDEX[list(SYSTEMS.lower().encode())] = range(len(SYSTEMS))


class Records(NamedTuple):
    """One entry for each satellite at each epoch."""

    line: Indices
    satellite: Indices  # 100 × the place in SYSTEMS + the satellite's number
    gps_time_s: NDArray[np.float64]
    power_failed: NDArray[np.bool_]


def find_records(text: Text, header: Header, body: int) -> list[tuple[Header, Records]]:
    """The records, in stretches: an event that changes the observation types or their scale starts another."""
    old = header.version < 3
    starts = _epoch_lines(text, np.arange(body, len(text)), old)
    _require_blank(text, np.arange(body, starts[0] if len(starts) else len(text) - (not text.terminated)))
    ends = np.append(starts[1:], len(text))[: len(starts)]
    # An epoch line with nothing after it may itself be cut short.
    if len(starts) and starts[-1] == len(text) - 1 and not text.terminated:
        _say_cut(text, starts[-1])
        starts, ends = starts[:-1], ends[:-1]
    flag = text.numbers(starts, 28 if old else 31, 1, "the epoch flag")
    if len(bad := starts[flag > 6]):
        text.refuse(bad[0], "the epoch flag is not between 0 and 6")

    stretches = [(header, 0)]
    for event in np.flatnonzero((flag >= 2) & (flag <= 5)):
        before = stretches[-1][0]
        after = amend(before, text, range(starts[event] + 1, ends[event]))
        if (after.types, after.scales, after.channels) != (before.types, before.scales, before.channels):
            stretches.append((after, int(event)))
    found = []
    for (current, first), (_, last) in zip(stretches, [*stretches[1:], (header, len(starts))], strict=True):
        epochs = first + np.flatnonzero(flag[first:last] <= 1)
        if len(epochs):
            found.append((current, _records(text, current, starts[epochs], ends[epochs], flag[epochs] == 1)))
    return found


def _epoch_lines(text: Text, lines: Indices, old: bool) -> Indices:
    if old:  # An observation with a digit in column 29 has its point in column 27.
        lines = lines[text.column(lines, 26) == BLANK]
        lines = lines[(text.column(lines, 27) == BLANK) & (text.column(lines, 28) - np.uint8(ord("0")) < 10)]
    else:
        lines = lines[text.column(lines, 0) == ord(">")]
    label = text.column(lines, 60)
    return lines[(label < ord("A")) & (label != ord("#"))]


def _require_blank(text: Text, lines: Indices, cause: str = "belongs to no epoch") -> None:
    for index in lines[text.length[lines] > 0]:
        line = text.line(index)
        if "RINEX VERSION" in line:
            text.refuse(index, "a second file begins here", "Give the files one by one, not joined end to end.")
        if line.strip():
            text.refuse(index, f"{line.strip()[:30]!r} {cause}")


def _say_cut(text: Text, line: int) -> None:
    log.warning("%s: is cut off in the epoch at line %d. The whole epochs before it are kept.", text.path, line + 1)


def _spread(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes, each member's group and its place in the group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def _records(text: Text, header: Header, starts: Indices, ends: Indices, power_failed: NDArray[np.bool_]) -> Records:
    old = header.version < 3
    count = text.numbers(starts, 29 if old else 32, 3, "the number of satellites").clip(0, 999).astype(np.intp)
    if old:
        lines_each = -(-len(header.types["G"]) // OLD_FIELDS_A_LINE)
        epoch, line, name_line, name_column, cut = _old_layout(text, starts, ends, count, lines_each)
    else:
        lines_each = 1
        epoch, line, cut = _new_layout(text, starts, ends, count)
        name_line, name_column = line, np.zeros_like(line)
    satellite = _satellites(text, name_line, name_column, old)
    if not cut and not text.terminated and len(line) and line[-1] + lines_each == len(text):
        cut = _line_is_cut(text, line[satellite == satellite[-1]] + lines_each - 1, 0 if old else 3)
    if cut:
        _say_cut(text, starts[-1])
    keep = epoch < len(starts) - cut
    if len(bad := name_line[keep & (satellite < 0)]):
        _require_blank(text, bad, "does not name a satellite where it should")
    keep &= satellite >= 0
    time_s = _times(text, starts[: len(starts) - cut], header)
    return Records(line[keep], satellite[keep], time_s[epoch[keep]], power_failed[epoch[keep]])


def _new_layout(text: Text, starts: Indices, ends: Indices, count: Indices) -> tuple[Indices, Indices, bool]:
    """Every line up to the next epoch is a satellite's. The count is not trusted, since phones get it wrong."""
    epoch, place = _spread(ends - starts - 1)
    line = starts[epoch] + 1 + place
    epoch, line = epoch[text.length[line] > 0], line[text.length[line] > 0]
    short = np.bincount(epoch, minlength=len(starts)) < count
    return epoch, line, bool(ends[-1] == len(text) and short[-1] and not (text.terminated and short[:-1].any()))


def _old_layout(
    text: Text, starts: Indices, ends: Indices, count: Indices, lines_each: int
) -> tuple[Indices, Indices, Indices, Indices, bool]:
    """Satellites are listed on the epoch's lines, and only the count of lines ties each to its observations."""
    first = starts + np.maximum(1, -(-count // _OLD_SATELLITES_A_LINE))
    spare = ends - first - count * lines_each
    cut = bool(ends[-1] == len(text) and spare[-1] < 0)
    whole = len(starts) - cut
    if len(bad := np.flatnonzero(spare[:whole] < 0)):
        text.refuse(starts[bad[0]], f"the epoch has too few lines for its {count[bad[0]]} satellites")
    group, place = _spread(spare[:whole])
    extra = ends[group] - spare[group] + place
    if not text.terminated and len(extra) and extra[-1] == len(text) - 1 and 0 < text.length[-1] < 29:
        _say_cut(text, extra[-1])  # too little is left of an epoch line to know it by its flag
        extra = extra[:-1]
    _require_blank(text, extra, "is beyond the lines that its epoch announces (is there a stray blank line above?)")
    epoch, place = _spread(count[:whole])
    row, column = np.divmod(place, _OLD_SATELLITES_A_LINE)
    return epoch, first[epoch] + place * lines_each, starts[epoch] + row, 32 + 3 * column, cut


def _line_is_cut(text: Text, history: Indices, first_column: int) -> bool:
    """Whether a last line with no line end stops inside a field, or has fewer than the same line an epoch earlier."""
    inside = 0 < (text.length[-1] - first_column) % FIELD_WIDTH < NUMBER_WIDTH or text.length[-1] < first_column
    fields = [-(-(len(text.line(index).rstrip()) - first_column) // FIELD_WIDTH) for index in history[-2:]]
    return bool((inside and not text.line(-1).endswith("   ")) or fields[-1] < fields[0])


def _satellites(text: Text, lines: Indices, column: Indices, old: bool) -> Indices:
    """Satellite codes, negative where there is no name."""
    letter, tens, units = (text.column(lines, column + offset) for offset in range(3))
    system = _SYSTEM_INDEX[np.where(old & (letter == BLANK), ord("G"), letter)]
    tens, units = np.where(tens == BLANK, 0, tens - np.uint8(ord("0"))), units - np.uint8(ord("0"))
    return np.where((tens < 10) & (units < 10), system * 100 + tens * 10 + units, -1)


def _times(text: Text, lines: Indices, header: Header) -> NDArray[np.float64]:
    shift = 0 if header.version < 3 else 3
    year = text.numbers(lines, 1, 2 + shift, "the year")
    year += np.select([year < 80, year < 100], [2000, 1900], 0)
    month, day, hour, minute = (text.numbers(lines, shift + at, 3, "the date") for at in (3, 6, 9, 12))
    second = text.numbers(lines, shift + 15, 11, "the second")
    valid = (year >= 1980) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1)
    valid &= (hour >= 0) & (hour <= 24) & (minute >= 0) & (minute <= 60) & (second >= 0) & (second < 61)
    if valid.all():
        valid = calendar_to_seconds(year, month, day) < calendar_to_seconds(year, month + 1, 1)
    if not valid.all():
        text.refuse(lines[np.argmin(valid)], "the epoch's date or time does not exist")
    time_s = calendar_to_seconds(year, month, day, hour, minute, second)
    if header.time_system in ("GLO", "UTC"):  # by the minute, so that 23:59:60 keeps its place
        return utc_to_gps(calendar_to_seconds(year, month, day, hour, minute)) + second
    return time_s + BEIDOU_BEHIND_GPS_S * (header.time_system in ("BDT", "BDS"))
