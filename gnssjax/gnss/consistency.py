"""Window consistency: how well a pseudorange's changes agree with all other signals' (Dorahy et al., 2026, app. B)."""

import numpy as np
import pandas as pd

from gnssjax.gnss.arcs import LOOKBACK_EPOCHS, find_steps
from gnssjax.gnss.blocks import by_blocks
from gnssjax.gnss.frames import length
from gnssjax.gnss.measurements import nominal_sigmas
from gnssjax.gnss.rows import Floats, Indices, at, epochs_of
from gnssjax.gnss.sky import POSITION
from gnssjax.gnss.smoothing import LONGEST_DOPPLER_STEP_S
from gnssjax.gnss.snapshot import solve_position

HUBER_DELTA = 2.0
_REACH = 2  # epochs to either side
_CARRIER_SIGMA_M = 0.03
_MAX_ITERATIONS = 30
_TOLERANCE_M = 0.005


def window_consistency(measurements: pd.DataFrame, fixes: pd.DataFrame) -> Floats:
    """For each row, the RMS residual in metres of its pseudorange's changes over a symmetric five-epoch window.

    The receiver's displacement and clock changes between the epoch and each neighbour come from the changes of all
    pseudoranges and carriers, by weighted least squares with a Huber loss. Doppler stands in for a carrier that is
    missing or slips, and with neither, code alone serves. NaN for a signal with fewer than two neighbours.
    """
    site_m = fixes[["x_m", "y_m", "z_m"]].interpolate(limit_direction="both").to_numpy()
    return by_blocks(
        lambda rows: [_consistency(measurements.iloc[rows], site_m)],
        epochs_of(measurements)[0],
        before=LOOKBACK_EPOCHS + _REACH,
        after=_REACH,
    )[0]


def _consistency(measurements: pd.DataFrame, site_m: Floats) -> Floats:
    steps = find_steps(measurements)
    previous, epoch = steps.previous, steps.epoch
    fix = np.unique(measurements["epoch"])
    satellite_m = np.column_stack([measurements[name] for name in POSITION])
    sigma_m, sigma_mps = nominal_sigmas(measurements)

    code_m, carrier_m, rate_mps = (
        measurements[f"corrected_{name}"].to_numpy() for name in ("range_m", "carrier_m", "rate_mps")
    )
    brief_s = np.where(steps.time_s < LONGEST_DOPPLER_STEP_S, steps.time_s, np.nan)
    step_m = [
        code_m - at(code_m, previous),
        np.where(np.isnan(steps.carrier_m), np.nan, carrier_m - at(carrier_m, previous)),
        (rate_mps + at(rate_mps, previous)) / 2 * brief_s,
    ]

    squares, count = np.zeros(len(epoch)), np.zeros(len(epoch))
    origin, change_m = previous, step_m
    for reach in range(1, _REACH + 1):  # a pair of epochs is solved once, and serves the windows of both
        rows = np.flatnonzero(origin >= 0)
        start_m = site_m[np.maximum(fix - reach, 0)]
        before_m = length(satellite_m.take(origin[rows], axis=0) - start_m.take(epoch[rows], axis=0))
        by_doppler = np.isnan(change_m[1][rows])
        precise_m = np.where(by_doppler, change_m[2][rows], change_m[1][rows])
        precise_sigma_m = np.where(by_doppler, (sigma_mps[rows] + 0.05) * brief_s[rows] * reach, _CARRIER_SIGMA_M)
        residual_m = huber_residuals(
            np.tile(epoch[rows], 2),
            satellite_m.take(np.tile(rows, 2), axis=0),
            np.concatenate([before_m + change_m[0][rows], before_m + precise_m]),
            np.concatenate([np.hypot(sigma_m[rows], sigma_m[origin[rows]]), precise_sigma_m]),
            np.concatenate([np.zeros(len(rows), np.intp), 1 + by_doppler]),  # code, carrier and Doppler: a clock each
            start_m,
        )[: len(rows)]
        known = np.abs(residual_m) > 1e-6  # with no measurement to spare a fit is exact, and says nothing
        known = np.isfinite(residual_m) & (np.bincount(epoch[rows], known, len(fix)) > 0)[epoch[rows]]
        for ends in rows[known], origin[rows[known]]:
            squares[ends] += residual_m[known] ** 2
            count[ends] += 1
        change_m = [one + at(rest, previous) for one, rest in zip(step_m, change_m, strict=True)]
        origin = np.where(origin < 0, -1, previous[origin])
    return np.sqrt(squares / np.where(count >= 2, count, np.nan))


def huber_residuals(
    epoch: Indices, satellite_m: Floats, range_m: Floats, sigma_m: Floats, clock: Indices, start_m: Floats
) -> Floats:
    """The residuals of each epoch's position and clocks under a Huber loss, by reweighted Gauss-Newton steps."""
    residual_m, widened_m = np.full(len(epoch), np.nan), sigma_m.copy()
    rows, position_m = np.flatnonzero(np.isfinite(range_m + sigma_m)), start_m
    for _ in range(_MAX_ITERATIONS):
        if not len(rows):
            break
        ranges = (satellite_m.take(rows, axis=0), range_m[rows], widened_m[rows], clock[rows])
        position_m, _, found_m = solve_position(
            epoch[rows], len(start_m), *ranges, start_m=np.nan_to_num(position_m), robust=False, tolerance_m=1.0
        )
        changed = np.isfinite(found_m) & ~(np.abs(found_m - residual_m[rows]) < _TOLERANCE_M)
        residual_m[rows] = found_m
        rows = rows[(np.bincount(epoch[rows], changed, len(start_m)) > 0)[epoch[rows]]]
        widened_m[rows] = np.sqrt(sigma_m[rows] * np.maximum(sigma_m[rows], np.abs(residual_m[rows]) / HUBER_DELTA))
    return residual_m
