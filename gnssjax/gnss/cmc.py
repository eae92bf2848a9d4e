"""Pseudorange errors without truth: dual-frequency code minus carrier (Estey and Meertens, 1999)."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.gnss.arcs import CODE_JUMP_M, accumulate, find_steps, number_runs, partner_rows, renumber, same_band_rows
from gnssjax.gnss.blocks import blocks, by_blocks
from gnssjax.gnss.rows import Floats, Indices, at, group_median, leave_out, next_rows

log = logging.getLogger(__name__)

MIN_ARC_EPOCHS = 20
MIN_ARC_S = 300.0
_SHARED_FRACTION = 0.7  # the median of six independent errors has under half their spread
_LEAST_SHARING = 6
_STEP_M, _STEP_SPREADS, _STEP_EPOCHS = 1.0, 8.0, 10


def code_minus_carrier(
    observations: pd.DataFrame, *, min_arc_epochs: int = MIN_ARC_EPOCHS, min_arc_s: float = MIN_ARC_S
) -> pd.DataFrame:
    """The rows that have a second frequency, with `arc` and `error_m`: multipath and noise, less each arc's mean.

    The error is P₁ − L₁ − 2(L₁ − L₂)/(f₁²/f₂² − 1), in which geometry, clocks and atmosphere cancel. The carrier
    part is summed from epoch to epoch, so an arc survives as long as any pair of the satellite's carriers does.
    Taking the mean off a short arc takes part of the error with it, so those arcs are left out and counted.
    """
    steps = find_steps(observations)
    frequency, code_m = observations["frequency_hz"].to_numpy(), observations["pseudorange_m"].to_numpy()
    step_m, no_carrier, no_partner = by_blocks(
        lambda rows: _carrier_part(observations.iloc[rows], steps.epoch[rows], steps.carrier_m[rows]), steps.epoch
    )
    step_m += steps.clock_m
    step_m[(steps.previous < 0) | (np.abs(steps.code_m - step_m) > CODE_JUMP_M)] = np.nan
    step_m[_lasting_steps(steps.code_m - step_m, steps.previous)] = np.nan
    arc = number_runs(np.where(np.isnan(step_m), -1, steps.previous))

    reasons = {
        "no pseudorange": np.isnan(code_m),
        "unknown frequency (a navigation file gives GLONASS channels)": np.isnan(frequency),
        "no carrier phase": no_carrier,
        "no carrier phase on a second frequency": no_partner,
    }
    short = np.bincount(arc, np.isfinite(code_m)) < max(min_arc_epochs, 2)
    short |= np.bincount(arc, np.where(np.isnan(step_m), 0, steps.time_s)) < min_arc_s - 0.01
    reasons[f"arc shorter than {min_arc_epochs} epochs or {min_arc_s:g} s"] = short[arc]
    keep = ~np.any(list(reasons.values()), axis=0)

    raw_m = np.where(keep, code_m - accumulate(step_m, arc), np.nan)
    error_m = _less_shared_drift(_centred(raw_m, arc), arc, steps.previous, steps.epoch)
    return leave_out(observations.assign(arc=renumber(arc, keep), error_m=error_m), reasons)


def _carrier_part(observations: pd.DataFrame, epoch: Indices, carrier_m: Floats) -> tuple[Floats, NDArray, NDArray]:
    """The step of each pseudorange as the carriers foresee it; which rows have no carrier; which no second one."""
    frequency, continuous = observations["frequency_hz"].to_numpy(), np.isfinite(carrier_m)
    partner = partner_rows(observations, epoch, continuous)
    own_m = at(carrier_m, same_band_rows(observations, epoch, continuous))
    step_m = own_m + 2 * (own_m - at(carrier_m, partner)) / ((frequency / at(frequency, partner)) ** 2 - 1)
    tracked = observations["carrier_cycles"].notna().to_numpy() & np.isfinite(frequency)
    return step_m, same_band_rows(observations, epoch, tracked) < 0, partner_rows(observations, epoch, tracked) < 0


def _lasting_steps(change_m: Floats, previous: Indices) -> Indices:
    """Rows where the error leaps from one steady level to another, as when both carriers slip by the same length."""
    following = next_rows(np.where(np.isfinite(change_m), previous, -1))

    def levels_m(row: Indices, neighbour: Indices, sign: int) -> Floats:
        level_m = [np.zeros(len(row))]
        for _ in range(_STEP_EPOCHS - 1):
            row = np.where(row < 0, -1, neighbour[row])
            level_m.append(level_m[-1] + sign * at(change_m, row))
        return np.array(level_m)

    def lasting(rows: Indices) -> Indices:
        before_m, after_m = levels_m(rows, previous, -1), levels_m(rows, following, 1) + change_m[rows]
        spread_m = np.sqrt((before_m.var(axis=0) + after_m.var(axis=0)) / 2)
        size_m = np.minimum(np.abs(change_m[rows]), np.abs(after_m.mean(axis=0) - before_m.mean(axis=0)))
        return rows[size_m > np.maximum(_STEP_SPREADS * spread_m, _STEP_M)]

    leaps = np.flatnonzero(np.abs(change_m) > _STEP_M)
    return np.concatenate([lasting(leaps[block]) for block in blocks(leaps)])


def _centred(values: Floats, arc: Indices) -> Floats:
    return values - pd.Series(values).groupby(arc, sort=False).transform("mean").to_numpy()


def _less_shared_drift(error_m: Floats, arc: Indices, previous: Indices, epoch: Indices) -> Floats:
    """Some phones time code and carrier by different clocks. What all signals then share is no ranging error."""
    shared_m = group_median(error_m, epoch, least=_LEAST_SHARING)
    known = np.isfinite(shared_m + error_m)
    if not known.any() or np.median(np.abs(shared_m[known])) <= _SHARED_FRACTION * np.median(np.abs(error_m[known])):
        return error_m
    log.warning("All pseudoranges drift together against the carriers. That drift is taken out of the errors.")
    step_m = np.where(arc == arc[previous], error_m - at(error_m, previous), np.nan)
    drift_m = pd.Series(step_m).groupby(epoch).median().fillna(0).cumsum().to_numpy()
    error_m = _centred(error_m - drift_m[epoch], arc)
    for _ in range(20):  # the sum of median steps wanders: settle it against the arcs' own levels
        error_m = _centred(_centred(error_m, epoch), arc)
    return error_m
