"""RINEX 3.04 observation and navigation files, written from tables."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.broadcast import GLONASS_PULL, GLONASS_STATE
from gnssjax.gnss.orbits import Orbits
from gnssjax.gnss.signals import frequency_hz
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, DAY_S, WEEK_S, gps_to_utc, seconds_to_datetime
from gnssjax.io.files import PathLike, atomic_path

_OBSERVABLES = {"C": "pseudorange_m", "L": "carrier_cycles", "D": "doppler_hz", "S": "cn0_dbhz"}
_BLANK, _WIDTH = ord(" "), 16
_KEPLER = (
    "af0_s af1 af2",
    "issue crs delta_n_radps m0_rad",
    "cuc e cus sqrt_a",
    "toe_of_week_s cic omega0_rad cis",
    "i0_rad crc omega_rad omega_dot_radps",
    "idot_radps data_source week spare",
    "accuracy_m health tgd1_s last",
    "toe_of_week_s spare",
)
_GLONASS = ("af0_s af1 of_week_s", "x_m vx_mps ax_mps2 health", "y_m vy_mps ay_mps2 channel", "z_m vz_mps az_mps2 age")
_GALILEO_INAV = 517
_BEIDOU_FIRST_WEEK = 1356


def _line(text: str, label: str) -> str:
    return f"{text:60}{label}\n"


def _opening(kind: str) -> list[str]:
    return [_line(f"{'3.04':>9}{'':11}{kind:20}M", "RINEX VERSION / TYPE"), _line("gnssjax", "PGM / RUN BY / DATE")]


def _save(content: bytes, path: PathLike) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(gzip.compress(content, 1, mtime=0) if Path(path).suffix.lower() == ".gz" else content)


def _listed(first: str, items: Sequence[str], per_line: int, label: str) -> list[str]:
    return [
        _line((" " * len(first) if start else first) + "".join(items[start : start + per_line]), label)
        for start in range(0, len(items), per_line)
    ]


def _f14_3(values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Fortran's F14.3, as [value, character]. Blank for NaN and for what does not fit."""
    fits = (values > -1e9 + 1) & (values < 1e10 - 1)
    rest = np.round(np.abs(np.where(fits, values, 0)) * 1000).astype(np.int64)
    text, unsigned = np.full((14, len(values)), ord("."), np.uint8), values < 0
    for place in (13, 12, 11, *range(9, -1, -1)):
        shown = (rest > 0) | (place >= 9)
        rest, digit = np.divmod(rest, 10)
        text[place] = np.where(shown, ord("0") + digit, np.where(unsigned, ord("-"), _BLANK))
        unsigned &= shown
    return np.where(fits, text, np.uint8(_BLANK)).T


