"""Satellite positions and clocks from tabulated (SP3) orbits."""

import numpy as np
import pandas as pd

from gnssjax.gnss.broadcast import States
from gnssjax.gnss.constants import EARTH_ROTATION_RADPS, SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import Floats, dot, length, rotate_earth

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
    product = product[product["x_m"].notna()]
    nodes_of = product.groupby("satellite", observed=True).indices
    node_s, clock_s = product["gps_time_s"].to_numpy(), product["clock_s"].to_numpy()
    position_m = product[["x_m", "y_m", "z_m"]].to_numpy()
    for code in np.unique(satellite.codes):
        nodes = nodes_of.get(satellite.categories[code], ())
        if len(nodes) >= _NODES:
            rows = np.flatnonzero(satellite.codes == code)
            states.put(rows, _interpolate(node_s[nodes], position_m[nodes], clock_s[nodes], time_s[rows]))
    return states


def _interpolate(node_s: Floats, node_m: Floats, node_clock_s: Floats, time_s: Floats) -> States:
    """One satellite's states."""
    interval_s = np.median(np.diff(node_s))
    run = np.r_[0, np.cumsum(np.diff(node_s) > 1.5 * interval_s)]  # stretches with no gap
    before = np.maximum(np.searchsorted(node_s, time_s, side="right") - 1, 0)
    since_s = time_s - node_s[before]
    first, end = np.searchsorted(run, run)[before], np.searchsorted(run, run, side="right")[before]
    reach_s = np.where((before == end - 1) & (end < len(node_s)), 1.0, interval_s)
    rows = np.flatnonzero((end - first >= _NODES) & (since_s >= -1) & (since_s <= reach_s))
    before, first, end, time_s = before[rows], first[rows], end[rows], time_s[rows]

    # One polynomial a window, fitted in the non-rotating frame of its middle node, where the orbit is smoothest.
    starts, window = np.unique(np.clip(before - _NODES // 2, first, end - _NODES), return_inverse=True)
    nodes = starts[:, None] + np.arange(_NODES)
    middle_s, scale_s = node_s[starts + _NODES // 2], interval_s * (_NODES // 2)
    offset_s = node_s[nodes] - middle_s[:, None]
    powers = (offset_s / scale_s)[..., None] ** np.arange(_NODES)
    coefficients = np.linalg.solve(powers, rotate_earth(node_m[nodes], -offset_s))
    elapsed_s = time_s - middle_s[window]
    position, slope = np.zeros((2, 3, len(rows)))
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
    states = States.unknown(len(since_s))
    states.put(rows[sound], States(position_m, velocity_mps, *clocks).take(sound))
    return states
