"""Made-up broadcast ephemerides, in the nominal orbits of each constellation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gnssjax.gnss.atmosphere import DEFAULT_KLOBUCHAR
from gnssjax.gnss.broadcast import GLONASS_PULL, GLONASS_STATE, glonass_states, kepler_states
from gnssjax.gnss.constants import EARTH_ROTATION_RADPS
from gnssjax.gnss.orbits import Orbits
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, WEEK_S, gps_to_utc, utc_to_gps

_GM = 3.986004418e14
_GM_GPS = 3.986005e14
_BEIDOU_ROTATION_RADPS = 7.292115e-5
_KEPLER_STEP_S, _GLONASS_STEP_S = 3600, 1800
# Slots 1 to 24. Satellites on opposite sides of a plane share a channel.
_GLONASS_CHANNELS = np.array([[1, -4, 5, 6], [-2, -7, 0, -1], [4, -3, 3, 2]]).repeat(2, axis=0).ravel()


class _Shell(NamedTuple):
    first: str
    planes: int
    per_plane: int
    semi_major_m: float
    inclination_deg: float
    eccentricity: float
    longitude_deg: float | None = None  # of a geosynchronous ground track


_SHELLS = (
    _Shell("G01", 6, 5, 26_559_800, 55, 0.01),
    _Shell("E01", 3, 8, 29_599_800, 56, 0.0003),
    _Shell("C06", 3, 1, 42_164_200, 55, 0.005, 118),
    _Shell("C19", 3, 8, 27_906_100, 55, 0.0006),
    _Shell("J02", 3, 1, 42_164_200, 41, 0.075, 139),
    _Shell("R01", 3, 8, 25_508_000, 64.8, 0.001),
)


def simulate_orbits(start_s: float, end_s: float, systems: str, rng: np.random.Generator) -> Orbits:
    """Ephemerides that cover a span of GPS time. A satellite's records all describe one continuous orbit."""
    tables = []
    for shell in _SHELLS:
        first = _first_records(shell, start_s // _KEPLER_STEP_S * _KEPLER_STEP_S - _KEPLER_STEP_S, rng)
        if shell.first[0] in systems:
            tables.append((_glonass_records if shell.first[0] == "R" else _kepler_records)(first, end_s))
    return Orbits(pd.concat(tables, ignore_index=True), klobuchar=np.array([[start_s, *DEFAULT_KLOBUCHAR]]))


def _rotation_radps(table: pd.DataFrame) -> float:
    return _BEIDOU_ROTATION_RADPS if table["satellite"][0][0] == "C" else EARTH_ROTATION_RADPS


def _week_angle_rad(table: pd.DataFrame) -> pd.Series:
    """How far the Earth has turned since the start of the week, to which `omega0_rad` refers."""
    behind_s = BEIDOU_BEHIND_GPS_S * table["satellite"].str.startswith("C")
    return _rotation_radps(table) * ((table["toe_s"] - behind_s) % WEEK_S)


def _first_records(shell: _Shell, time_s: float, rng: np.random.Generator) -> pd.DataFrame:
    system, count = shell.first[0], shell.planes * shell.per_plane
    plane, slot = np.divmod(np.arange(count), shell.per_plane)
    node = rng.uniform(0, 2 * np.pi) + 2 * np.pi * plane / shell.planes
    if shell.longitude_deg is None:
        phase = rng.uniform(0, 2 * np.pi) + 2 * np.pi * (slot / shell.per_plane + plane / count)
    else:
        phase = np.radians(shell.longitude_deg) - node
    perigee = np.full(count, -np.pi / 2) if system == "J" else rng.uniform(-np.pi, np.pi, count)
    time_s += BEIDOU_BEHIND_GPS_S * (system == "C")
    delay_s = rng.normal(0, 5e-9, count)
    table = pd.DataFrame(
        {
            "satellite": [f"{system}{int(shell.first[1:]) + number:02d}" for number in range(count)],
            "toc_s": time_s,
            "toe_s": time_s,
            "af0_s": rng.uniform(-4e-4, 4e-4, count),
            "af1": rng.normal(0, 5e-12, count),
            "sqrt_a": np.sqrt(shell.semi_major_m + rng.normal(0, 300, count)),
            "e": shell.eccentricity * rng.uniform(0.8, 1.2, count),
            "i0_rad": np.radians(shell.inclination_deg + rng.normal(0, 0.7, count)),
            "omega_rad": perigee,
            "m0_rad": phase - perigee + rng.normal(0, 0.05, count),
            "omega_dot_radps": -8e-9 * (26_559_800 / shell.semi_major_m) ** 3.5,
            "tgd1_s": delay_s,
            "tgd2_s": delay_s * (system in "EC"),
            "accuracy_m": 2.0,
            **{name: rng.normal(0, 3e-6, count) for name in ("cuc", "cus")},
            **{name: rng.normal(0, 80, count) for name in ("crc", "crs")},
            **dict.fromkeys(["af2", "delta_n_radps", "idot_radps", "cic", "cis", "health"], 0.0),
        }
    )
    return table.assign(omega0_rad=node + _week_angle_rad(table))


def _kepler_records(first: pd.DataFrame, end_s: float) -> pd.DataFrame:
    ages_s = np.arange(0, end_s + _KEPLER_STEP_S - first["toe_s"][0], _KEPLER_STEP_S)
    old = first.loc[first.index.repeat(len(ages_s))].reset_index(drop=True)
    age_s = np.tile(ages_s, len(first))
    new = old.assign(toc_s=old["toc_s"] + age_s, toe_s=old["toe_s"] + age_s, af0_s=old["af0_s"] + old["af1"] * age_s)
    motion = np.sqrt(_GM_GPS if first["satellite"][0][0] in "GJ" else _GM) / old["sqrt_a"] ** 3
    turned = (old["omega_dot_radps"] - _rotation_radps(old)) * age_s + _week_angle_rad(new) - _week_angle_rad(old)
    angles = {"m0_rad": old["m0_rad"] + motion * age_s, "omega0_rad": old["omega0_rad"] + turned}
    return new.assign(**{name: (angle + np.pi) % (2 * np.pi) - np.pi for name, angle in angles.items()})


def _glonass_records(first: pd.DataFrame, end_s: float) -> pd.DataFrame:
    """State vectors at a quarter past and a quarter to the UTC hour, each integrated from the one before."""
    start_s = float(utc_to_gps(gps_to_utc(first["toe_s"][0]) // _GLONASS_STEP_S * _GLONASS_STEP_S + 900))
    rows = np.arange(len(first))
    states = kepler_states(first, rows, np.full(len(first), start_s))
    table = first[["satellite", "af1", "health"]].assign(channel=_GLONASS_CHANNELS, **dict.fromkeys(GLONASS_PULL, 0.0))
    tables: list[pd.DataFrame] = []
    for time_s in np.arange(start_s, end_s + _GLONASS_STEP_S, _GLONASS_STEP_S):
        if tables:
            states = glonass_states(tables[-1], rows, np.full(len(first), time_s))
        vectors = dict(zip(GLONASS_STATE, np.hstack(states[:2]).T, strict=True))
        clock_s = first["af0_s"] + first["af1"] * (time_s - start_s)
        tables.append(table.assign(toc_s=time_s, toe_s=time_s, af0_s=clock_s, **vectors))
    return pd.concat(tables)
