"""Whole simulated recordings: a drive or a static site, as tables and as files."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from gnssjax.exceptions import InputError
from gnssjax.gnss import atmosphere
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import Floats, dot, ecef_to_geodetic, enu_axes, geodetic_to_ecef, look_angles
from gnssjax.gnss.group_delay import group_delays_m
from gnssjax.gnss.orbits import Orbits
from gnssjax.gnss.signals import frequency_hz
from gnssjax.io.files import PathLike, make_folder
from gnssjax.io.rinex_write import write_navigation, write_observations
from gnssjax.io.tables import write_table
from gnssjax.simulate.constellations import simulate_orbits
from gnssjax.simulate.rays import Rays, cast
from gnssjax.simulate.receivers import RECEIVERS, Receiver, correlated, track, wall_losses_db
from gnssjax.simulate.streets import CITIES, City, drive_through
from gnssjax.simulate.view import satellites_in_view

_Preset = TypeVar("_Preset")
_ORIGIN = (37.4, -122.1, 10.0)
_START_S = 1_400_004_000.0  # 2024-05-17 18:00 GPS time
_ORBIT_ERROR_M, _IONOSPHERE_ERROR, _TROPOSPHERE_ERROR, _SLOW_ERROR_S = 0.4, 0.15, 0.02, 7200.0
# Millions of chips a second, by constellation and band; the rest have 10.23.
_CHIP_RATES = {"G1": 1.023, "J1": 1.023, "J2": 1.023, "E1": 2.046, "C1": 2.046, "C2": 2.046, "R1": 0.511, "R2": 0.511}


@dataclass(frozen=True, eq=False)
class Recording:
    """A simulated log, with what a real one never tells.

    Attributes:
        observations: as `read_observations` gives them.
        orbits: the broadcast ephemerides.
        truth: `gps_time_s`, `lat_deg`, `lon_deg` and `height_m` at every epoch.
        causes: for each row of `observations`, `line_of_sight`, `elevation_deg`, `azimuth_deg`, and `error_m`,
            the pseudorange error from blockage, multipath and noise.
        walls: rows of east and north of both ends, and height, in metres about the origin.
    """

    observations: pd.DataFrame
    orbits: Orbits
    truth: pd.DataFrame
    causes: pd.DataFrame
    walls: Floats


class RecordingFiles(NamedTuple):
    """Where `write_recording` put each part."""

    observations: Path
    navigation: Path
    truth: Path


def simulate_drive(
    *,
    seed: int,
    city: str | City = "urban",
    receiver: str | Receiver = "phone",
    duration_s: float = 600.0,
    interval_s: float = 1.0,
    origin: tuple[float, float, float] = _ORIGIN,
    start_s: float = _START_S,
) -> Recording:
    """A vehicle's log. `city` is "open_sky", "suburb", "urban" or "canyon"; `receiver` is "phone" or "survey".

    `origin` is latitude, longitude and height, and `start_s` GPS time. One seed gives one sky, route and city,
    whatever the receiver.
    """
    scene_rng, rng = np.random.default_rng(seed).spawn(2)
    elapsed_s = _epochs(duration_s, interval_s)
    local_m, velocity_mps, walls = drive_through(_preset(city, CITIES), elapsed_s, scene_rng)
    return _record(local_m, velocity_mps, walls, _preset(receiver, RECEIVERS), start_s + elapsed_s, origin, rng)


def simulate_site(
    *,
    seed: int,
    walls: ArrayLike = (),
    receiver: str | Receiver = "survey",
    duration_s: float = 6 * 3600.0,
    interval_s: float = 30.0,
    origin: tuple[float, float, float] = _ORIGIN,
    start_s: float = _START_S,
) -> Recording:
    """The log of an antenna that stands at `origin`.

    Each of `walls` is `(east1, north1, east2, north2, height)` in metres from the antenna.
    """
    walls = np.atleast_2d(np.asarray(walls, np.float64)) if np.size(walls) else np.empty((0, 5))
    shaped = walls.shape[1:] == (5,) and np.isfinite(walls).all()
    if not shaped or (walls[:, 4] <= 0).any() or (walls[:, :2] == walls[:, 2:4]).all(axis=1).any():
        raise InputError("Give each wall as (east1, north1, east2, north2, height), with a length and a height.")
    time_s = start_s + _epochs(duration_s, interval_s)
    still = np.zeros((len(time_s), 3))
    return _record(still, still, walls, _preset(receiver, RECEIVERS), time_s, origin, np.random.default_rng(seed))


def write_recording(recording: Recording, folder: PathLike, name: str = "simulated") -> RecordingFiles:
    """Write `NAME.obs` and `NAME.nav` (RINEX 3.04) and `NAME_truth.csv`. The folder is made if it is missing."""
    make_folder(folder)
    files = RecordingFiles(*(Path(folder, name + ending) for ending in (".obs", ".nav", "_truth.csv")))
    rough_m = geodetic_to_ecef(*recording.truth.iloc[0, 1:]).round(-2)  # no better, or it would give the truth away
    write_observations(recording.observations, files.observations, position_m=rough_m, marker="SIMULATED")
    write_navigation(recording.orbits, files.navigation)
    write_table(recording.truth, files.truth)
    return files


def _preset(choice: str | _Preset, presets: dict[str, _Preset]) -> _Preset:
    if isinstance(choice, str) and choice not in presets:
        raise InputError(f"{choice!r} is not known. Choose one of {', '.join(presets)}.")
    return presets[choice] if isinstance(choice, str) else choice


def _epochs(duration_s: float, interval_s: float) -> Floats:
    if not 0 < 2 * interval_s <= duration_s < np.inf:
        raise InputError(f"{duration_s} s at intervals of {interval_s} s is no recording. Ask for two epochs or more.")
    return interval_s * np.arange(int(duration_s / interval_s + 1e-9), dtype=np.float64)


def _clock(receiver: Receiver, time_s: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Bias in metres and its rate, which walks at random. The bias is the exact integral of that walk."""
    step_s, (first, second) = np.diff(time_s), rng.standard_normal((2, len(time_s) - 1))
    walk_mps = receiver.clock_wander_mps * np.sqrt(step_s)
    rate_mps = np.cumsum(np.r_[rng.normal(0, receiver.clock_drift_mps), walk_mps * first])
    gain_m = step_s * ((rate_mps[1:] + rate_mps[:-1]) / 2 + walk_mps * second / np.sqrt(12))
    return np.cumsum(np.r_[rng.normal(0, 100), gain_m]), rate_mps


