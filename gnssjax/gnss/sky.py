"""The satellites that a log saw, at the moments when their signals left."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.broadcast import States, broadcast_states
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.group_delay import group_delays_m
from gnssjax.gnss.orbits import VALID_S, Orbits, Served, satellite_states
from gnssjax.gnss.rows import Floats, Indices
from gnssjax.gnss.signals import SYSTEM_NAMES
from gnssjax.gnss.time import seconds_to_datetime

_log = logging.getLogger(__name__)

POSITION = ["sat_x_m", "sat_y_m", "sat_z_m"]
VELOCITY = ["sat_vx_mps", "sat_vy_mps", "sat_vz_mps"]
NOMINAL_RANGE_M = 2.3e7
_LONGEST_ARC_GAP_S = 600


class Sky(NamedTuple):
    """States for the sights of a log. A sight is one satellite in one epoch."""

    sight: Indices  # [row]
    lead: Indices  # [sight], the row whose pseudorange dates it
    satellite: pd.Categorical  # [sight]
    states: States  # [sight], before Earth rotation
    unhealthy: NDArray[np.bool_]  # [sight]
    clock_m: Floats  # [row], with the signal's group delay
    switches: Indices  # the sights at which the source of the orbit has just changed
    jump: States  # [switch], the step in the states


def has_own_orbits(observations: pd.DataFrame) -> bool:
    """Whether a log brings its satellites' states with it, as GSDC tables do."""
    return "sat_x_m" in observations and bool(observations["sat_x_m"].notna().any())


def sky_from_columns(observations: pd.DataFrame) -> Sky:
    """The states that a log brings with it. Each row is a sight."""
    values = observations.reindex(columns=[*POSITION, *VELOCITY, "sat_clock_m", "sat_clock_rate_mps"]).to_numpy(float)
    states = States(values[:, :3].copy(), values[:, 3:6].copy(), values[:, 6], np.nan_to_num(values[:, 7]))
    rows = np.arange(len(observations))
    satellite = pd.Categorical(observations["satellite"])
    return Sky(rows, rows, satellite, states, np.zeros(len(rows), bool), states.clock_m, rows[:0], States.unknown(0))


def sky_from_orbits(observations: pd.DataFrame, epoch: Indices, band: NDArray, orbits: Orbits | None) -> Sky:
    """States from navigation and SP3 files. A sight with no pseudorange is dated by `NOMINAL_RANGE_M`."""
    satellites, range_m = pd.Categorical(observations["satellite"]), observations["pseudorange_m"].to_numpy()
    key = epoch * len(satellites.categories) + satellites.codes
    order = np.argsort((key * 2 + np.isnan(range_m)) * 10 + band, kind="stable")
    new = np.diff(key[order], prepend=-1) > 0
    sight, lead = np.empty_like(order), order[new]
    sight[order] = np.cumsum(new) - 1

    # The receiver's clock error is in both the time tag and the pseudorange, and cancels.
    satellite, tag_s = satellites[lead], observations["gps_time_s"].to_numpy()[lead]
    flight_s = np.nan_to_num(range_m[lead], nan=NOMINAL_RANGE_M) / SPEED_OF_LIGHT_MPS
    time_s = tag_s - flight_s
    served = satellite_states(orbits or Orbits(), satellite, time_s)
    if orbits is None or np.isnan(served.states.clock_m).all():
        raise InputError(_no_orbits(observations, orbits))
    _warn_of_gaps(served, satellite, tag_s)
    switches, jump = _jumps(served.states, served.source, satellite, time_s, orbits)
    # float64 resolves GPS time to 0.2 µs, or 1 mm of orbit: the step for the satellite's clock makes that good too.
    late_s = (tag_s - time_s) - flight_s - served.states.clock_m / SPEED_OF_LIGHT_MPS
    states = served.states
    states.position_m[:] += states.velocity_mps * late_s[:, None]

    clock_m = states.clock_m[sight]
    if orbits.ephemerides is not None:
        clock_m -= np.vstack([group_delays_m(orbits.ephemerides), np.zeros(10)])[served.record[sight], band]
    return Sky(sight, lead, satellite, states, served.unhealthy, clock_m, switches, jump)


def _jumps(
    states: States, source: Indices, satellite: pd.Categorical, time_s: Floats, orbits: Orbits
) -> tuple[Indices, States]:
    order = np.argsort(satellite.codes, kind="stable")
    order = order[np.isfinite(states.clock_m[order])]
    changes = np.flatnonzero(np.diff(source[order]))
    old, new = order[changes], order[changes + 1]
    real = (satellite.codes[old] == satellite.codes[new]) & (time_s[new] - time_s[old] < _LONGEST_ARC_GAP_S)
    real &= np.maximum(source[old], source[new]) >= 0
    old, new = old[real], new[real]
    if not len(new):
        return new, States.unknown(0)
    # Carry whichever side is a broadcast ephemeris across to the time of the other.
    forward = source[old] >= 0
    carried, other = np.where(forward, old, new), np.where(forward, new, old)
    across = broadcast_states(orbits.ephemerides, source[carried], time_s[other])
    sign = np.where(forward, 1, -1)
    return new, States(*(((a - b).T * sign).T for a, b in zip(states.take(other), across, strict=True)))


def _system_names(satellites: Iterable[str]) -> str:
    letters = {name[0] for name in satellites}
    return ", ".join(SYSTEM_NAMES[letter] for letter in VALID_S if letter in letters)


def _moment(time_s: float) -> pd.Timestamp:
    return pd.Timestamp(seconds_to_datetime(time_s)[()])


def _warn_of_gaps(served: Served, satellite: pd.Categorical, time_s: Floats) -> None:
    found = np.isfinite(served.states.clock_m)
    covered = {name[0] for name in satellite[found].unique()}
    if names := _system_names(name for name in satellite.unique() if name[0] not in covered):
        _log.warning("The orbit files have nothing for %s. Add a mixed navigation file to use those satellites.", names)
    if len(bare_s := np.setdiff1d(time_s[[0, -1]], time_s[found])):
        _log.warning("The orbit files do not reach %s. Add those of that day.", f"{_moment(bare_s[0]):%Y-%m-%d %H:%M}")
    if names := _system_names(name for name in satellite[found & (served.record < 0)].unique() if name[0] != "R"):
        _log.warning(
            "Some satellites of %s are in SP3 files only, which have no group delays, so their ranges may be metres "
            "off. Add a mixed navigation file.",
            names,
        )


def _no_orbits(observations: pd.DataFrame, orbits: Orbits | None) -> str:
    start = _moment(observations["gps_time_s"].min())
    message = f"No orbits for {start:%Y-%m-%d}: the log begins at {start:%H:%M} GPS time on day {start:%j} of the year."
    orbits = orbits or Orbits()
    tables = [product.set_index("gps_time_s")["satellite"] for product in orbits.precise]
    tables += [] if orbits.ephemerides is None else [orbits.ephemerides.set_index("toe_s")["satellite"]]
    if tables:
        held = pd.concat(tables)
        first, last = (f"{_moment(time_s):%Y-%m-%d %H:%M}" for time_s in (held.index.min(), held.index.max()))
        message += f" The orbit files hold {_system_names(held.unique())} from {first} to {last}."
    needed = _system_names(observations["satellite"].unique())
    if not needed:
        return "The log has no GPS, Galileo, BeiDou, QZSS or GLONASS satellite. Orbits of others are not supported."
    return (
        f"{message} Add a RINEX navigation file or an SP3 file of that day for {needed}, "
        f"such as BRDC00IGS_R_{start:%Y%j}0000_01D_MN.rnx.gz from an IGS data centre."
    )
