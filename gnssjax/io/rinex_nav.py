"""RINEX 2, 3 and 4 navigation files."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.broadcast import GLONASS_PULL, GLONASS_STATE
from gnssjax.gnss.frames import length
from gnssjax.gnss.orbits import Orbits, contradicted
from gnssjax.gnss.rows import Floats, Indices
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, DAY_S, WEEK_S, utc_to_gps
from gnssjax.io.files import PathLike
from gnssjax.io.orbit_text import BLANK, Lines, read_lines

_log = logging.getLogger(__name__)

# A record's fields, a line to a string.
_KEPLER = (
    "- af0_s af1 af2",
    "- crs delta_n_radps m0_rad",
    "cuc e cus sqrt_a",
    "toe_s cic omega0_rad cis",
    "i0_rad crc omega_rad omega_dot_radps",
    "idot_radps data_source - -",
    "accuracy_m health tgd1_s tgd2_s",
)
_GLONASS = ("- af0_s af1 -", "x_m vx_mps ax_mps2 health", "y_m vy_mps ay_mps2 channel", "z_m vz_mps az_mps2 -")
_OPTIONAL = ["af2", "data_source", "accuracy_m", "tgd1_s", "tgd2_s"]
_RINEX2_SYSTEM = {"N": "G", "G": "R", "H": "S", "L": "E", "E": "E", "J": "J", "C": "C"}
_RINEX4_MESSAGES = [b"LNAV", b"INAV", b"FNAV", b"D1  ", b"D2  ", b"FDMA"]
_FIELD = 19


def read_navigation(path: PathLike) -> Orbits:
    """The GPS, Galileo, BeiDou, QZSS and GLONASS ephemerides and the GPS ionosphere coefficients in a file.

    Other systems and RINEX 4's CNAV messages are passed over. Incomplete or impossible records are left out with a
    warning.
    """
    lines = read_lines(path)
    version, body = _check_header(lines)
    indent = 3 if version < 3 else 4
    lines = _without_cut_line(lines, body, indent)

    # Every line of a record but the first is indented.
    starts = body + np.flatnonzero((lines.grid[body:, :3] != BLANK).any(axis=1))
    sizes = np.diff(starts, append=len(lines.grid))
    ionosphere = np.empty((0, 9))
    if version >= 4:
        ionosphere = _ionosphere_records(lines, starts[sizes >= 4])
        wanted = (lines.strings(starts - 1, 0, 5) == b"> EPH") & (lines.grid[starts, 0] != ord(">"))
        wanted &= np.isin(lines.strings(starts - 1, 10, 14), _RINEX4_MESSAGES)
        starts, sizes = starts[wanted], sizes[wanted]
    if version < 3:
        system = np.full(len(starts), ord(_RINEX2_SYSTEM[lines.text(0)[20]]), np.uint8)
    else:
        system = lines.grid[starts, 0]
    satellite = lines.satellites(starts, indent - 3, system)

    tables, incomplete, impossible = [], 0, 0
    for systems, layout, finish in (b"GECJ", _KEPLER, _finish_kepler), (b"R", _GLONASS, _finish_glonass):
        ours = np.isin(system, list(systems))
        whole = ours & (sizes >= len(layout)) & (sizes <= len(layout) + 1)
        if layout is _KEPLER:  # seven lines are whole only if it is the unused eighth that is missing
            whole &= (sizes == 8) | (starts + sizes == len(lines.grid))
        records = _records(lines, starts[whole], satellite[whole], layout, indent)
        tables.append(finish(records))
        incomplete += ours.sum() - len(records)
        # Satellites that are out of service are often sent as zeros, which is no news.
        impossible += (records["health"] == 0).sum() - (tables[-1]["health"] == 0).sum()
    ephemerides = pd.concat(tables, ignore_index=True)
    if ephemerides.empty:
        raise InputError(
            f"{path}: holds no usable GPS, Galileo, BeiDou, QZSS or GLONASS ephemeris. Use another navigation file."
        )
    wrong = contradicted(ephemerides)
    ephemerides = ephemerides[~wrong].reset_index(drop=True)
    for count, reason in (incomplete, "cut off or incomplete"), (impossible + wrong.sum(), "of impossible orbits"):
        if count:
            _log.warning("%s: left out %d ephemerides: %s.", path, count, reason)
    day_s = ephemerides["toc_s"].median() // DAY_S * DAY_S
    ionosphere = np.vstack([_ionosphere_header(lines, body, day_s), ionosphere])
    return Orbits(
        ephemerides, klobuchar=ionosphere[np.isfinite(ionosphere).all(axis=1) & ionosphere[:, 1:].any(axis=1)]
    )


def _check_header(lines: Lines) -> tuple[float, int]:
    """The version, and the row after the header."""
    first = lines.text(0)
    if "RINEX VERSION" not in first[60:].upper() or first[20] not in _RINEX2_SYSTEM:
        raise InputError(f"{lines.path}: is not a RINEX navigation file. Its first line should name the type.")
    version = lines.numbers(np.array([0]), 0, 9).item()
    if not 2 <= version < 5:
        raise InputError(f"{lines.path}: is RINEX {version:g}. Convert it to version 2, 3 or 4.")
    ends = np.flatnonzero(lines.strings(slice(None), 60, 73) == b"END OF HEADER")
    if not len(ends):
        raise lines.error(-1, "the file ends before END OF HEADER")
    return version, int(ends[0]) + 1


def _without_cut_line(lines: Lines, body: int, indent: int) -> Lines:
    """Drop a last line that may be cut off: the stump of a number would read as another number."""
    width = len(lines.text(-1).rstrip())
    if len(lines.grid) == body or not lines.open_ended or width == indent + 4 * _FIELD:
        return lines
    if (width - indent) % _FIELD or lines.text(-1)[:3].strip():
        _log.warning("%s: is cut off in line %d. The records before it are kept.", lines.path, lines.number[-1])
    # A line that ends between fields may just be short, but no record needs a last line that is not full.
    return lines._replace(grid=lines.grid[:-1])


def _records(lines: Lines, starts: Indices, satellite: NDArray, layout: tuple[str, ...], indent: int) -> pd.DataFrame:
    """The records that have every essential field, with times as written."""
    toc_s = lines.times(starts, 2, (3, 3, 3, 3, 3, 5)) if indent == 3 else lines.times(starts, 3, (5, 3, 3, 3, 3, 3))
    others = (starts[:, None] + np.arange(1, len(layout))).ravel()
    clock = lines.numbers(starts, indent + _FIELD, _FIELD, 3)
    orbit = lines.numbers(others, indent, _FIELD, 4).reshape(len(starts), 4 * (len(layout) - 1))
    fields = dict(zip(" ".join(layout).split()[1:], np.hstack([clock, orbit]).T, strict=True))
    del fields["-"]
    fields |= {name: np.nan_to_num(fields[name]) for name in _OPTIONAL if name in fields}
    complete = np.isfinite(list(fields.values())).all(axis=0)
    return pd.DataFrame({"satellite": pd.array(satellite, "str"), "toc_s": toc_s, **fields})[complete]


def _finish_kepler(table: pd.DataFrame) -> pd.DataFrame:
    # Writers disagree about week numbers, so the week is the one that puts toe nearest to toc.
    toe_s = table["toe_s"] + WEEK_S * np.round((table["toc_s"] - table["toe_s"]) / WEEK_S)
    behind_s = BEIDOU_BEHIND_GPS_S * table["satellite"].str.startswith("C")
    table = table.assign(toe_s=toe_s + behind_s, toc_s=table["toc_s"] + behind_s)
    return table[table["sqrt_a"].between(4000, 7000) & table["e"].between(0, 0.3)]


def _finish_glonass(table: pd.DataFrame) -> pd.DataFrame:
    time_s, channel = utc_to_gps(table["toc_s"]), table["channel"]
    metres = {name: table[name] * 1e3 for name in GLONASS_STATE + GLONASS_PULL}
    # Some writers store the channel as an unsigned byte.
    table = table.assign(toc_s=time_s, toe_s=time_s, channel=channel - 256 * (channel > 128), **metres)
    return table[np.abs(length(table[GLONASS_STATE[:3]].to_numpy()) - 2.55e7) < 2e6]


def _ionosphere_header(lines: Lines, body: int, day_s: float) -> Floats:
    """No row, or one with the start of the file's day and the eight coefficients."""
    label, kind = lines.strings(slice(body), 60, 68), lines.strings(slice(body), 0, 4)
    halves = [
        np.vstack(
            [
                lines.numbers(np.flatnonzero(label == old), 2, 12, 4),
                lines.numbers(np.flatnonzero((label == b"IONOSPHE") & (kind == new)), 5, 12, 4),
            ]
        )
        for old, new in ((b"ION ALPH", b"GPSA"), (b"ION BETA", b"GPSB"))
    ]
    return np.r_[day_s, halves[0][0], halves[1][0]][None] if all(map(len, halves)) else np.empty((0, 9))


def _ionosphere_records(lines: Lines, starts: Indices) -> Floats:
    """A row, with the time and the eight coefficients, for each of RINEX 4's GPS ionosphere messages."""
    rows = starts[lines.strings(starts, 0, 7) == b"> ION G"] + 1
    parts = (
        lines.numbers(rows, 23, _FIELD, 3),
        lines.numbers(rows + 1, 4, _FIELD, 4),
        lines.numbers(rows + 2, 4, _FIELD),
    )
    return np.column_stack([lines.times(rows, 3, (5, 3, 3, 3, 3, 3)), *parts])
