"""The errors' distribution against the model's, overall and in small regions (Dorahy et al., figures 2, 8 and 9a)."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from gnssjax.exceptions import InputError
from gnssjax.regression.axes import thinned
from gnssjax.regression.diagnostics.sample import Sample, sample_of, signal_samples
from gnssjax.regression.families import Family, Normal, checked_probability
from gnssjax.regression.lattice import Floats
from gnssjax.regression.model import ErrorModel

_RANKS = 200  # at most, in a q-q table
_NEAREST_ONE = 1e-15


def quantile_residuals(model: ErrorModel, table: pd.DataFrame) -> Floats:
    """Φ⁻¹(F(y)) for each row: standard normal if the model is right. NaN where a value or the signal is missing."""
    residuals = np.full(len(table), np.nan)
    for sample in signal_samples(model, table).values():
        residuals[sample.rows] = sample.residuals
    return residuals


@dataclass(frozen=True, eq=False)
class Comparison:
    """Errors, and the one distribution that they should follow."""

    scores: Floats  # their normalised quantile residuals, in rising order
    design_effect: float  # the rows that tell as much as one independent row
    family: Family
    parameters: tuple[float, ...]
    centre: Mapping[str, float]  # the covariates at which the distribution holds

    def _quantile(self, probability: Floats) -> Floats:
        return self.family.quantile(np.clip(probability, _NEAREST_ONE, 1 - _NEAREST_ONE), *self.parameters)

    def _values(self, scores: Floats) -> Floats:
        if isinstance(self.family, Normal):
            return self.parameters[0] + self.parameters[1] * scores
        return self._quantile(special.ndtr(scores))

    @cached_property
    def errors(self) -> Floats:
        """Each error, moved to the same quantile of this one distribution."""
        return self._values(self.scores)

    def against_normal(self) -> "Comparison":
        """The same errors, against the normal with their mean and standard deviation."""
        mean, spread = float(self.errors.mean()), float(self.errors.std()) or 1.0
        return Comparison((self.errors - mean) / spread, self.design_effect, Normal(), (mean, spread), self.centre)

    def density(self, error: Floats) -> Floats:
        return np.exp(np.asarray(self.family.log_prob(error, *map(np.float64, self.parameters)), np.float64))

    def histogram(self, bins: int = 50) -> pd.DataFrame:
        """The `observed` and `model` densities in bins `from` and `to`, over the central 99.8% of the model."""
        low, high = self._quantile(np.array([0.001, 0.999]))
        edges = np.linspace(low, high, bins + 1)
        observed = np.histogram(self.errors, edges)[0] / len(self.scores) / np.diff(edges)
        model = self.density((edges[:-1] + edges[1:]) / 2)
        return pd.DataFrame({"from": edges[:-1], "to": edges[1:], "observed": observed, "model": model})

    @property
    def _ranks(self) -> np.ndarray:
        """Ranks from 1, even in normal scores, so that the tails keep every one."""
        n = len(self.scores)
        reach = special.ndtri(1 / (n + 1))
        return np.unique(np.rint((n + 1) * special.ndtr(np.linspace(reach, -reach, _RANKS)))).astype(int)

    def folded_cdf(self) -> pd.DataFrame:
        """At each `error`, the `observed` and the `model` probability of its nearer tail."""
        scores, probability = self.scores[self._ranks - 1], self._ranks / (len(self.scores) + 1)
        observed, model = np.minimum(probability, 1 - probability), special.ndtr(-np.abs(scores))
        return pd.DataFrame({"error": self._values(scores), "observed": observed, "model": model})

    def detrended_qq(self, level: float = 0.95) -> pd.DataFrame:
        """Each order statistic's `deviation` from the model's `quantile`, and its pointwise band, `low` to `high`."""
        n, rank, tail = len(self.scores), self._ranks, (1 - checked_probability(level)) / 2
        quantile = self._quantile(special.betaincinv(rank, n + 1 - rank, 0.5))

        def below(rank: np.ndarray) -> Floats:
            # The k-th of n uniforms is Beta(k, n + 1 - k). Correlation divides both counts, but cannot push the
            # smallest value further out than the smallest of independent ones.
            effect = np.minimum(self.design_effect, rank)
            return special.betaincinv(rank / effect, (n + 1 - rank) / effect, tail)

        return pd.DataFrame(
            {
                "rank": rank,
                "quantile": quantile,
                "deviation": self._values(self.scores[rank - 1]) - quantile,
                "low": self._quantile(below(rank)) - quantile,
                "high": self._quantile(1 - below(n + 1 - rank)) - quantile,
            }
        )

    def coverage(self, levels: Sequence[float] = (0.5, 0.95, 0.99, 0.999)) -> pd.Series:
        """The share of errors inside the model's central interval at each level."""
        reach = special.ndtri((1 + checked_probability(levels)) / 2)
        inside = np.searchsorted(self.scores, reach) - np.searchsorted(self.scores, -reach)
        return pd.Series(inside / len(self.scores), pd.Index(levels, name="level"))


