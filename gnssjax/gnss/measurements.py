"""From observations and orbits to measurements that hold only geometry, the receiver's clock and noise.

Nothing computed for an epoch depends on a later epoch of the log.
"""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss import atmosphere
from gnssjax.gnss.arcs import accumulate
from gnssjax.gnss.blocks import blocks, by_blocks
from gnssjax.gnss.broadcast import States
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import dot, ecef_to_geodetic, enu_axes, geodetic_to_ecef, length, look_angles, rotate_earth
from gnssjax.gnss.orbits import Orbits, nearest_records
from gnssjax.gnss.rows import Floats, Indices, epochs_of, group_median, leave_out
from gnssjax.gnss.signals import frequency_hz
from gnssjax.gnss.sky import NOMINAL_RANGE_M, POSITION, VELOCITY, Sky, has_own_orbits, sky_from_columns, sky_from_orbits
from gnssjax.gnss.snapshot import solve_position, solve_velocity

_log = logging.getLogger(__name__)

SYSTEMS = "GECJRSI"  # `clock_group` is ten times the place in this list, plus the RINEX band
FIX_COLUMNS = ["gps_time_s", "x_m", "y_m", "z_m", "vx_mps", "vy_mps", "vz_mps", "clock_m", "clock_rate_mps"]
_SITE_WINDOW = "30s"
_HEIGHT_RANGE_M = (-3_000, 100_000)


class _View(NamedTuple):
    """How each sight looks from the receiver."""

    states: States  # in the frame of reception
    elevation_deg: Floats
    azimuth_deg: Floats
    ionosphere_m: Floats  # at L1
    troposphere_m: Floats
    carrier_offset_m: Floats  # undoes the steps between ephemerides


