"""Pseudorange errors against a true track, with the receiver's clock and inter-signal biases taken out."""

import logging

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.arcs import find_steps, number_runs, renumber
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import ecef_to_geodetic, geodetic_to_ecef, length
from gnssjax.gnss.measurements import nominal_sigmas
from gnssjax.gnss.rows import Floats, Indices, codes_of, describe_span, group_median, leave_out, systems_of
from gnssjax.gnss.sky import POSITION

log = logging.getLogger(__name__)

NOT_FIXED = "not an RTK fixed solution"  # why a reader of truth leaves an epoch out
_LEAST_SIGNALS = 4
_LONGEST_TRUTH_STEP_S = 2.5
_SAME_TIME_S = 0.02
_STILL_M = 0.05
_FARTHEST_TRUTH_M = 1000.0
_FAULT_M = 10_000.0
_CAUCHY_WIDTH = 2.0
_ITERATIONS = 20


def errors_against_truth(measurements: pd.DataFrame, fixes: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The measurements that the truth covers, with `arc` and `error_m`. A truth of one row is a fixed site.

    An arc here is a run of epochs in which the signal was tracked, with or without its carrier.
    """
    epoch = measurements["epoch"].to_numpy()
    true_m = true_positions(fixes, truth)
    raw_m = measurements["corrected_range_m"].to_numpy() - length(measurements[POSITION].to_numpy() - true_m[epoch])
    signal, names = codes_of(measurements["signal"])
    kind = systems_of(measurements).codes.astype(np.intp) * len(names) + signal
    error_m = remove_clocks(raw_m, nominal_sigmas(measurements)[0], epoch, kind)
    arc = renumber(number_runs(find_steps(measurements).previous), np.abs(error_m) <= _FAULT_M)
    reasons = {
        "no pseudorange": measurements["corrected_range_m"].isna(),
        "no truth at that time": np.isnan(raw_m),
        f"fewer than {_LEAST_SIGNALS} signals to find the clock from": np.isnan(error_m),
        f"over {_FAULT_M / 1000:g} km out, which is a receiver's fault and no reflection": np.abs(error_m) > _FAULT_M,
    }
    return leave_out(measurements.assign(arc=arc, error_m=error_m), reasons)


def remove_clocks(raw_m: Floats, sigma_m: Floats, epoch: Indices, kind: Indices) -> Floats:
    """Residuals less a clock for each epoch and a constant bias for each kind of signal.

    Both are fitted under a Cauchy loss, in which weak and reflected signals count for little. Each signal pulls its
    epoch's clock towards itself, so residuals are divided by √(1 − leverage) to keep their spread.
    """
    error_m, known = np.full(len(raw_m), np.nan), np.isfinite(raw_m)
    rows = np.flatnonzero(known & (np.bincount(epoch, known) >= _LEAST_SIGNALS)[epoch])
    if not len(rows):
        return error_m
    raw_m, sigma_m, epoch, kind = raw_m[rows], sigma_m[rows], epoch[rows], kind[rows]
    # Biases can be kilometres, so they are first measured against the commonest signal alone.
    reference_m = group_median(np.where(kind == np.bincount(kind).argmax(), raw_m, np.nan), epoch)
    residual_m = raw_m - np.nan_to_num(group_median(raw_m - reference_m, kind))
    # Reflections only lengthen a range, and may be the majority: the search for the clock starts below the median.
    residual_m -= pd.Series(residual_m).groupby(epoch).quantile(0.3)[epoch].to_numpy()
    for _ in range(_ITERATIONS):
        size = np.abs(residual_m) / sigma_m
        width = _CAUCHY_WIDTH * max(1.4826 * float(np.median(size)), 1e-6)
        weight = sigma_m**-2 / (1 + (size / width) ** 2)
        for group in kind, epoch:
            residual_m -= np.bincount(group, weight * residual_m)[group] / np.bincount(group, weight)[group]
    leverage = np.minimum(weight / np.bincount(epoch, weight)[epoch], 0.75)
    error_m[rows] = residual_m / np.sqrt(1 - leverage)
    return error_m


def true_positions(fixes: pd.DataFrame, truth: pd.DataFrame) -> Floats:
    """The true ECEF position at each fix; NaN outside the truth and across its gaps."""
    # Time tags are on the receiver's clock, which may be milliseconds out.
    time_s = (fixes["gps_time_s"] - fixes["clock_m"].ffill().fillna(0) / SPEED_OF_LIGHT_MPS).to_numpy()
    fix_m = fixes[["x_m", "y_m", "z_m"]].to_numpy()
    truth = truth.dropna(subset=["lat_deg", "lon_deg"]).drop_duplicates("gps_time_s").sort_values("gps_time_s")
    if truth["height_m"].isna().all():
        log.warning("The truth has no heights. The log's own are used, so errors common to high satellites are missed.")
        height_m = pd.Series(ecef_to_geodetic(fix_m)[2]).rolling(61, center=True, min_periods=1).median()
        truth = truth.assign(height_m=np.interp(truth["gps_time_s"], time_s, height_m.ffill().bfill()))
    truth = truth.dropna(subset="height_m")
    truth_s = truth["gps_time_s"].to_numpy()
    track_m = geodetic_to_ecef(truth["lat_deg"], truth["lon_deg"], truth["height_m"])

    if len(truth) == 1 and truth.attrs.get("left_out", {}).get(NOT_FIXED):
        raise InputError("The truth has only one RTK fixed epoch. For a fixed site, give a file of that epoch alone.")
    if len(truth) == 1:
        true_m = np.tile(track_m, (len(time_s), 1))
    else:
        from scipy.interpolate import PchipInterpolator  # slow to import, and only truth needs it

        after = np.searchsorted(truth_s, time_s).clip(1, len(truth_s) - 1)
        since_s, until_s = time_s - truth_s[after - 1], truth_s[after] - time_s
        bridged = (since_s + until_s < _LONGEST_TRUTH_STEP_S) | (length(track_m[after] - track_m[after - 1]) < _STILL_M)
        covered = bridged & (since_s > 0) & (until_s > 0) | (np.minimum(abs(since_s), abs(until_s)) < _SAME_TIME_S)
        if not covered.any():
            raise InputError(
                f"The truth covers {describe_span(truth_s)} and the log {describe_span(time_s)}: they share no epoch. "
                "Give the truth of this log, with a row at least every 2 s while it moves."
            )
        true_m = np.where(covered[:, None], PchipInterpolator(truth_s, track_m)(time_s), np.nan)
    if (apart_m := pd.Series(length(true_m - fix_m)).dropna().median()) > _FARTHEST_TRUTH_M:
        raise InputError(f"The truth is {apart_m / 1000:,.1f} km from the log's own fixes. Give the truth of this log.")
    return true_m
