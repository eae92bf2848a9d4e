"""Arcs: runs of epochs over which a signal's carrier keeps one ambiguity.

Every test looks only backwards, so cutting the end off a log changes no earlier arc.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.gnss.blocks import by_blocks
from gnssjax.gnss.rows import (
    Floats,
    Indices,
    at,
    codes_of,
    epochs_of,
    group_median,
    previous_rows,
    tracks_of,
    wavelength_m,
)

CODE_JUMP_M = 100.0  # of one pseudorange against its carrier: less may be multipath, which must stay in its arc
_CLOCK_STEP_M = 10.0  # of all of them
_CLOCK_JUMP_M = 100_000.0  # a third of a millisecond, over which the satellites' own motion starts to matter
_UPPER_BAND_HZ = 1.4e9
_LONGEST_STEP_S = 600.0
_USUAL_STEP_EPOCHS = 9
LOOKBACK_EPOCHS = _USUAL_STEP_EPOCHS + 2  # no step depends on an epoch further back


class Steps(NamedTuple):
    """How each row follows from the same signal's row one epoch earlier. Steps are NaN where it does not."""

    previous: Indices  # that row, or -1 after a gap
    epoch: Indices
    time_s: Floats
    code_m: Floats
    carrier_m: Floats  # NaN too after a loss of lock, a slip or a clock jump
    doppler_m: Floats  # the range rate, integrated
    clock_m: Floats  # see `clock_steps`


def find_arcs(observations: pd.DataFrame) -> Indices:
    """A number for each row, shared by the rows of one signal between which the carrier is continuous.

    An arc ends at a gap, a loss-of-lock flag, a slip or a clock jump. Rows with no carrier get -1.
    """
    steps = find_steps(observations)
    arc = number_runs(np.where(np.isnan(steps.carrier_m), -1, steps.previous))
    return renumber(arc, observations["carrier_cycles"].notna().to_numpy())


def find_steps(observations: pd.DataFrame) -> Steps:
    """The steps of a table of observations or measurements, which must be sorted by time."""
    epoch, epoch_s = epochs_of(observations)
    after_gap = _after_gap(epoch_s)

    def of_block(rows: slice) -> Steps:
        steps = _steps(observations.iloc[rows], epoch[rows], after_gap)
        return steps._replace(previous=np.where(steps.previous < 0, -1, steps.previous + rows.start))

    return Steps(*by_blocks(of_block, epoch, before=2))


def _steps(observations: pd.DataFrame, epoch: Indices, after_gap: NDArray[np.bool_]) -> Steps:
    previous = previous_rows(tracks_of(observations), np.ones(len(epoch), bool))
    previous[(epoch - epoch[previous] != 1) | after_gap[epoch]] = -1
    wavelength = wavelength_m(observations)

    def step(values: pd.Series) -> Floats:
        return values.to_numpy() - at(values.to_numpy(), previous)

    time_s, code_m = step(observations["gps_time_s"]), step(observations["pseudorange_m"])
    doppler_hz = observations["doppler_hz"].to_numpy()
    doppler_m = -(doppler_hz + at(doppler_hz, previous)) / 2 * time_s * wavelength
    carrier_m = step(observations["carrier_cycles"]) * wavelength

    flags = observations["loss_of_lock"].to_numpy(np.uint8)
    carrier_m[(flags & 1 | (flags ^ flags[previous]) & 2) > 0] = np.nan  # lock lost, or half a cycle resolved
    clock_m = clock_steps(code_m - carrier_m, epoch)
    carrier_m[(np.abs(clock_m) > _CLOCK_JUMP_M) | (np.abs(code_m - carrier_m - clock_m) > CODE_JUMP_M)] = np.nan
    # Doppler misses the receiver clock's jitter, which all share, and a vehicle's jerk, which the limit allows for.
    unforeseen_m = carrier_m - doppler_m
    unforeseen_m -= np.nan_to_num(group_median(unforeseen_m, epoch, least=3))
    carrier_m[np.abs(unforeseen_m) > 0.5 + 0.5 * time_s**2] = np.nan
    # Two carriers of one satellite part only as the ionosphere changes: slowly, or at least steadily.
    parting_m = carrier_m - at(carrier_m, partner_rows(observations, epoch, np.isfinite(carrier_m)))
    carrier_m[np.fmin(np.abs(parting_m), np.abs(parting_m - at(parting_m, previous))) > 0.05 + 0.003 * time_s] = np.nan
    return Steps(previous, epoch, time_s, code_m, carrier_m, doppler_m, clock_m)