def measure(
    observations: pd.DataFrame, orbits: Orbits | None = None, *, min_elevation_deg: float = 0.0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measurements of a log, and its fixes.

    A log that has its own satellite columns (GSDC) needs no `orbits`. Rows that cannot be corrected are counted in the
    measurements' `attrs["left_out"]`. The fixes have `FIX_COLUMNS` and a row for every epoch of the log: a robust
    snapshot in ECEF, or NaN. A measurement's `epoch` is its row there.
    """
    if observations.empty:
        raise InputError("The log holds no observations. Check that the receiver was tracking satellites.")
    if not observations["gps_time_s"].is_monotonic_increasing:
        observations = observations.sort_values("gps_time_s", kind="stable", ignore_index=True)
    epoch, time_s = epochs_of(observations)
    band = _by_category(observations["signal"], "0123456789")
    group = 10 * _by_category(observations["satellite"], SYSTEMS) + band
    own = has_own_orbits(observations)
    if own and orbits is not None:
        _log.warning("The log has its own satellite positions, so the orbit files are not used.")
    sky = sky_from_columns(observations) if own else sky_from_orbits(observations, epoch, band, orbits)

    range_m = _column(observations, "pseudorange_m") + sky.clock_m
    range_m -= np.nan_to_num(_column(observations, "inter_signal_bias_m"))
    lead = sky.lead
    sigma_m = nominal_sigmas(observations.filter(["cn0_dbhz", "pseudorange_sigma_m"]).iloc[lead])[0]
    rough_m = _rough_positions(sky, epoch[lead], len(time_s), range_m[lead], sigma_m, group[lead])
    view = _view(sky, epoch[lead], time_s, rough_m, None if own else range_m[lead], None if own else orbits)

    unusable = {
        "no orbit for the satellite": np.isnan(sky.states.clock_m + sky.states.position_m[:, 0]),
        "satellite marked unhealthy": sky.unhealthy,
        "before the first position fix": np.isnan(view.elevation_deg),
        f"below {min_elevation_deg:g}° of elevation": view.elevation_deg < min_elevation_deg,
    }
    usable = ~np.any(list(unusable.values()), axis=0)
    rows = slice(None) if usable.all() else usable[sky.sight]
    kept = leave_out(observations, {reason: sights[sky.sight] for reason, sights in unusable.items()})
    frequencies = _frequencies_hz(kept, band[rows], orbits)
    columns = {name: kept[name] for name in kept}
    columns |= _corrected(kept, sky.sight[rows], view, sky.clock_m[rows], range_m[rows], frequencies)
    measurements = pd.DataFrame(columns | {"epoch": epoch[rows], "clock_group": group[rows]}, copy=False)
    measurements.attrs = kept.attrs
    return measurements, _fixes(measurements, time_s, rough_m)


def nominal_sigmas(observations: pd.DataFrame) -> tuple[Floats, Floats]:
    """Rough standard deviations of range and range rate: from C/N0, or else the log's own, or else constants."""
    weakness = np.exp(np.log(10) / 20 * (40 - np.clip(_column(observations, "cn0_dbhz"), 10, 50)))

    def sigma(at_40_dbhz: float, reported: str) -> Floats:
        stated = np.nan_to_num(np.maximum(_column(observations, reported), at_40_dbhz / 3), nan=2 * at_40_dbhz)
        return np.where(np.isnan(weakness), stated, at_40_dbhz * weakness)

    return sigma(3.0, "pseudorange_sigma_m"), sigma(0.1, "rate_sigma_mps")


def _column(table: pd.DataFrame, name: str) -> Floats:
    return table[name].to_numpy(np.float64) if name in table else np.full(len(table), np.nan)


def _by_category(labels: pd.Series, initials: str) -> NDArray[np.int8]:
    """The place in `initials` of each label's first character; 0 if it is not there."""
    labels = pd.Categorical(labels)
    return np.array([max(initials.find(label[:1]), 0) for label in labels.categories] + [0], np.int8)[labels.codes]


def _frequencies_hz(observations: pd.DataFrame, band: NDArray, orbits: Orbits | None) -> Floats:
    """The log's frequencies, with missing GLONASS ones filled from the channels in the navigation data."""
    frequencies = _column(observations, "frequency_hz").copy()
    rows = np.flatnonzero(np.isnan(frequencies))
    if len(rows) and orbits is not None and orbits.ephemerides is not None and "channel" in orbits.ephemerides:
        satellite = pd.Categorical(observations["satellite"])[rows]
        record, _ = nearest_records(orbits.ephemerides, satellite, observations["gps_time_s"].to_numpy()[rows])
        channels = np.append(orbits.ephemerides["channel"], np.nan)[record]
        frequencies[rows] = np.where(np.isnan(channels), np.nan, frequency_hz("R", band[rows], channels))
    return frequencies


def _rough_positions(
    sky: Sky, epoch: Indices, n_epochs: int, range_m: Floats, sigma_m: Floats, group: NDArray
) -> Floats:
    """Positions good to tens of metres, from one signal a satellite and no atmosphere; NaN where there is none."""
    satellite_m = rotate_earth(sky.states.position_m, NOMINAL_RANGE_M / SPEED_OF_LIGHT_MPS)
    position_m = np.full((n_epochs, 3), np.nan)
    for clocks in group, np.zeros_like(group):  # where satellites are few, all share one clock
        missing = np.isnan(position_m[:, 0])
        ranges = np.where(missing[epoch] & ~sky.unhealthy, range_m, np.nan)
        if missing.any():
            found = solve_position(epoch, n_epochs, satellite_m, ranges, 3 * sigma_m, clocks, tolerance_m=10).vector
            position_m[missing] = _near_the_ground(found[missing])
    if np.isnan(position_m).all():
        raise InputError(
            "No epoch of the log gives a position: none has consistent pseudoranges of four healthy satellites with "
            "orbits. Check the log's dates, and add navigation or SP3 files for all of its constellations."
        )
    return position_m


def _near_the_ground(position_m: Floats) -> Floats:
    height_m = ecef_to_geodetic(position_m)[2]
    return np.where(((height_m > _HEIGHT_RANGE_M[0]) & (height_m < _HEIGHT_RANGE_M[1]))[:, None], position_m, np.nan)


def _view(
    sky: Sky, epoch: Indices, time_s: Floats, rough_m: Floats, range_m: Floats | None, orbits: Orbits | None
) -> _View:
    # The median of the recent past: one wild fix would put a step in the troposphere, and so in the carrier.
    recent = pd.DataFrame(np.column_stack(ecef_to_geodetic(rough_m)), pd.to_timedelta(time_s - time_s[0], unit="s"))
    lat_deg, lon_deg, height_m = recent.rolling(_SITE_WINDOW).quantile(0.5, "lower").ffill().to_numpy().T
    sites_m, axes = geodetic_to_ecef(lat_deg, lon_deg, height_m), enu_axes(lat_deg, lon_deg)
    zenith_m = atmosphere.zenith_troposphere_m(lat_deg, height_m)

    def look(sights: slice) -> tuple[Floats, ...]:
        now, (position_m, velocity_mps, clock_m, _) = epoch[sights], sky.states.take(sights)
        site_m = sites_m.take(now, axis=0)
        distance_m = length(position_m - site_m)
        if range_m is not None and (undated := np.isnan(range_m[sights])).any():
            # These were dated by a nominal pseudorange. Geometry and the epoch's clock now give the real one.
            receiver_m = group_median(range_m[sights] - length(position_m - rough_m[now]), now)
            excess_m = np.nan_to_num(distance_m + receiver_m - clock_m - NOMINAL_RANGE_M)
            position_m = position_m - velocity_mps * (undated * excess_m / SPEED_OF_LIGHT_MPS)[:, None]
        position_m, velocity_mps = rotate_earth(np.stack([position_m, velocity_mps]), distance_m / SPEED_OF_LIGHT_MPS)
        angles_deg = look_angles(axes.take(now, axis=0), position_m - site_m)
        coefficients = _klobuchar(orbits, time_s[now])
        ionosphere_m = atmosphere.klobuchar_m(coefficients, time_s[now], lat_deg[now], lon_deg[now], *angles_deg)
        troposphere_m = zenith_m[now] * atmosphere.troposphere_mapping(angles_deg[0])
        return position_m, velocity_mps, *angles_deg, ionosphere_m, troposphere_m

    position_m, velocity_mps, elevation_deg, azimuth_deg, ionosphere_m, troposphere_m = by_blocks(look, epoch)
    line_m, step_m = position_m[sky.switches] - sites_m[epoch[sky.switches]], np.zeros(len(epoch))
    step_m[sky.switches] = dot(sky.jump.position_m, line_m) / length(line_m) - sky.jump.clock_m
    states = sky.states._replace(position_m=position_m, velocity_mps=velocity_mps)
    offset_m = accumulate(step_m, sky.satellite.codes)
    return _View(states, elevation_deg, azimuth_deg, ionosphere_m, troposphere_m, offset_m)


def _klobuchar(orbits: Orbits | None, time_s: Floats) -> Floats:
    """The set of coefficients in force: one for all times, or one for each."""
    if orbits is None or orbits.klobuchar is None or not len(orbits.klobuchar):
        return np.array(atmosphere.DEFAULT_KLOBUCHAR)
    sets = orbits.klobuchar[np.argsort(orbits.klobuchar[:, 0], kind="stable")]
    index = np.maximum(np.searchsorted(sets[:, 0], time_s, side="right") - 1, 0)
    return sets[index if np.ptp(index) else index[0], 1:]


def _corrected(
    observations: pd.DataFrame, sight: Indices, view: _View, clock_m: Floats, range_m: Floats, frequencies: Floats
) -> dict[str, Floats]:
    """The columns that measurements add to observations."""
    wavelength_m = SPEED_OF_LIGHT_MPS / frequencies

    def stated_or(name: str, model: Floats) -> Floats:
        return np.where(observations[name].isna(), model, observations[name]) if name in observations else model

    # With no GLONASS channel, the band's centre is near enough for the ionosphere, though not for Doppler or carrier.
    centre_hz = np.where(_by_category(observations["signal"], "12"), 1246e6, 1602e6)
    dispersion = (atmosphere.KLOBUCHAR_FREQUENCY_HZ / np.where(np.isnan(frequencies), centre_hz, frequencies)) ** 2
    ionosphere_m = stated_or("ionosphere_m", view.ionosphere_m[sight] * dispersion)
    troposphere_m = stated_or("troposphere_m", view.troposphere_m[sight])
    clock_rate_mps = view.states.clock_rate_mps[sight]
    carrier_m = _column(observations, "carrier_cycles") * wavelength_m
    carrier_m += (view.states.clock_m + view.carrier_offset_m)[sight]
    return {
        "frequency_hz": frequencies,
        **{name: axis[sight] for name, axis in zip(POSITION, view.states.position_m.T, strict=True)},
        **{name: axis[sight] for name, axis in zip(VELOCITY, view.states.velocity_mps.T, strict=True)},
        "sat_clock_m": clock_m,
        "sat_clock_rate_mps": clock_rate_mps,
        "ionosphere_m": ionosphere_m,
        "troposphere_m": troposphere_m,
        "elevation_deg": view.elevation_deg[sight],
        "azimuth_deg": view.azimuth_deg[sight],
        "corrected_range_m": range_m - ionosphere_m - troposphere_m,
        "corrected_rate_mps": clock_rate_mps - _column(observations, "doppler_hz") * wavelength_m,
        "corrected_carrier_m": carrier_m + ionosphere_m - troposphere_m,
    }


def _fixes(table: pd.DataFrame, time_s: Floats, rough_m: Floats) -> pd.DataFrame:
    fixes, epoch = np.full((len(time_s), len(FIX_COLUMNS)), np.nan), table["epoch"].to_numpy()
    fixes[:, 0] = time_s
    for rows in blocks(epoch) if len(table) else ():
        epochs = slice(epoch[rows.start], epoch[rows.stop - 1] + 1)
        fixes[epochs, 1:] = _snapshots(table.iloc[rows], epoch[rows] - epochs.start, rough_m[epochs])
    return pd.DataFrame(fixes, columns=FIX_COLUMNS)


def _snapshots(table: pd.DataFrame, epoch: Indices, rough_m: Floats) -> Floats:
    sigma_m, sigma_mps = nominal_sigmas(table)
    group, satellite_m = table["clock_group"].to_numpy(), table[POSITION].to_numpy()
    range_m, rate_mps = table["corrected_range_m"].to_numpy(), table["corrected_rate_mps"].to_numpy()
    position = solve_position(epoch, len(rough_m), satellite_m, range_m, sigma_m, group, start_m=rough_m)
    position_m = _near_the_ground(position.vector)
    line_m = satellite_m - position_m[epoch]
    direction = line_m / length(line_m)[:, None]
    velocity = solve_velocity(epoch, len(rough_m), direction, table[VELOCITY].to_numpy(), rate_mps, sigma_mps)
    clock_m = np.where(np.isnan(position_m[:, 0]), np.nan, position.clock)
    return np.column_stack([position_m, velocity.vector, clock_m, velocity.clock])
