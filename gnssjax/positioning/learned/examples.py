"""Training examples: stretches of recordings, each altered to look as if another receiver had made it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.residuals import true_positions
from gnssjax.positioning.epochs import (
    CARRIER,
    CODE,
    LANES_PER_GROUP,
    RATE,
    Epochs,
    Values,
    lay_out,
    local_axes,
    reference_track,
)
from gnssjax.positioning.kalman import Gaussian
from gnssjax.positioning.robust import RobustSettings, Round
from gnssjax.positioning.settings import last_round

# One shape, so that one compilation serves every recording. With Doppler, the smoother averages ranges over minutes.
LENGTH, LANES = 384, 32
_FARTHEST_M = 1000.0  # A reference this far from the truth teaches nothing.
_LONGEST_ARM_M = 2.0
_TWIST_CHANCE = 0.85
_GAIN_SPREAD = 0.3  # of the log of the factor on each kind of error
_BY_KIND = ("residual", "valid")  # arrays whose first axis is the kind of measurement


class Drive(NamedTuple):
    """A recording with its truth."""

    name: str
    measurements: pd.DataFrame
    fixes: pd.DataFrame
    truth: pd.DataFrame


class Example(NamedTuple):
    """A stretch, as `robust` leaves it."""

    epochs: Epochs
    robust: Round  # its last, without the covariance
    target_m: Float[Values, "epoch 3"]  # the truth's offset from the reference; NaN where unknown
    recorded: Bool[Values, ""]  # False if simulated


class Source(NamedTuple):
    """A whole recording's arrays, to cut examples from."""

    epochs: Epochs
    state: Float[Values, "epoch 3 3"]  # the antenna's offset, velocity and displacement, as nearly as they are known
    known: Bool[Values, "epoch 3"]  # where the truth gives the offset
    recorded: bool  # False if simulated


