"""The exact geometry from an antenna to the satellites that rise for it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.broadcast import States
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import Floats, dot, length, rotate_earth
from gnssjax.gnss.orbits import Orbits, satellite_states

_NOMINAL_FLIGHT_S = 0.08
_SEARCH_STEP_S = 300


class View(NamedTuple):
    """One ephemeris record a satellite, and arrays [epoch, satellite]."""

    records: pd.DataFrame
    direction: Floats  # ECEF unit vectors
    range_m: Floats  # less the satellite's clock
    rate_mps: Floats  # likewise, for an antenna at rest


def _states(orbits: Orbits, names: pd.Series, time_s: Floats) -> States:
    satellite = pd.Categorical(names)[np.tile(np.arange(len(names)), len(time_s))]
    states = satellite_states(orbits, satellite, time_s.repeat(len(names))).states
    return States(*(part.reshape(len(time_s), len(names), *part.shape[1:]) for part in states))


def satellites_in_view(orbits: Orbits, tag_s: Floats, clock_s: Floats, position_m: Floats, up: Floats) -> View:
    """The view from ECEF positions at the time tags of a clock that is `clock_s` fast."""
    assert orbits.ephemerides is not None
    records = orbits.ephemerides.drop_duplicates("satellite").sort_values("satellite")
    search_s = np.r_[np.arange(tag_s[0], tag_s[-1], _SEARCH_STEP_S), tag_s[-1]]
    records = records[((_states(orbits, records["satellite"], search_s).position_m - position_m[0]) @ up > 0).any(0)]
    if records.empty:
        raise InputError("No satellite of these signals rises at this place and time. Add a constellation.")

    # Orbits are evaluated once, near transmission. Over the remaining milliseconds they are straight lines.
    near_s = tag_s - clock_s - _NOMINAL_FLIGHT_S
    states = _states(orbits, records["satellite"], near_s)
    before_s = ((tag_s - near_s) - clock_s)[:, None]
    flight_s = before_s
    for _ in range(3):
        sent_m = states.position_m + states.velocity_mps * (before_s - flight_s)[..., None]
        line_m = rotate_earth(sent_m, flight_s) - position_m[:, None]
        range_m = length(line_m)
        flight_s = range_m / SPEED_OF_LIGHT_MPS
    direction = line_m / range_m[..., None]
    rate_mps = dot(direction, rotate_earth(states.velocity_mps, flight_s)) - states.clock_rate_mps
    return View(records, direction, range_m - states.clock_m, rate_mps)