def write_observations(
    observations: pd.DataFrame, path: PathLike, *, position_m: ArrayLike = (0, 0, 0), marker: str = "UNKNOWN"
) -> None:
    """Write an observation table, gzipped if `path` ends in `.gz`. `position_m` is the header's rough ECEF position."""
    if observations.empty:
        raise InputError(f"{path}: there are no observations to write.")
    satellite, satellites = pd.factorize(observations["satellite"].astype(str), sort=True)
    epoch, times_s = pd.factorize(observations["gps_time_s"], sort=True)
    line, keys = pd.factorize(epoch * len(satellites) + satellite, sort=True)
    pair, pairs = pd.factorize(satellites.str[0][satellite] + observations["signal"].astype(str).array, sort=True)
    signals = {system: [name[1:] for name in pairs if name[0] == system] for system in pairs.str[0]}
    slot = np.array([signals[name[0]].index(name[1:]) for name in pairs])[pair]

    fields = np.full((len(keys), slot.max() + 1, len(_OBSERVABLES), _WIDTH), _BLANK, np.uint8)
    for index, column in enumerate(_OBSERVABLES.values()):
        fields[line, slot, index, :14] = _f14_3(observations[column].to_numpy(np.float64))
    flags = observations["loss_of_lock"].to_numpy(np.uint8)
    fields[line, slot, 1, 14] = np.where(flags > 0, ord("0") + flags, _BLANK)
    texts = np.strings.rstrip(fields.reshape(len(keys), -1).view(f"S{fields[0].size}")[:, 0])
    body = np.strings.add(np.array(satellites, "S3")[keys % len(satellites)], texts).astype(object)

    counts = np.bincount(keys // len(satellites))
    dates = pd.DatetimeIndex(seconds_to_datetime(times_s // 60 * 60))
    seconds = np.minimum(times_s % 60, 59.9999999)
    stamps = map("> {}{:11.7f}  0{:3d}".format, dates.strftime("%Y %m %d %H %M"), seconds, counts)
    body = np.insert(body, np.cumsum(counts) - counts, np.array([stamp.encode() for stamp in stamps], object))

    header = [
        *_opening("OBSERVATION DATA"),
        _line(marker[:60], "MARKER NAME"),
        *(_line("", label) for label in ("OBSERVER / AGENCY", "REC # / TYPE / VERS", "ANT # / TYPE")),
        _line("{:14.4f}{:14.4f}{:14.4f}".format(*np.asarray(position_m)), "APPROX POSITION XYZ"),
        _line(f"{0:14.4f}" * 3, "ANTENNA: DELTA H/E/N"),
    ]
    for system, names in signals.items():
        types = [f" {letter}{name}" for name in names for letter in _OBSERVABLES]
        header += _listed(f"{system}  {len(types):3d}", types, 13, "SYS / # / OBS TYPES")
    first = "".join(f"{part:6d}" for part in dates[0].timetuple()[:5]) + f"{seconds[0]:13.7f}     GPS"
    header += [_line("DBHZ", "SIGNAL STRENGTH UNIT"), _line(first, "TIME OF FIRST OBS")]
    header += [_line(system, "SYS / PHASE SHIFT") for system in signals]
    header += [*_glonass_slots(observations), _line("", "GLONASS COD/PHS/BIS"), _line("", "END OF HEADER")]
    _save("".join(header).encode("ascii", "replace") + b"\n".join(body) + b"\n", path)


def _glonass_slots(observations: pd.DataFrame) -> list[str]:
    tracks = observations.dropna(subset="frequency_hz").drop_duplicates(["satellite", "signal"])
    channels = {}
    for satellite, signal, carrier_hz in tracks[["satellite", "signal", "frequency_hz"]].itertuples(index=False):
        if satellite[0] == "R" and signal[0] in "12":
            centre_hz, next_hz = frequency_hz("R", signal[0], [0, 1])
            channels[satellite] = round((carrier_hz - centre_hz) / (next_hz - centre_hz))
    items = [f"{name} {channel:2d} " for name, channel in sorted(channels.items())]
    return _listed(f"{len(items):3d} ", items or [""], 8, "GLONASS SLOT / FRQ #")


def write_navigation(orbits: Orbits, path: PathLike) -> None:
    """Write broadcast ephemerides and the first set of ionosphere coefficients, gzipped if `path` ends in `.gz`."""
    if orbits.ephemerides is None:
        raise InputError(f"{path}: there are no broadcast ephemerides to write.")
    lines = _opening("N: GNSS NAV DATA")
    if orbits.klobuchar is not None and len(orbits.klobuchar):
        for name, half in zip(("GPSA ", "GPSB "), np.split(orbits.klobuchar[0, 1:], 2), strict=True):
            lines.append(_line(name + "".join(f"{value:12.4E}" for value in half), "IONOSPHERIC CORR"))
    lines.append(_line("", "END OF HEADER"))
    glonass = orbits.ephemerides["satellite"].str.startswith("R")
    for rows, layout, prepare in (~glonass, _KEPLER, _kepler_fields), (glonass, _GLONASS, _glonass_fields):
        if rows.any():
            table = prepare(orbits.ephemerides[rows])
            template = "{} {}" + "\n    ".join("{:19.12E}" * len(names.split()) for names in layout) + "\n"
            dates = pd.DatetimeIndex(seconds_to_datetime(table["toc_s"])).strftime("%Y %m %d %H %M %S")
            values = table.reindex(columns=" ".join(layout).split()).fillna(0).to_numpy(np.float64)
            lines += map(template.format, table["satellite"], dates, *values.T)
    _save("".join(lines).encode(), path)


def _kepler_fields(table: pd.DataFrame) -> pd.DataFrame:
    system = table["satellite"].str[0]
    behind_s = BEIDOU_BEHIND_GPS_S * (system == "C")
    toe_s = table["toe_s"] - behind_s
    issue = toe_s % DAY_S // 600
    return table.assign(
        toc_s=table["toc_s"] - behind_s,
        toe_of_week_s=toe_s % WEEK_S,
        week=toe_s // WEEK_S - _BEIDOU_FIRST_WEEK * (system == "C"),
        issue=issue,
        data_source=table.get("data_source", _GALILEO_INAV * (system == "E")),
        last=table["tgd2_s"].where(system.isin(["E", "C"]), issue),
    )


def _glonass_fields(table: pd.DataFrame) -> pd.DataFrame:
    utc_s = gps_to_utc(table["toe_s"])
    kilometres = {name: table[name] / 1e3 for name in GLONASS_STATE + GLONASS_PULL}
    return table.assign(toc_s=utc_s, of_week_s=utc_s % WEEK_S, **kilometres)
