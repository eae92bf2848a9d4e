"""Bookkeeping for tables with a row per epoch, satellite and signal."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.time import seconds_to_datetime

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def categorical(codes: NDArray[np.integer], names: ArrayLike) -> pd.Categorical:
    """The names that `codes` pick, with only those in use as categories."""
    used = np.zeros(np.size(names), bool)
    used[codes] = True
    renumbered = (np.cumsum(used) - 1).astype(np.int16)
    return pd.Categorical.from_codes(renumbered[codes], np.asarray(names)[used], validate=False)


def count_left_out(table: pd.DataFrame, counts: Mapping[str, int]) -> pd.DataFrame:
    """The table with `counts` added to its `attrs["left_out"]`."""
    total = Counter(table.attrs.get("left_out", {})) + Counter({why: int(count) for why, count in counts.items()})
    table = table.copy(deep=False)
    table.attrs["left_out"] = dict(total)
    return table


def leave_out(table: pd.DataFrame, reasons: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """The table without the rows that any mask marks. Each is counted under the first reason that applies."""
    keep, counts = np.ones(len(table), bool), {}
    for reason, mask in reasons.items():
        counts[reason] = int(np.count_nonzero(keep & np.asarray(mask)))
        keep &= ~np.asarray(mask)
    return count_left_out(table[keep].reset_index(drop=True), counts)


def codes_of(column: pd.Series) -> tuple[Indices, NDArray[np.str_]]:
    """A column of names as codes and the names that they pick."""
    names = column.array.astype("category", copy=False)
    return names.codes.astype(np.intp), names.categories.to_numpy(str)


def letters(column: pd.Series) -> NDArray[np.str_]:
    """The first character of each name: a satellite's constellation, or a signal's band."""
    codes, names = codes_of(column)
    return names.astype("U1")[codes]


def systems_of(table: pd.DataFrame) -> pd.Categorical:
    """Each row's constellation, as `letters` gives it, in a form that is quick to group by."""
    satellite, names = codes_of(table["satellite"])
    systems, system = np.unique(names.astype("U1"), return_inverse=True)
    return categorical(system[satellite], systems)


def epochs_of(table: pd.DataFrame) -> tuple[Indices, Floats]:
    """Each row's epoch number, and the time of each epoch."""
    return pd.factorize(table["gps_time_s"].to_numpy(), sort=True)


def interval_s(table: pd.DataFrame) -> float:
    """The median time between epochs, to the millisecond. NaN for a single epoch."""
    steps_s = np.diff(np.sort(table["gps_time_s"].unique()))
    return round(float(np.median(steps_s)), 3) if len(steps_s) else np.nan


def tracks_of(table: pd.DataFrame) -> Indices:
    """A number for each pair of satellite and signal."""
    signal, names = codes_of(table["signal"])
    return codes_of(table["satellite"])[0] * len(names) + signal


def wavelength_m(table: pd.DataFrame) -> Floats:
    """Each row's carrier wavelength."""
    return SPEED_OF_LIGHT_MPS / table["frequency_hz"].to_numpy()


def previous_rows(group: Indices, usable: NDArray[np.bool_]) -> Indices:
    """For each usable row, the usable row before it in its group; otherwise -1."""
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(group[rows].astype(np.min_scalar_type(group.max(initial=0))), kind="stable")]
    follows = group[rows[1:]] == group[rows[:-1]]
    previous = np.full(len(group), -1)
    previous[rows[1:][follows]] = rows[:-1][follows]
    return previous


def at(values: Floats, rows: Indices) -> Floats:
    """`values[rows]`, with NaN where the row is -1."""
    found = values.take(rows).astype(np.float64, copy=False)
    found[rows < 0] = np.nan
    return found


def group_median(values: Floats, group: Indices, least: int = 1) -> Floats:
    """For each row, the median of its group's values; NaN if fewer than `least` of them are known."""
    groups = pd.Categorical.from_codes(group, pd.RangeIndex(group.max(initial=0) + 1), validate=False)  # no hashing
    median = pd.Series(values, copy=False).groupby(groups, observed=False).median().to_numpy()
    return np.where(np.bincount(group, ~np.isnan(values), len(median)) >= least, median, np.nan)[group]


def next_rows(previous: Indices) -> Indices:
    """The links of `previous_rows`, reversed."""
    following = np.full(len(previous), -1)
    following[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
    return following


def describe_span(time_s: ArrayLike) -> str:
    """The first and last of some GPS times, as dates."""
    first, last = seconds_to_datetime(np.round([np.min(time_s), np.max(time_s)])).astype("datetime64[s]")
    return f"{first} to {last}".replace("T", " ")