def clock_steps(excess_m: Floats, epoch: Indices) -> Floats:
    """The step that all of an epoch's pseudoranges took and their carriers did not, where it is clear; else zero.

    Phones take such steps whenever they correct their clock, while their carriers run on unbroken.
    """
    shared_m = group_median(excess_m, epoch, least=4)
    rows, clock_m = np.flatnonzero(np.abs(shared_m) > _CLOCK_STEP_M), np.zeros(len(epoch))
    rows = rows[group_median(np.abs(excess_m[rows] - shared_m[rows]), epoch[rows]) < np.abs(shared_m[rows]) / 3]
    clock_m[rows] = shared_m[rows]
    return clock_m


def _after_gap(epoch_s: Floats) -> NDArray[np.bool_]:
    step_s = pd.Series(epoch_s).diff()
    usual_s = step_s.rolling(_USUAL_STEP_EPOCHS, min_periods=1).quantile(0.5, "lower").shift()
    return ((step_s > 1.75 * usual_s) | (step_s > _LONGEST_STEP_S)).to_numpy()


def _first_usable(own_key: Indices, wanted_key: Indices, usable: NDArray[np.bool_]) -> Indices:
    """For each row, the first usable row whose own key is the one wanted; -1 if there is none."""
    first = np.full(max(own_key.max(initial=0), wanted_key.max(initial=0)) + 1, len(usable))
    np.minimum.at(first, own_key[usable], np.flatnonzero(usable))
    return np.where(first < len(usable), first, -1)[wanted_key]


def _sights(observations: pd.DataFrame, epoch: Indices) -> Indices:
    satellite, names = codes_of(observations["satellite"])
    key = epoch * len(names) + satellite
    order, sight = np.argsort(key, kind="stable"), np.empty_like(key)
    sight[order] = np.cumsum(np.diff(key[order], prepend=-1) > 0) - 1
    return sight


def partner_rows(observations: pd.DataFrame, epoch: Indices, usable: NDArray[np.bool_]) -> Indices:
    """For each row, a usable row of the same satellite and epoch at a distant frequency; -1 if there is none.

    Bands above 1.4 GHz pair with those below. Closer pairs would multiply the carrier's noise by ten or more.
    """
    key = 2 * _sights(observations, epoch) + (observations["frequency_hz"].to_numpy() > _UPPER_BAND_HZ)
    return _first_usable(key, key ^ 1, usable)


def same_band_rows(observations: pd.DataFrame, epoch: Indices, usable: NDArray[np.bool_]) -> Indices:
    """Each row itself if usable, or else a usable row of the same satellite, epoch and band; -1 if there is none."""
    signal, names = codes_of(observations["signal"])
    bands, band = np.unique(names.astype("U1"), return_inverse=True)
    key = _sights(observations, epoch) * len(bands) + band[signal]
    return np.where(usable, np.arange(len(key)), _first_usable(key, key, usable))


def number_runs(previous: Indices) -> Indices:
    """A number for each chain of rows that `previous` links, in the order in which the chains start."""
    first = np.where(previous < 0, np.arange(len(previous)), previous)
    while not np.array_equal(further := first[first], first):
        first = further
    return (np.cumsum(previous < 0) - 1)[first]


def renumber(run: Indices, keep: NDArray[np.bool_]) -> Indices:
    """Runs numbered from 0 without holes, and -1 for the rows not kept."""
    numbers = np.full(len(run), -1)
    numbers[keep] = pd.factorize(run[keep])[0]
    return numbers


def accumulate(steps: Floats, run: Indices) -> Floats:
    """The running sum of steps along each run. A run's first step, which is NaN, counts as zero."""
    return pd.Series(np.nan_to_num(steps)).groupby(run, sort=False).cumsum().to_numpy()
