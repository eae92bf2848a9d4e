"""Sensitivity to the prior on smoothness (Dorahy et al., section 3.2)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.regression.axes import thinned
from gnssjax.regression.diagnostics.sample import Sample, sample_of
from gnssjax.regression.model import ErrorModel

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

_RUNS = 100  # that a thinned table is made of


class Sensitivity(NamedTuple):
    """How far refits move each parameter: as a share of itself if it is positive, and otherwise in its own units."""

    changes: pd.DataFrame  # the covariates of a spread of rows, and each parameter's largest change there
    summary: pd.DataFrame  # for each parameter: the `mean` and `largest` change, and the mean `share_of_interval`
    rows: int  # that were refitted


def _runs(sample: Sample, most_rows: int | None) -> pd.DataFrame:
    """The table, or evenly spread runs of it, which keep the correlation along arcs."""
    if most_rows is None or len(sample.rows) <= most_rows:
        return sample.table
    order = np.arange(len(sample.rows)) if sample.sequence is None else sample.sequence[0]
    starts = np.arange(_RUNS)[:, None] * (len(order) // _RUNS)
    return sample.table.iloc[np.sort(order[(starts + np.arange(most_rows // _RUNS)).ravel()])]


def prior_sensitivity(
    model: ErrorModel,
    table: pd.DataFrame | Sample,
    *,
    key: "PRNGKeyArray | int",
    signal: str | None = None,
    factors: Sequence[float] | Sequence[Sequence[float]] | np.ndarray = (0.5, 1.5),
    most_rows: int | None = None,
) -> Sensitivity:
    """Refit with the prior mean of τ² multiplied by each of `factors`, and compare with a refit that leaves it alone.

    Args:
        factors: for each refit, one number or one for each parameter.
        most_rows: refit no more rows than this. The prior matters more to fewer rows.
    """
    from gnssjax.regression.fitting import fit

    sample, family = sample_of(model, table, signal), model.family
    count, multiples = len(family.parameters), np.asarray(factors, float)
    if not multiples.size or multiples.shape[1:] not in ((), (count,)) or not np.all(multiples > 0):
        raise InputError(f"Give each refit one factor above zero, or one for each of {', '.join(family.names)}.")
    axes, rows = sample.surface.axes, _runs(sample, most_rows)
    where = pd.DataFrame({axis.name: thinned(x) for axis, x in zip(axes, sample.columns, strict=True)})

    def refit(factor: float | np.ndarray) -> ErrorModel:
        return fit(
            rows,
            model.response,
            model.covariates,
            family,
            key=key,
            knots=[axis.knots for axis in axes],
            periods={axis.name: axis.high for axis in axes if axis.periodic},
            prior_factors=(factor * np.ones(count)).tolist(),
        )

    multiples = multiples.reshape(len(multiples), -1)
    (low, middle, high), supported = refit(1.0).predictors(where, 0.99)
    moves = np.array([refit(factor).predictors(where)[0][0] - middle for factor in multiples])
    positive = np.array([[parameter.positive] for parameter in family.parameters])
    largest = np.abs(np.where(positive, np.expm1(np.where(positive, moves, 0)), moves)).max(axis=0)
    changes = pd.DataFrame(largest.T, columns=family.names)[supported]
    shares = pd.DataFrame((np.abs(moves).max(axis=0) / (high - low)).T, columns=family.names)[supported]
    summary = pd.DataFrame({"mean": changes.mean(), "largest": changes.max(), "share_of_interval": shares.mean()})
    return Sensitivity(pd.concat([where[supported], changes], axis=1), summary.rename_axis("parameter"), len(rows))
