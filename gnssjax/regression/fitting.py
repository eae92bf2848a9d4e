"""From a table to an `ErrorModel`."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray
from threadpoolctl import ThreadpoolController

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.io.columns import arc_numbers, numbers
from gnssjax.keys import numpy_generator
from gnssjax.regression.axes import place_axis
from gnssjax.regression.columns import ALL_ROWS, grouping_columns, signal_rows
from gnssjax.regression.estimate import fit_surface
from gnssjax.regression.families import Family, get_family
from gnssjax.regression.model import ErrorModel

FEWEST_ROWS = 50
MOST_KNOTS = 50  # on one covariate
MOST_WEIGHTS = 10_000  # over all parameters; their covariance is dense
_DEFAULT_KNOTS = {1: 13, 2: 13, 3: 7}  # by the number of covariates; a fit costs the cube of its weights
_THREADED_WEIGHTS = 1500  # below this, BLAS threads only take cores from JAX
_blas = cache(ThreadpoolController)


def default_covariates(table: pd.DataFrame) -> tuple[str, ...]:
    """C/N0, with window consistency for data at 1 Hz or faster and with elevation for slower, where present."""

    def usable(name: str) -> bool:
        return name in table.columns and table[name].notna().mean() >= 0.25

    times = np.unique(numbers(table, "gps_time_s")) if "gps_time_s" in table.columns else np.empty(0)
    slow = len(times) > 1 and np.nanmedian(np.diff(times)) > 1.5
    others = ["elevation_deg"] if slow else ["window_consistency_m", "elevation_deg"]
    return tuple(filter(usable, ["cn0_dbhz", *others]))[:2] or ("cn0_dbhz",)


def _knot_counts(knots: int | Sequence[int] | None, covariates: tuple[str, ...], family: Family) -> tuple[int, ...]:
    if not 1 <= len(covariates) <= 3 or len(set(covariates)) < len(covariates):
        raise InputError(f"Give one, two or three different covariates, not {list(covariates)}.")
    knots = _DEFAULT_KNOTS[len(covariates)] if knots is None else knots
    counts = tuple(np.ravel(knots).tolist()) * (1 if np.size(knots) > 1 else len(covariates))
    if len(counts) != len(covariates) or not all(isinstance(n, int) and 4 <= n <= MOST_KNOTS for n in counts):
        raise InputError(f"Give 4 to {MOST_KNOTS} knots, as one number or one for each covariate, not {knots}.")
    if (weights := math.prod(counts) * len(family.parameters)) > MOST_WEIGHTS:
        raise InputError(f"{knots} knots make {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. Use fewer knots.")
    return counts


def fit(
    table: pd.DataFrame,
    response: str = "error_m",
    covariates: str | Sequence[str] | None = None,
    family: str | Family = "student_t",
    *,
    key: PRNGKeyArray | int,
    knots: int | Sequence[int] | None = None,
    periods: Mapping[str, float] | None = None,
    prior_factors: Sequence[float] | None = None,
    progress: Callable[[str], None] | None = None,
) -> ErrorModel:
    """Fit the distribution of `response` as a smooth function of one to three covariates.

    A table with `satellite` and `signal` gets a surface for each constellation and signal. With `arc`, correlation
    along each arc (in order of `gps_time_s`, or else of the rows) widens the intervals and smooths the fit.

    Args:
        key: a JAX key, or a whole number to make one from.
        knots: the number of B-splines, for all covariates or for each. By default 13, or 7 with three covariates.
        periods: the period of each covariate that wraps round. By default `azimuth_deg` has 360.
        prior_factors: multiplies the prior mean of τ², one factor for each parameter of the family.
        progress: called with each signal's name as its fit starts.
    """
    family = get_family(family)
    if covariates is None:
        covariates = default_covariates(table)
    names = (covariates,) if isinstance(covariates, str) else tuple(covariates)
    if response in names:
        raise InputError(f"{response!r} cannot be both the response and a covariate.")
    counts = _knot_counts(knots, names, family)
    periods = {"azimuth_deg": 360.0} if periods is None else periods
    factors = np.ones(len(family.parameters)) * (1 if prior_factors is None else np.asarray(prior_factors))
    y, columns = numbers(table, response), [numbers(table, name) for name in names]
    arc = arc_numbers(table) if "arc" in table.columns else None
    time = numbers(table, "gps_time_s") if arc is not None and "gps_time_s" in table.columns else None
    finite = np.logical_and.reduce([np.isfinite(column) for column in (y, *columns)])
    by, rng = grouping_columns(table), numpy_generator(key)
    groups = signal_rows(table, by)

    left_out = Counter({"a missing value": len(table) - sum(int(finite[rows].sum()) for rows in groups.values())})
    surfaces, refusals = {}, {}
    weights = math.prod(counts) * len(family.parameters)
    for signal, rows in groups.items():
        if progress:
            progress(signal)
        rows = _narrow(rows, finite[rows])
        xs = [column[rows] for column in columns]
        try:
            if len(xs[0]) < FEWEST_ROWS:
                raise InputError(
                    f"Only {len(xs[0])} rows have all of {', '.join((response, *names))}, and a fit needs "
                    f"{FEWEST_ROWS}. Give a longer log, or other covariates."
                )
            axes = tuple(place_axis(*each, periods.get(each[0])) for each in zip(names, xs, counts, strict=True))
            on_axes = np.logical_and.reduce([axis.holds(x) for axis, x in zip(axes, xs, strict=True)])
            rows = _narrow(rows, on_axes)
            with _blas().limit(limits=None if weights > _THREADED_WEIGHTS else 1):
                surfaces[signal] = fit_surface(
                    family,
                    axes,
                    [column[rows] for column in columns],
                    y[rows],
                    arc=None if arc is None else arc[rows],
                    time=None if time is None else time[rows],
                    prior_factors=factors,
                    rng=rng,
                )
            left_out["a covariate far from all others"] += int(np.sum(~on_axes))
        except InputError as error:
            refusals[signal] = (len(xs[0]), error)
        except MemoryError as error:
            raise InputError(f"Out of memory with {weights:,} weights. Use fewer knots, or fewer rows.") from error
        except ConvergenceError as error:
            raise ConvergenceError(
                f"The fit{'' if signal == ALL_ROWS else ' of ' + signal} did not converge: {error}. Look for repeated "
                "responses or one that a covariate determines exactly, or try fewer knots or the student_t family."
            ) from error
    if not surfaces:
        raise max(refusals.values(), key=lambda r: r[0], default=(0, InputError("The table has no rows to fit.")))[1]
    for signal, (count, refusal) in refusals.items():
        logging.getLogger(__name__).warning("No model for %s: %s", signal, refusal)
        left_out["a signal with no model"] += count
    return ErrorModel(response, names, family, by, surfaces, dict(+left_out))


def _narrow(rows: np.ndarray | slice, keep: np.ndarray) -> np.ndarray | slice:
    """The rows where `keep` holds. A slice stands for the whole table, and spares copying it."""
    if keep.all():
        return rows
    return np.flatnonzero(keep) if isinstance(rows, slice) else rows[keep]