def _record(
    local_m: Floats,
    velocity_mps: Floats,
    walls: Floats,
    receiver: Receiver,
    time_s: Floats,
    origin: tuple[float, float, float],
    rng: np.random.Generator,
) -> Recording:
    if not (np.isfinite([*origin, time_s[0]]).all() and abs(origin[0]) <= 90):
        raise InputError(f"The origin {origin} or the start is impossible. Give latitude, longitude and height.")
    if not receiver.signals or any(len(name) != 3 or name[0] not in "GECJR" for name in receiver.signals):
        raise InputError(f"Cannot simulate {receiver.signals}. Name signals like 'G1C', of G, E, C, J or R.")
    orbit_rng, wall_rng, rng = rng.spawn(3)
    interval_s, axes = time_s[1] - time_s[0], enu_axes(*origin[:2])
    position_m = geodetic_to_ecef(*origin) + local_m @ axes
    lat_deg, lon_deg, height_m = ecef_to_geodetic(position_m)
    clock_m, clock_mps = _clock(receiver, time_s, rng)
    orbits = simulate_orbits(time_s[0], time_s[-1], "".join(name[0] for name in receiver.signals), orbit_rng)
    sky = satellites_in_view(orbits, time_s, clock_m / SPEED_OF_LIGHT_MPS, position_m, axes[2])
    direction = sky.direction @ axes.T
    rays = cast(walls, local_m, direction)

    # Slow errors that no broadcast model removes.
    elevation_deg, azimuth_deg = look_angles(enu_axes(lat_deg, lon_deg)[:, None], sky.direction)
    slow = _slow_errors(time_s, len(sky.records), rng)
    site = (time_s[:, None], lat_deg[:, None], lon_deg[:, None])
    ionosphere_m = atmosphere.klobuchar_m(atmosphere.DEFAULT_KLOBUCHAR, *site, elevation_deg, azimuth_deg)
    ionosphere_m *= 1 + _IONOSPHERE_ERROR * slow[0]
    troposphere_m = atmosphere.troposphere_m(lat_deg[:, None], height_m[:, None], elevation_deg)
    range_m = sky.range_m + clock_m[:, None] + _ORBIT_ERROR_M * slow[1]
    range_m += troposphere_m * (1 + rng.normal(0, _TROPOSPHERE_ERROR))
    rate_mps = sky.rate_mps - dot(direction, velocity_mps[:, None]) + clock_mps[:, None]

    # From here on the second axis counts tracks: each signal of each satellite.
    names, signals = sky.records["satellite"].to_numpy("U3"), np.unique(receiver.signals)
    of, kind = np.nonzero(names.astype("U1")[:, None] == signals.astype("U1"))
    band = np.array([int(name[1]) for name in signals])[kind]
    channel = sky.records.reindex(columns=["channel"]).to_numpy()[of, 0]
    carrier_hz = frequency_hz(names[of].astype("U1"), band, channel)
    if np.isnan(carrier_hz).any():
        raise InputError(f"{signals[kind[np.isnan(carrier_hz)][0]]} is no signal. Use RINEX's band numbers.")
    wavelength_m = SPEED_OF_LIGHT_MPS / carrier_hz
    chip_m = SPEED_OF_LIGHT_MPS / 1e6 / np.array([_CHIP_RATES.get(name[:2], 10.23) for name in signals])[kind]
    rays = Rays._make(part[:, of] for part in rays)
    loss_db = wall_losses_db(len(walls), wall_rng)[rays.wall]
    tracking = track(receiver, rays, direction[:, of], velocity_mps, loss_db, wavelength_m, chip_m, interval_s, rng)
    ionosphere_m = ionosphere_m[:, of] * (atmosphere.KLOBUCHAR_FREQUENCY_HZ / carrier_hz) ** 2
    delay_m = group_delays_m(sky.records)[of, band] + rng.normal(0, receiver.signal_bias_m, len(signals))[kind]

    epoch, column = seen = np.nonzero(np.isfinite(tracking.code_m))
    observations = pd.DataFrame(
        {
            "gps_time_s": time_s[epoch],
            "satellite": pd.Categorical(names[of])[column].remove_unused_categories(),
            "signal": pd.Categorical([name[1:] for name in signals[kind]])[column].remove_unused_categories(),
            "frequency_hz": carrier_hz[column],
            "pseudorange_m": (range_m[:, of] + ionosphere_m + delay_m + tracking.code_m)[seen],
            "carrier_cycles": ((range_m[:, of] - ionosphere_m + tracking.carrier_m) / wavelength_m)[seen],
            "doppler_hz": (-(rate_mps[:, of] + tracking.rate_mps) / wavelength_m)[seen],
            "cn0_dbhz": tracking.cn0_dbhz[seen].round(1),
            "loss_of_lock": tracking.loss_of_lock[seen].astype(np.uint8),
        }
    )
    causes = pd.DataFrame(
        {
            "line_of_sight": rays.detour_m[seen] == 0,
            "elevation_deg": elevation_deg[epoch, of[column]],
            "azimuth_deg": azimuth_deg[epoch, of[column]],
            "error_m": tracking.code_m[seen],
        }
    )
    truth = pd.DataFrame({"gps_time_s": time_s, "lat_deg": lat_deg, "lon_deg": lon_deg, "height_m": height_m})
    return Recording(observations, orbits, truth, causes, walls)


def _slow_errors(time_s: Floats, satellites: int, rng: np.random.Generator) -> Floats:
    """Two sets [epoch, satellite] of unit variance, smooth enough to leave no noise in the carrier."""
    knots_s = np.arange(time_s[0], time_s[-1] + _SLOW_ERROR_S / 4, _SLOW_ERROR_S / 8)
    return np.moveaxis(CubicSpline(knots_s, correlated(rng, (len(knots_s), 2, satellites), 8))(time_s), 1, 0)