def _covered(sample: Sample) -> np.ndarray:
    if not sample.supported.any():
        raise InputError(f"No row of {sample.signal} lies where the model has data. Check the covariates' units.")
    return np.flatnonzero(sample.supported)


def residual_distribution(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Comparison:
    """The normalised quantile residuals of all supported rows, against the standard normal."""
    sample = sample_of(model, table, signal)
    rows = _covered(sample)
    return Comparison(np.sort(sample.residuals[rows]), sample.design_effect(rows), Normal(), (0.0, 1.0), {})


def _neighbourhoods(sample: Sample, rows: int) -> Callable[[Sequence[float]], Comparison]:
    """A function from a point to the comparison of the rows in a box around it."""
    covered, axes = _covered(sample), sample.surface.axes
    count = min(rows, max(len(covered) // 9, 100), len(covered))
    positions = [position[covered].astype(np.float32) for position in sample.positions]
    spreads = [float(thinned(position).std()) + 1e-3 for position in positions]

    def around(point: Sequence[float]) -> Comparison:
        distance = np.zeros(len(covered), np.float32)
        for axis, position, spread, x in zip(axes, positions, spreads, point, strict=True):
            apart = np.abs(position - axis.position(np.array([x], float)).item())
            apart = np.minimum(apart, axis.cells - apart) if axis.periodic else apart
            np.maximum(distance, apart / spread, out=distance)
        near = covered[np.argpartition(distance, count - 1)[:count]]
        centre = dict(zip(sample.model.covariates, point, strict=True))
        predictors, supported = sample.model.predictors(pd.DataFrame([centre]))
        if not supported[0]:  # move to the nearest row that the model covers
            nearest = covered[distance.argmin()]
            return around([float(x[nearest]) for x in sample.columns])
        parameters = tuple(np.ravel(sample.model.family.natural(predictors[0])))
        effect = sample.design_effect(near)
        return Comparison(np.sort(sample.residuals[near]), effect, sample.model.family, parameters, centre)

    return around


def local_distribution(
    model: ErrorModel,
    table: pd.DataFrame | Sample,
    *,
    at: Mapping[str, float] | None = None,
    signal: str | None = None,
    rows: int = 5000,
) -> Comparison:
    """The errors of up to `rows` rows near the covariates `at` (by default typical ones), against the model there."""
    sample, at = sample_of(model, table, signal), at or {}
    if not set(at) <= set(model.covariates) or not np.isfinite(list(at.values())).all():
        raise InputError(f"`at` takes a number for any of {', '.join(model.covariates)}, not {dict(at)}.")
    return _neighbourhoods(sample, rows)([at.get(*each) for each in zip(model.covariates, sample.middle, strict=True)])


def local_distributions(
    model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None, rows: int = 5000
) -> list[Comparison]:
    """`local_distribution` at the 0.1, 0.5 and 0.9 quantiles of the first two covariates. The first runs fastest."""
    sample = sample_of(model, table, signal)
    levels = [np.quantile(thinned(x), [0.1, 0.5, 0.9], method="nearest").tolist() for x in sample.columns[:2]]
    around = _neighbourhoods(sample, rows)
    return [around([*point[::-1], *sample.middle[2:]]) for point in itertools.product(*levels[::-1])]