def true_offsets(drive: Drive, reference_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """The truth, east, north and up of the reference at each epoch; NaN where it is unknown."""
    target_m = np.einsum("nij,nj->ni", local_axes(reference_m), true_positions(drive.fixes, drive.truth) - reference_m)
    target_m[~(np.hypot(*target_m.T[:2]) < _FARTHEST_M)] = np.nan
    if np.isnan(target_m).all():
        raise InputError("The truth is never at the time and place of a fix. Give the truth of this recording.")
    if drive.truth["height_m"].isna().all():
        target_m[:, 2] = np.nan
    return target_m


def _lever_arm(error_m: NDArray, velocity_mps: NDArray) -> NDArray:
    """The part of a track's errors that is fixed in the vehicle: the truth's antenna is seldom the receiver's."""
    course = velocity_mps[:, 0] + 1j * velocity_mps[:, 1]
    moving = (np.abs(course) > 2) & np.isfinite(error_m[:, 0])
    if moving.sum() < LENGTH:
        return np.zeros_like(error_m)
    heading = np.exp(1j * pd.Series(np.angle(course)).where(np.abs(course) > 2).ffill().bfill().to_numpy())
    in_vehicle = ((error_m[:, 0] + 1j * error_m[:, 1]) / heading)[moving]
    along, across = np.clip(np.median([in_vehicle.real, in_vehicle.imag], 1), -_LONGEST_ARM_M, _LONGEST_ARM_M)
    arm = heading * (along + 1j * across)
    return np.column_stack([arm.real, arm.imag, np.full(len(arm), np.median(error_m[moving, 2]))])


def make_source(drive: Drive, settings: RobustSettings | None) -> Source:
    """A recording's arrays. `robust` bridges the truth's gaps and finds its lever arm; a simulated one needs none."""
    time_s, reference_m = drive.fixes["gps_time_s"].to_numpy(), reference_track(drive.fixes)
    target_m, epochs = true_offsets(drive, reference_m), lay_out(drive.measurements, time_s, reference_m)[0]
    state = np.zeros((len(time_s), 3, 3), np.float32)
    error_m = target_m
    if settings is not None:
        state[:] = np.reshape(last_round(settings, epochs, False, wary=True).belief.mean, (-1, 3, 3))[: len(time_s)]
        error_m = target_m - state[:, 0]
        error_m -= _lever_arm(error_m, state[:, 1])
    error_m = pd.DataFrame(error_m).interpolate(limit_direction="both").fillna(0).to_numpy()
    state += np.stack([error_m, np.gradient(error_m, time_s, axis=0), np.diff(error_m, axis=0, prepend=error_m[:1])], 1)
    return Source(epochs, state, np.isfinite(target_m), settings is not None)


def _cut(source: Source, rng: np.random.Generator) -> Source:
    """A random stretch that has some truth, with a random choice of its signals."""
    epochs, state, known, recorded = source
    centre = rng.choice(np.flatnonzero(known[:, 0]))
    rows = np.clip(centre - LENGTH // 2, 0, max(len(state) - LENGTH, 0)) + np.arange(LENGTH)
    inside, rows = rows < len(state), np.minimum(rows, len(state) - 1)
    used = np.flatnonzero(epochs.valid[CODE, rows].any(0))
    group = epochs.group[used].argmax(1)
    if rng.random() < 0.3 and len(used) > 16:  # fewer constellations and bands
        luck = rng.random(epochs.group.shape[1])[group]
        chosen = luck <= np.sort(luck)[rng.integers(10, len(used))]
        used, group = used[chosen], group[chosen]
    used = rng.permutation(used[np.unique(group, return_inverse=True)[1] < LANES // LANES_PER_GROUP])
    most_dropped = int(len(used) * rng.choice([0.2, 0.2, 0.4]))
    used = used[: max(len(used) - rng.integers(0, 1 + most_dropped), 1)][:LANES]
    groups = np.flatnonzero(epochs.group[used].any(0))
    lanes, spare = np.resize(used, LANES), (0, LANES // LANES_PER_GROUP - len(groups))

    def take(name: str, x: NDArray) -> NDArray:
        if name in ("group", "bias_m"):
            return np.pad(x[lanes if name == "group" else rows][:, groups], ((0, 0), spare))
        if name in ("step_s", "reference_step_m"):
            return x[rows]
        return x[:, rows][:, :, lanes] if name in _BY_KIND else x[rows][:, lanes]

    cut = Epochs(*(take(name, np.asarray(x)) for name, x in epochs._asdict().items()))
    cut.valid[:] &= inside[:, None] & (np.arange(LANES) < len(used))
    return Source(cut, state[rows], known[rows] & inside[:, None], recorded)


def _twist(source: Source, rng: np.random.Generator) -> Epochs:
    """The errors, rescaled, on satellites at other azimuths: the track's error is new and cannot be learnt by heart."""
    epochs = source.epochs
    mean = np.einsum("el,eli->li", epochs.valid[CODE], epochs.design) / (epochs.valid[CODE].sum(0)[:, None] + 1e-9)
    # Smooth across the sky, so that the signals of one satellite stay together.
    angle = 1.2 * np.sin(mean @ rng.normal(0, 2, (3, 3)) + rng.uniform(0, 2 * np.pi, 3)).sum(1)
    level = (epochs.design[..., 0] + 1j * epochs.design[..., 1]) * np.exp(1j * angle)
    design = np.stack([level.real, level.imag, epochs.design[..., 2]], -1).astype(np.float32)
    before, after = (np.einsum("eli,eki->kel", x, source.state) for x in (epochs.design, design))
    gain = rng.lognormal(0, _GAIN_SPREAD, 3).astype(np.float32)
    return epochs._replace(
        design=design,
        residual=after + gain[:, None, None] * (epochs.residual - before),
        stray_m=after[CODE] + gain[CODE] * (epochs.stray_m - before[CODE]),
        bias_m=gain[CODE] * epochs.bias_m,
    )


def _disguise(epochs: Epochs, rng: np.random.Generator) -> Epochs:
    """The stretch with some kinds of measurement missing, and with other levels of C/N0 and stated uncertainty."""
    draw = rng.random()
    epochs.valid[CARRIER] &= draw > 0.4
    epochs.valid[RATE] &= draw > 0.2
    cn0_dbhz = np.where(epochs.cn0_dbhz > 0, np.maximum(epochs.cn0_dbhz + np.float32(rng.normal(0, 2)), 1), 0)
    sigma_m = epochs.reported_sigma_m * np.float32(rng.lognormal(0, 0.2))
    return epochs._replace(cn0_dbhz=cn0_dbhz * (rng.random() > 0.05), reported_sigma_m=sigma_m * (rng.random() > 0.05))


def make_examples(settings: RobustSettings, sources: Sequence[Source], *, forward_only: bool, seed: int) -> Example:
    """An example from each source, stacked."""
    rng, stacked = np.random.default_rng(seed), None
    for row, source in enumerate(sources):
        cut = _cut(source, rng)
        epochs = _disguise(_twist(cut, rng) if cut.recorded and rng.random() < _TWIST_CHANCE else cut.epochs, rng)
        target_m = np.where(cut.known, cut.state[:, 0], np.nan)
        robust = last_round(settings, epochs, forward_only, wary=True)
        robust = robust._replace(belief=Gaussian(robust.belief.mean, np.zeros((), np.float32)))  # type: ignore[arg-type]
        example = Example(epochs, robust, target_m, np.bool_(cut.recorded))
        stacked = stacked or jax.tree.map(lambda x: np.empty((len(sources), *x.shape), x.dtype), example)
        jax.tree.map(lambda whole, x, row=row: whole.__setitem__(row, x), stacked, example)
    assert stacked is not None
    return stacked
