"""What a receiver makes of the rays that reach it: C/N0, tracking errors, outages and cycle slips."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from gnssjax.gnss.frames import Floats, dot
from gnssjax.simulate.rays import Rays

_AVERAGING_S = 0.3  # of the code loop and the C/N0 estimate
_MULTIPATH_S, _FADING_S, _ECHO_SPREAD_DB = 25.0, 8.0, 2.0


@dataclass(frozen=True)
class Receiver:
    """A receiver with its antenna. The defaults are a dual-frequency phone's. Noises are at 45 dB-Hz.

    Attributes:
        signals: constellation letter and RINEX signal of all that it tracks.
        zenith_dbhz, horizon_dbhz: C/N0 of a clear signal.
        fading_db: slow random changes of C/N0.
        code_floor_dbhz, carrier_floor_dbhz: below these, code and carrier are lost.
        code_noise_m, rate_noise_mps, carrier_noise_m: white noise.
        multipath_m: diffuse code multipath, correlated over 25 s.
        echo_loss_db: what a reflection loses at the wall and in the antenna, on average.
        correlator_chips: early-to-late spacing, which bounds the code error from a weaker ray.
        slips_per_s: slips of a strong carrier. They grow frequent towards the carrier floor.
        unflagged_slips: the share of those slips that get no loss-of-lock flag.
        clock_drift_mps, clock_wander_mps: spread of the clock's drift, and its random walk in one second.
        signal_bias_m: spread of the constant delay of each signal.
    """

    signals: tuple[str, ...] = ("G1C", "G5Q", "E1C", "E5Q", "C2I", "R1C", "J1C", "J5Q")
    zenith_dbhz: float = 43.0
    horizon_dbhz: float = 32.0
    fading_db: float = 2.5
    code_floor_dbhz: float = 18.0
    carrier_floor_dbhz: float = 26.0
    code_noise_m: float = 1.5
    rate_noise_mps: float = 0.02
    carrier_noise_m: float = 0.002
    multipath_m: float = 0.8
    echo_loss_db: float = 7.0
    correlator_chips: float = 0.3
    slips_per_s: float = 0.003
    unflagged_slips: float = 0.1
    clock_drift_mps: float = 50.0
    clock_wander_mps: float = 0.15
    signal_bias_m: float = 5.0


RECEIVERS = {
    "phone": Receiver(),
    "survey": Receiver(
        signals=("G1C", "G2W", "G5Q", "E1C", "E5Q", "E7Q", "C2I", "C6I", "R1C", "R2C", "J1C", "J2L", "J5Q"),
        zenith_dbhz=51.0,
        horizon_dbhz=36.0,
        fading_db=0.5,
        code_floor_dbhz=26.0,
        carrier_floor_dbhz=28.0,
        code_noise_m=0.15,
        rate_noise_mps=0.01,
        carrier_noise_m=0.001,
        multipath_m=0.2,
        echo_loss_db=14.0,
        correlator_chips=0.05,
        slips_per_s=1e-5,
        unflagged_slips=0.0,
        clock_drift_mps=1.0,
        clock_wander_mps=0.005,
        signal_bias_m=1.0,
    ),
}


class Tracking(NamedTuple):
    """For each [epoch, track]: what tracking adds to range, carrier and rate. NaN where it has lost them."""

    cn0_dbhz: Floats
    code_m: Floats
    carrier_m: Floats  # with its ambiguity
    rate_mps: Floats
    loss_of_lock: Floats


def correlated(rng: np.random.Generator, shape: tuple[int, ...], steps: float) -> Floats:
    """Stationary Gauss-Markov noise of unit variance along the first axis, with a time constant in `steps`."""
    memory = np.exp(-1 / steps)
    noise = rng.standard_normal(shape)
    noise[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=0)


def _knife_edge_db(detour_m: Floats, wavelength_m: Floats) -> Floats:
    """Diffraction loss behind an edge, in the approximation of ITU-R P.526."""
    depth = 2 * np.sqrt(detour_m / wavelength_m) - 0.1
    return np.where(detour_m > 0, 6.9 + 20 * np.log10(np.hypot(depth, 1) + depth), 0)


def track(
    receiver: Receiver,
    rays: Rays,
    direction: Floats,
    velocity_mps: Floats,
    wall_loss_db: Floats,
    wavelength_m: Floats,
    chip_m: Floats,
    interval_s: float,
    rng: np.random.Generator,
) -> Tracking:
    """Track the stronger of two rays, disturbed by the weaker. Arrays are [epoch, track]; a track is one signal."""
    shape = rays.detour_m.shape
    clear_dbhz = receiver.horizon_dbhz + (receiver.zenith_dbhz - receiver.horizon_dbhz) * direction[..., 2]
    clear_dbhz += receiver.fading_db * correlated(rng, shape, _FADING_S / interval_s)
    direct_db, echoes = _knife_edge_db(rays.detour_m, wavelength_m), np.isfinite(rays.echo_m)
    echo_db = np.where(echoes, np.maximum(receiver.echo_loss_db + wall_loss_db, 1), np.inf)
    on_echo, echo_m = echo_db < direct_db, np.where(echoes, rays.echo_m, 0)
    direct_mps, echo_mps = (dot(direction - ray, velocity_mps[:, None]) for ray in (rays.direct, rays.echo))
    path_m, path_mps = np.where(on_echo, echo_m, rays.detour_m), np.where(on_echo, echo_mps, direct_mps)

    # The weaker ray counts for less once it is a chip away, or when motion spins its phase faster than the loops.
    lag_m = np.where(on_echo, -1, 1) * (echo_m - rays.detour_m)
    ratio = np.minimum(10 ** (-np.abs(echo_db - direct_db) / 20), 0.8) * np.maximum(1 - np.abs(lag_m) / chip_m, 0)
    phase = 2 * np.pi * lag_m / wavelength_m
    beat = ratio / np.hypot(1, np.pi * _AVERAGING_S * (echo_mps - direct_mps) / wavelength_m)
    in_phase, quadrature = 1 + beat * np.cos(phase), beat * np.sin(phase)
    limit_m = ratio * receiver.correlator_chips * chip_m / 2
    averaged = (ratio**2 - beat**2) / (1 + ratio**2)  # what is left when the phase averages out: power-weighted delay
    specular_m = np.clip(lag_m * ((in_phase - 1) / in_phase + averaged), -limit_m, limit_m)
    cn0_dbhz = clear_dbhz - np.minimum(direct_db, echo_db) + 10 * np.log10(in_phase**2 + quadrature**2)

    weakness, sharpness = 10 ** ((45 - cn0_dbhz) / 20), np.sqrt(chip_m / 293)
    diffuse_m = receiver.multipath_m * np.sqrt(weakness) * correlated(rng, shape, _MULTIPATH_S / interval_s)
    code_m = path_m + specular_m + sharpness * (diffuse_m + receiver.code_noise_m * weakness * _noise(rng, shape))
    rate_mps = path_mps + receiver.rate_noise_mps * weakness * _noise(rng, shape)
    carrier_m = path_m + wavelength_m * np.arctan2(quadrature, in_phase) / (2 * np.pi)
    carrier_m += receiver.carrier_noise_m * np.sqrt(weakness) * rng.standard_normal(shape)

    tracked = (cn0_dbhz > receiver.code_floor_dbhz) & (direction[..., 2] > np.sin(np.radians(3)))
    locked = tracked & (cn0_dbhz > receiver.carrier_floor_dbhz)
    source = np.where(locked, np.where(on_echo, rays.wall, -1), -2)
    relocked = np.diff(source, axis=0, prepend=source[:1]) != 0
    slips_per_s = receiver.slips_per_s + 0.1 * np.exp(np.minimum(receiver.carrier_floor_dbhz - cn0_dbhz, 0))
    slipped = rng.random(shape) < -np.expm1(-slips_per_s * interval_s)
    flagged = relocked | (slipped & (rng.random(shape) >= receiver.unflagged_slips))
    jumps = (relocked | slipped) * rng.integers(1, 20, shape) * rng.choice([-1, 1], shape)
    carrier_m += wavelength_m * (rng.integers(-1000, 1000, shape[1]) + np.cumsum(jumps, axis=0))
    return Tracking(
        cn0_dbhz, np.where(tracked, code_m, np.nan), np.where(locked, carrier_m, np.nan), rate_mps, flagged & locked
    )


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """White noise of unit variance, with the heavy tails of Student's t with 6 degrees of freedom."""
    return rng.standard_t(6, shape) * np.sqrt(4 / 6)


def wall_losses_db(count: int, rng: np.random.Generator) -> Floats:
    """How much more each wall absorbs than the average. One more entry, zero, stands for no wall."""
    return np.append(rng.normal(0, _ECHO_SPREAD_DB, count), 0)
