"""Satellite positions and clocks from tabulated (SP3) orbits."""

import numpy as np
import pandas as pd

from gnssjax.gnss.broadcast import States
from gnssjax.gnss.constants import EARTH_ROTATION_RADPS, SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import dot, length, rotate_earth
from gnssjax.gnss.rows import Floats, Indices

_NODES = 11  # a polynomial of degree ten
_SMOOTH_M = 5.0  # the largest leading coefficient with which a polynomial is extrapolated
_GM = 3.986004418e14


def precise_states(product: pd.DataFrame, satellite: pd.Categorical, time_s: Floats) -> States:
    """States of the centre of mass at GPS times `time_s`; NaN where the product has none.

    `product` has `satellite`, `gps_time_s`, `x_m`, `y_m`, `z_m` and `clock_s`, sorted by time. Positions follow a
    polynomial through the nearest nodes and clocks a straight line. Gaps are not bridged. Times up to one interval
    past the last node are served, because many daily files stop that much short of midnight.
    """
    states = States.unknown(len(time_s))
    code = codes_in(satellite, product["satellite"])
    usable = np.flatnonzero((code >= 0) & product["x_m"].notna().to_numpy())
    if len(usable) < _NODES:
        return states
    nodes = product.iloc[usable[np.argsort(code[usable], kind="stable")]]
    code, node_s = np.sort(code[usable]), nodes["gps_time_s"].to_numpy()
    interval_s = np.median(np.diff(product["gps_time_s"].unique())) if node_s.min() < node_s.max() else np.nan

    # Runs are stretches of one satellite with no gap.
    run: Indices = np.r_[0, np.cumsum((np.diff(node_s) > 1.5 * interval_s) | (np.diff(code) > 0))]
    # The slack of a second lets in a signal that left just before the first node.
    before = search_by_satellite(code, node_s, satellite.codes, time_s + 1) - 1
    first, end = np.searchsorted(run, run)[before], np.searchsorted(run, run, side="right")[before]
    at_gap = (before == end - 1) & (node_s[before] < product["gps_time_s"].iloc[-1])
    served = (before >= 0) & (code[before] == satellite.codes) & (end - first >= _NODES)
    rows = np.flatnonzero(served & (time_s - node_s[before] <= np.where(at_gap, 1, interval_s)))
    states.put(rows, _interpolate(nodes, interval_s, time_s[rows], before[rows], first[rows], end[rows]))
    return states


def codes_in(satellite: pd.Categorical, names: pd.Series) -> Indices:
    """The codes that `names` have in `satellite`; -1 for those that it lacks."""
    names = pd.Categorical(names)
    return satellite.categories.get_indexer(names.categories)[names.codes]


def search_by_satellite(node_code: Indices, node_s: Floats, code: Indices, time_s: Floats) -> Indices:
    """For each (code, time), how many nodes, sorted by code and then time, come no later."""
    return np.searchsorted(node_code + 1j * node_s, code + 1j * time_s, side="right")  # complex numbers sort that way


def _interpolate(
    table: pd.DataFrame, interval_s: float, time_s: Floats, before: Indices, first: Indices, end: Indices
) -> States:
    """States from the nodes `first` to `end` of `table`, of which `before` is the last that is not after the time."""
    node_s, node_clock_s = table["gps_time_s"].to_numpy(), table["clock_s"].to_numpy()
    node_m = table[["x_m", "y_m", "z_m"]].to_numpy()

    # One polynomial a window, fitted in the non-rotating frame of its middle node, where the orbit is smoothest.
    starts, window = np.unique(np.clip(before - _NODES // 2, first, end - _NODES), return_inverse=True)
    nodes = starts[:, None] + np.arange(_NODES)
    middle_s, scale_s = node_s[starts + _NODES // 2], interval_s * (_NODES // 2)
    offset_s = node_s[nodes] - middle_s[:, None]
    powers = (offset_s / scale_s)[..., None] ** np.arange(_NODES)
    coefficients = np.linalg.solve(powers, rotate_earth(node_m[nodes], -offset_s))
    elapsed_s = time_s - middle_s[window]
    position, slope = np.zeros((2, 3, len(time_s)))
    for coefficient in coefficients.transpose(1, 2, 0)[::-1]:
        slope = slope * (elapsed_s / scale_s) + position
        position = position * (elapsed_s / scale_s) + coefficient[:, window]
    position_m, inertial_mps = rotate_earth(np.stack([position.T, slope.T / scale_s]), elapsed_s)
    velocity_mps = inertial_mps - np.cross([0, 0, EARTH_ROTATION_RADPS], position_m)

    # The closing midnight of a daily file often has a position but no clock.
    last = end - 1 - np.isnan(node_clock_s[end - 1])
    left = np.minimum(before, last - 1)
    drift = (node_clock_s[left + 1] - node_clock_s[left]) / (node_s[left + 1] - node_s[left])
    clock_s = node_clock_s[left] + drift * (time_s - node_s[left])
    relativity_m = -2 * dot(position_m, inertial_mps) / SPEED_OF_LIGHT_MPS
    relativity_mps = -2 * (dot(inertial_mps, inertial_mps) - _GM / length(position_m)) / SPEED_OF_LIGHT_MPS
    clocks = SPEED_OF_LIGHT_MPS * clock_s + relativity_m, SPEED_OF_LIGHT_MPS * drift + relativity_mps
    # Extrapolation is good to decimetres, except near the perigee of an eccentric orbit.
    sound = (time_s <= node_s[end - 1] + 1) | (length(coefficients[:, -1])[window] < _SMOOTH_M)
    states = States(position_m, velocity_mps, *clocks)
    states.put(~sound, States.unknown(int(np.count_nonzero(~sound))))
    return states
