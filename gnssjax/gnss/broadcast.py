"""Satellite positions and clocks from broadcast ephemerides, by each system's interface control document."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.gnss.blocks import blocks
from gnssjax.gnss.constants import EARTH_ROTATION_RADPS, SPEED_OF_LIGHT_MPS
from gnssjax.gnss.rows import Floats, Indices
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, WEEK_S

GLONASS_STATE = ["x_m", "y_m", "z_m", "vx_mps", "vy_mps", "vz_mps"]
GLONASS_PULL = ["ax_mps2", "ay_mps2", "az_mps2"]  # of the Sun and the Moon
_GM_GPS, _GM_OTHERS = 3.986005e14, 3.986004418e14
_ROTATION_BEIDOU_GLONASS_RADPS = 7.292115e-5
_GLONASS_GM, _GLONASS_J2, _GLONASS_RADIUS_M, _GLONASS_STEP_S = 3.9860044e14, 1.0826257e-3, 6_378_136.0, 60.0
_GEOSTATIONARY = [f"C{number:02}" for number in (*range(1, 6), *range(59, 64))]


class States(NamedTuple):
    """ECEF states, in the frame of their own instant. Clocks include relativity, and are added to a pseudorange."""

    position_m: Floats
    velocity_mps: Floats
    clock_m: Floats
    clock_rate_mps: Floats

    @classmethod
    def unknown(cls, count: int) -> "States":
        """States that are all NaN."""
        return cls(*(np.full(shape, np.nan) for shape in ((count, 3), (count, 3), count, count)))

    def take(self, rows: NDArray | slice) -> "States":
        """A selection of rows."""
        return States(*(part[rows] for part in self))

    def put(self, rows: NDArray, states: "States") -> None:
        """Overwrite a selection of rows."""
        for part, values in zip(self, states, strict=True):
            part[rows] = values


def broadcast_states(ephemerides: pd.DataFrame, record: Indices, time_s: Floats) -> States:
    """States at GPS times `time_s`, each from the row of `ephemerides` given by `record`. Group delay is left out."""
    states = States.unknown(len(record))
    glonass = ephemerides["satellite"].str.startswith("R").to_numpy(bool)[record]
    for rows, model in (np.flatnonzero(glonass), glonass_states), (np.flatnonzero(~glonass), kepler_states):
        for block in blocks(rows) if len(rows) else ():
            states.put(rows[block], model(ephemerides, record[rows[block]], time_s[rows[block]]))
    return states


def kepler_states(ephemerides: pd.DataFrame, record: Indices, time_s: Floats) -> States:
    """`broadcast_states` for GPS, QZSS, Galileo and BeiDou (IS-GPS-200, table 20-IV, and its derivative)."""

    def field(name: str) -> Floats:
        return ephemerides[name].to_numpy(np.float64)[record]

    satellite = ephemerides["satellite"]
    beidou = satellite.str.startswith("C").to_numpy(bool)
    root_gm = np.sqrt(np.where(satellite.str.startswith(("G", "J")), _GM_GPS, _GM_OTHERS))[record]
    rotation = np.where(beidou, _ROTATION_BEIDOU_GLONASS_RADPS, EARTH_ROTATION_RADPS)[record]
    week_s = ((ephemerides["toe_s"].to_numpy() - BEIDOU_BEHIND_GPS_S * beidou) % WEEK_S)[record]
    geostationary = satellite.isin(_GEOSTATIONARY).to_numpy()[record]

    age_s, e, sqrt_a = time_s - field("toe_s"), field("e"), field("sqrt_a")
    a = sqrt_a**2
    motion = root_gm / (a * sqrt_a) + field("delta_n_radps")
    mean = field("m0_rad") + motion * age_s
    anomaly = mean + e * np.sin(mean)
    for _ in range(2):  # Halley's method: exact to rounding for any navigation satellite's eccentricity
        e_sin = e * np.sin(anomaly)
        miss, slope = anomaly - e_sin - mean, 1 - e * np.cos(anomaly)
        anomaly -= miss / (slope - miss * e_sin / (2 * slope))
    sin_e, cos_e = np.sin(anomaly), np.cos(anomaly)
    ratio, root = 1 - e * cos_e, np.sqrt(1 - e**2)
    anomaly_rate = motion / ratio
    latitude, latitude_rate = np.arctan2(root * sin_e, cos_e - e) + field("omega_rad"), anomaly_rate * root / ratio
    sin2, cos2 = np.sin(2 * latitude), np.cos(2 * latitude)

    def perturbed(value: Floats, rate: Floats, name: str) -> tuple[Floats, Floats]:
        sine, cosine = field(name + "s"), field(name + "c")
        return value + sine * sin2 + cosine * cos2, rate + 2 * latitude_rate * (sine * cos2 - cosine * sin2)

    u, u_rate = perturbed(latitude, latitude_rate, "cu")
    r, r_rate = perturbed(a * ratio, a * e * sin_e * anomaly_rate, "cr")
    i, i_rate = perturbed(field("i0_rad") + field("idot_radps") * age_s, field("idot_radps"), "ci")
    node_rate = field("omega_dot_radps") - rotation * ~geostationary
    node = field("omega0_rad") + node_rate * age_s - rotation * week_s

    x, y, vx, vy = _turned((r, 0.0, r_rate, 0.0), u, u_rate)
    y, z, vy, vz = _turned((y, 0.0, vy, 0.0), i, i_rate)
    x, y, vx, vy = _turned((x, y, vx, vy), node, node_rate)
    # BeiDou describes its geostationary orbits in a non-rotating frame that is tilted by 5°.
    g = np.flatnonzero(geostationary)
    y[g], z[g], vy[g], vz[g] = _turned((y[g], z[g], vy[g], vz[g]), np.radians(5), 0.0)
    x[g], y[g], vx[g], vy[g] = _turned((x[g], y[g], vx[g], vy[g]), -rotation[g] * age_s[g], -rotation[g])

    since_s, af1, af2 = time_s - field("toc_s"), field("af1"), field("af2")
    relativity_m = -2 * root_gm * sqrt_a * e / SPEED_OF_LIGHT_MPS
    return States(
        np.stack([x, y, z], axis=-1),
        np.stack([vx, vy, vz], axis=-1),
        SPEED_OF_LIGHT_MPS * (field("af0_s") + since_s * (af1 + since_s * af2)) + relativity_m * sin_e,
        SPEED_OF_LIGHT_MPS * (af1 + 2 * since_s * af2) + relativity_m * cos_e * anomaly_rate,
    )


def _turned(state: tuple, angle: Floats | float, rate: Floats | float) -> tuple[Floats, Floats, Floats, Floats]:
    """A plane point and its velocity, turned anticlockwise by a changing angle."""
    x, y, vx, vy = state
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = cos * x - sin * y, sin * x + cos * y
    return x, y, cos * vx - sin * vy - rate * y, sin * vx + cos * vy + rate * x


def glonass_states(ephemerides: pd.DataFrame, record: Indices, time_s: Floats) -> States:
    """`broadcast_states` for GLONASS, by Runge-Kutta integration. Its broadcast clock already includes relativity."""
    used, index = np.unique(record, return_inverse=True)
    records = ephemerides.iloc[used]
    age_s = time_s - records["toe_s"].to_numpy()[index]
    steps = np.round(age_s / _GLONASS_STEP_S).astype(np.intp)

    # Each record is integrated once, both ways, to whole steps. A row then needs one short step of its own.
    pull = records[GLONASS_PULL].to_numpy().T
    nodes = [np.repeat(records[GLONASS_STATE].to_numpy().T[:, None], 2, axis=1)]
    for _ in range(np.abs(steps).max(initial=0)):
        nodes.append(_runge_kutta(nodes[-1], pull[:, None], np.array([[_GLONASS_STEP_S], [-_GLONASS_STEP_S]])))
    nearest = np.stack(nodes, axis=1)[:, np.abs(steps), (steps < 0).astype(np.intp), index]
    state = _runge_kutta(np.ascontiguousarray(nearest), pull[:, index], age_s - steps * _GLONASS_STEP_S)

    clock_m, rate_mps = (SPEED_OF_LIGHT_MPS * records[name].to_numpy()[index] for name in ("af0_s", "af1"))
    return States(state[:3].T, state[3:].T, clock_m + rate_mps * age_s, rate_mps)


def _runge_kutta(state: Floats, pull: Floats, step_s: Floats) -> Floats:
    k1 = _glonass_motion(state, pull)
    k2 = _glonass_motion(state + k1 * (step_s / 2), pull)
    k3 = _glonass_motion(state + k2 * (step_s / 2), pull)
    k4 = _glonass_motion(state + k3 * step_s, pull)
    return state + (k1 + 2 * (k2 + k3) + k4) * (step_s / 6)


def _glonass_motion(state: Floats, pull: Floats) -> Floats:
    """The time derivative of position and velocity in the rotating frame, under gravity with J2."""
    x, y, z, vx, vy, vz = state
    r2, spin = x * x + y * y + z * z, _ROTATION_BEIDOU_GLONASS_RADPS
    central = _GLONASS_GM / (r2 * np.sqrt(r2))
    oblate = 1.5 * _GLONASS_J2 * _GLONASS_RADIUS_M**2 * central / r2
    gravity = -central - oblate * (1 - 5 * z * z / r2)
    ax = (gravity + spin**2) * x + 2 * spin * vy + pull[0]
    ay = (gravity + spin**2) * y - 2 * spin * vx + pull[1]
    return np.array([vx, vy, vz, ax, ay, (gravity - 2 * oblate) * z + pull[2]])
