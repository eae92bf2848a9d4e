"""Errors as time series (Dorahy et al., section 2)."""

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.io.columns import numbers
from gnssjax.regression.diagnostics.sample import Sample, sample_of
from gnssjax.regression.model import ErrorModel

_MOST_PAIRS, _FEWEST_PAIRS = 200_000, 30
_LEVELS = (0.1, 0.5, 0.9)


def autocorrelation(
    model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None, most_lag: int = 300
) -> pd.DataFrame:
    """The correlation of the `response`, and of the `residual`, between rows of one arc, up to `most_lag` epochs apart.

    The index is `lag_s`, or `lag_rows` for a table without `gps_time_s`. Long lags are sampled, and rare ones left out.
    """
    sample = sample_of(model, table, signal)
    if sample.sequence is None:
        raise InputError("The table has no column 'arc', so its rows form no time series. `gnssjax errors` adds one.")
    (order, arc), interval = sample.sequence, 1.0
    steps = np.where(arc[1:] == arc[:-1], 1.0, np.nan)
    if timed := "gps_time_s" in sample.table:
        steps *= np.diff(numbers(sample.table, "gps_time_s")[order])
        interval = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
    # One rising count of epochs, which jumps out of reach between arcs.
    steps = np.rint(np.fmin(steps / interval, most_lag + 1)).astype(np.int64)
    epoch = np.concatenate([[0], np.cumsum(steps)])
    first = np.arange(0, len(epoch), -(-len(epoch) // _MOST_PAIRS))
    series = np.array([sample.response[order], sample.residuals[order]])
    series -= series.mean(axis=1, keepdims=True)
    found = {0.0: (1.0, 1.0, len(epoch))}
    for lag in np.unique(np.rint(np.geomspace(1, most_lag, 40))).astype(int):
        second = np.minimum(np.searchsorted(epoch, epoch[first] + lag), len(epoch) - 1)
        paired = epoch[second] == epoch[first] + lag
        if paired.sum() >= _FEWEST_PAIRS:
            a, b = series.take(first[paired], axis=1), series.take(second[paired], axis=1)
            power = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)) + np.finfo(float).tiny
            found[lag * interval] = (*(np.vecdot(a, b) / power), paired.sum())
    frame = pd.DataFrame.from_dict(found, "index", columns=["response", "residual", "pairs"])
    return frame.rename_axis("lag_s" if timed else "lag_rows")


def quantiles_over_time(
    model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None, bins: int = 50
) -> pd.DataFrame:
    """The 0.1, 0.5 and 0.9 quantiles of the `response` and of the `residual`, in `bins` equal runs of rows.

    The index is each run's median `gps_time_s`, or its `row` for a table without times.
    """
    sample = sample_of(model, table, signal)
    time = numbers(sample.table, "gps_time_s") if "gps_time_s" in sample.table else np.array([])
    name, time = ("gps_time_s", time) if np.isfinite(time).any() else ("row", sample.rows)
    order = np.argsort(time, kind="stable")[: np.isfinite(time).sum()]
    runs = np.array_split(order, np.clip(len(order) // 20, 1, bins))
    return pd.DataFrame(
        [np.quantile([sample.response[run], sample.residuals[run]], _LEVELS, axis=1).T.ravel() for run in runs],
        pd.Index([np.median(time[run]) for run in runs], name=name),
        pd.MultiIndex.from_product([["response", "residual"], _LEVELS]),
    )
