"""Where in covariate space the model fits (Dorahy et al., figure 9)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from gnssjax.io.columns import numbers
from gnssjax.keys import numpy_generator
from gnssjax.regression.axes import thinned
from gnssjax.regression.diagnostics.bins import Bins, make_bins
from gnssjax.regression.diagnostics.sample import Sample, sample_of, signal_samples
from gnssjax.regression.diagnostics.statistics import design_effects, shapiro_p, shapiro_w
from gnssjax.regression.lattice import Floats
from gnssjax.regression.model import ErrorModel

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

GRADES = ("good", "poor", "sparse")
TESTS = ("shape", "shift", "scale")
SUBSAMPLES, SUBSAMPLE_ROWS, LEAST_P = 40, 500, 0.05
_FEWEST_EFFECTIVE_ROWS = 25
_MOST_BINS = {1: 40, 2: 24, 3: 14}  # on one axis, by the number of covariates
_MOST_LAYERS = 3  # of the third covariate


@dataclass(frozen=True, eq=False)
class FitMap:
    """One signal's bins, each graded good, poor or sparse."""

    model: ErrorModel  # of this signal alone
    bins: Bins
    table: pd.DataFrame  # a row for each bin
    rows: int  # graded, with those outside the model's support

    def values(self, column: str) -> np.ndarray:
        """A column of `table`, with a dimension for each covariate."""
        return self.table[column].to_numpy().reshape(self.bins.shape)

    @property
    def shares(self) -> pd.Series:
        """The share of rows in good, poor and sparse bins."""
        good, poor = (self.table["rows"][self.table["grade"] == grade].sum() for grade in GRADES[:2])
        return pd.Series([good, poor, self.rows - good - poor], GRADES) / self.rows

    def grade(self, table: pd.DataFrame) -> np.ndarray:
        """For each row, its place in `GRADES`."""
        columns = [numbers(table, name) for name in self.model.covariates]
        codes = self.table["grade"].cat.codes.to_numpy()[self.bins.locate(columns)]
        return np.where(self.model.surface().locate(columns)[0], codes, GRADES.index("sparse"))


@dataclass(frozen=True, eq=False)
class Goodness:
    """The fit map of every signal."""

    model: ErrorModel
    maps: Mapping[str, FitMap]

    @property
    def shares(self) -> pd.DataFrame:
        """For each signal, the share of its rows in good, poor and sparse bins."""
        return pd.DataFrame({signal: each.shares for signal, each in self.maps.items()}).T.rename_axis("signal")

    def grade(self, table: pd.DataFrame) -> pd.Series:
        """The grade of each row's bin. It needs no response. A row that no map covers is sparse."""
        codes = np.full(len(table), GRADES.index("sparse"))
        for signal, rows in self.model.split(table).items():
            if signal in self.maps:
                codes[rows] = self.maps[signal].grade(table.iloc[rows])
        return pd.Series(pd.Categorical.from_codes(codes, GRADES), table.index, name="grade")

    def mask(self, table: pd.DataFrame) -> np.ndarray:
        """Which rows lie where the fit is good."""
        return (self.grade(table) == "good").to_numpy()


def _finest_bins(sample: Sample) -> Bins:
    """The finest bins that leave few rows in sparse ones: 1% of a large table, and up to 15% of a small one."""
    axes, rows = sample.surface.axes, len(sample.rows)
    columns, allowed = [thinned(x) for x in sample.columns], np.clip(0.01 * (1e6 / rows) ** 0.6, 0.01, 0.15)
    most = min(_MOST_BINS[len(axes)], 2 * math.ceil((rows / SUBSAMPLE_ROWS) ** (1 / len(axes))))
    for count in range(most, 0, -1):
        bins = make_bins(axes, columns, [count, count, min(count, _MOST_LAYERS)][: len(axes)])
        shares = bins.count(columns) / len(columns[0])
        if shares[shares * rows < SUBSAMPLE_ROWS].sum() <= allowed:
            break
    return bins


def _moments(values: Floats, group: np.ndarray, rows: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Each group's mean, standard deviation and skewness."""
    mean = np.bincount(group, values, len(rows)) / rows
    centred = values - mean[group]
    squared = centred * centred
    spread = np.sqrt(np.bincount(group, squared, len(rows)) / rows) + 1e-30
    return mean, spread, np.bincount(group, squared * centred, len(rows)) / rows / spread**3


def _median_w(residuals: Floats, rng: np.random.Generator) -> float:
    picks = [rng.choice(len(residuals), SUBSAMPLE_ROWS, replace=False, shuffle=False) for _ in range(SUBSAMPLES)]
    return float(np.median(shapiro_w(residuals[np.array(picks)])))


def fit_map(
    model: ErrorModel, table: pd.DataFrame | Sample, *, key: "PRNGKeyArray | int", signal: str | None = None
) -> FitMap:
    """Test one signal's normalised quantile residuals in bins of the covariates.

    `p_shape` is the median Shapiro-Wilk p-value of 40 subsamples of 500 rows. That test cannot see a wrong location or
    scale, so `p_shift` and `p_scale` test the mean and the standard deviation, with the power of the same 500 rows.
    All three allow for correlation along arcs. A bin is good if all are above 0.05.
    """
    sample = sample_of(model, table, signal)
    bins, rng, used = _finest_bins(sample), numpy_generator(key), sample.supported
    group, r = bins.locate([x[used] for x in sample.columns]), sample.residuals[used]
    rows = np.bincount(group, minlength=math.prod(bins.shape))
    n = np.maximum(rows, 1)
    # Mean, variance and skewness each feel the correlation of their own Hermite polynomial.
    z = np.clip(r, -4, 4)
    effects = design_effects(np.array([z, z * z, z * (z * z - 3)]), group, sample.clusters(used), len(rows))
    enough = (rows >= SUBSAMPLE_ROWS) & (rows >= _FEWEST_EFFECTIVE_ROWS * effects[0])

    parts = np.split(r[np.argsort(group.astype(np.uint16), kind="stable")], np.cumsum(rows)[:-1])
    w = np.array([_median_w(part, rng) if tested else np.nan for part, tested in zip(parts, enough, strict=True)])
    mean, spread, skewness = _moments(r, group, n)
    variance = 1 / SUBSAMPLE_ROWS + effects / n
    results = pd.DataFrame(
        {
            "mean": mean,
            "spread": spread,
            "skewness": skewness,
            "response_skewness": _moments(sample.response[used], group, n)[2],
            "p_shape": shapiro_p(1 - (1 - w) / (1 + SUBSAMPLE_ROWS * (effects[2] - 1) / n), SUBSAMPLE_ROWS),
            "p_shift": 2 * special.ndtr(-np.abs(mean) / np.sqrt(variance[0])),
            "p_scale": 2 * special.ndtr(-np.abs(np.log(spread)) / np.sqrt(variance[1] / 2)),
        }
    )
    results[~enough] = np.nan
    failed = (results[[f"p_{test}" for test in TESTS]] <= LEAST_P).any(axis=1)
    grade = pd.Categorical.from_codes(np.where(enough, failed, GRADES.index("sparse")), GRADES)
    frame = bins.frame().assign(rows=rows, effective_rows=rows / effects[0], **results, grade=grade)
    return FitMap(sample.model, bins, frame, len(sample.rows))


def goodness_of_fit(model: ErrorModel, table: pd.DataFrame, *, key: "PRNGKeyArray | int") -> Goodness:
    """The `fit_map` of every signal, which can then grade or mask new rows."""
    samples = signal_samples(model, table)
    return Goodness(model, {signal: fit_map(model, sample, key=key) for signal, sample in samples.items()})
