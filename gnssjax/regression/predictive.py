"""The posterior predictive distribution, and its Gaussian overbound."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from gnssjax.exceptions import InputError
from gnssjax.io.columns import numbers
from gnssjax.keys import numpy_generator
from gnssjax.regression.families import Family, checked_probability
from gnssjax.regression.lattice import Floats
from gnssjax.regression.surface import evaluate

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

    from gnssjax.regression.model import ErrorModel

_LOG2_POINTS = 6
_STRETCH = 1.6  # the far tails of the mixture come from far out in the posterior
_BLOCK_ROWS = 2048
_OVERBOUND_LEVELS = 8


@cache
def _normal_points(dimensions: int) -> tuple[Floats, Floats]:
    """Fixed quasi-random points (dimension, point) and their weights, with exactly zero mean and unit covariance."""
    from scipy.stats import qmc

    cube = qmc.Sobol(dimensions, rng=0).random_base2(_LOG2_POINTS - 1).T
    points = special.ndtri(np.hstack([cube, 1 - cube]))
    weights = special.softmax((1 - _STRETCH**2) / 2 * np.sum(points**2, axis=0))  # as in importance sampling
    return np.linalg.solve(np.linalg.cholesky(points * weights @ points.T), points), weights


@dataclass(frozen=True, eq=False)
class Predictive:
    """For each row, the family averaged over the posterior of its parameters (by 64 weighted points)."""

    family: Family
    mean: Floats  # of the predictors: (parameter, row)
    root: Floats  # of their covariance: (parameter, parameter, row)

    @property
    def _weights(self) -> Floats:
        return _normal_points(len(self.mean))[1]

    def _by_block(self, function: Callable[[Floats, list[Floats]], Floats], values: ArrayLike) -> Floats:
        """Apply `function` to the values (row,) and the parameters (point, row), a few rows at a time."""
        values = np.broadcast_to(np.asarray(values, np.float64), self.mean.shape[1:])
        points, result = _normal_points(len(self.mean))[0], np.empty(len(values))
        for start in range(0, len(values), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            predictors = self.mean[:, None, rows] + points.T @ self.root[:, :, rows]
            result[rows] = function(values[rows], self.family.natural(predictors))
        return result

    def log_prob(self, y: ArrayLike) -> Floats:
        def mixture(y: Floats, parameters: list[Floats]) -> Floats:
            return special.logsumexp(self.family.log_prob(y, *parameters), axis=0, b=self._weights[:, None])

        return self._by_block(mixture, y)

    def cdf(self, y: ArrayLike) -> Floats:
        return self._by_block(lambda y, parameters: self._weights @ self.family.cdf(y, *parameters), y)

    def quantile(self, probability: ArrayLike) -> Floats:
        """One probability, or one for each row."""
        from scipy.optimize import elementwise

        def solve(probability: Floats, parameters: list[Floats]) -> Floats:
            def excess(y: Floats, row: Any) -> Floats:
                cdf = self._weights @ self.family.cdf(y, *(parameter[:, row] for parameter in parameters))
                return special.ndtri(np.clip(cdf, 1e-300, 1 - 1e-16)) - special.ndtri(probability[row])

            # The mixture's quantile lies between the least and the greatest of its parts'.
            parts = self.family.quantile(probability, *parameters)
            least, most, rows = parts.min(axis=0), parts.max(axis=0), np.arange(len(probability))
            found = elementwise.find_root(excess, (least, most), args=(rows,), tolerances={"fatol": 1e-7})
            return np.where(found.success, found.x, np.median(parts, axis=0))  # no bracket where the parts agree

        return self._by_block(solve, checked_probability(probability))

    def sample(self, *, key: "PRNGKeyArray | int") -> Floats:
        """One response for each row, each from its own draw of the parameters."""
        rng = numpy_generator(key)
        predictors = self.mean + np.einsum("jkr,kr->jr", self.root, rng.standard_normal(self.mean.shape))
        uniform = rng.uniform(np.finfo(float).tiny, 1, self.mean.shape[1])
        return self.family.quantile(uniform, *self.family.natural(predictors))

    def overbound(self, tail_probability: float, core_probability: float = 0.25) -> pd.DataFrame:
        """The narrowest Gaussian about the median whose tails hold at least as much as these, on both sides.

        That holds at every one-sided probability from `tail_probability` to `core_probability`. No Gaussian bounds a
        heavy tail all the way out, and none bounds a skewed density right up to its median without growing useless.
        """
        if not 1e-12 <= tail_probability < core_probability < 0.5:
            raise InputError("An overbound needs 1e-12 ≤ tail_probability < core_probability < 0.5.")
        median, sigma = self.quantile(0.5), np.zeros(self.mean.shape[1])
        for z in np.linspace(special.ndtri(tail_probability), special.ndtri(core_probability), _OVERBOUND_LEVELS):
            for side in (z, -z):
                sigma = np.maximum(sigma, (self.quantile(special.ndtr(side)) - median) / side)
        return pd.DataFrame({"mean": median, "sigma": sigma})


def predictive(model: "ErrorModel", table: pd.DataFrame) -> Predictive:
    """Unsupported rows get the conservative distribution, with no spread in its parameters."""
    (mean,), supported = model.predictors(table)
    count = len(mean)
    covariance = np.zeros((len(table), count * count))
    for signal, rows in model.split(table).items():
        surface = model.surfaces[signal]
        _, cell, fractions = surface.locate([numbers(table, name)[rows] for name in model.covariates])
        size = surface.lattice.size
        blocks = surface.covariance.reshape(count, size, count, size).swapaxes(1, 2).reshape(-1, size, size)
        covariance[rows] = evaluate(surface.lattice.polynomials(blocks), cell, fractions).T
    covariance = np.where(supported[:, None, None], covariance.reshape(-1, count, count), np.eye(count))
    return Predictive(model.family, mean, np.moveaxis(np.linalg.cholesky(covariance), 0, -1) * supported)
