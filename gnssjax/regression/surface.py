"""The fitted model of one signal: a normal posterior over spline weights, and the region where it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

from gnssjax.regression.axes import Axis, lattice_of
from gnssjax.regression.families import Family
from gnssjax.regression.lattice import Floats, Lattice, outer, sextics

_BLOCK_ROWS = 4096  # keeps the temporary arrays in cache
_NEARBY_ROWS = 10


@dataclass(frozen=True, eq=False)
class Surface:
    """Splines for the predictors of a family's parameters, in the response's own units."""

    axes: tuple[Axis, ...]
    mean: Floats  # ψ*: (parameter, knot)
    covariance: Floats  # Σψ: (parameter * knot, parameter * knot)
    support: np.ndarray  # which cells the data cover, in the shape of the lattice's cells
    fallback: Floats  # low, middle and high predictors for rows outside the support: (3, parameter)
    tau_squared: Floats  # posterior medians, for the standardised response
    centre: float  # the response was standardised as (y - centre) / spread
    spread: float
    rows: int
    effective_rows: float  # the number of independent rows that would tell as much
    typical: Floats  # the parameters at the median covariates
    steps: int

    @property
    def lattice(self) -> Lattice:
        return lattice_of(self.axes)

    @cached_property
    def polynomials(self) -> Floats:
        return moment_polynomials(self.lattice, self.mean, self.covariance)

    def offsets(self, draws: int, rng: np.random.Generator) -> Floats:
        """Posterior draws of ψ - ψ*: (draw, parameter, knot)."""
        white = rng.standard_normal((draws, self.mean.size))
        return (white @ np.linalg.cholesky(self.covariance).T).reshape(draws, *self.mean.shape)

    def locate(self, covariates: Sequence[Floats]) -> tuple[np.ndarray, np.ndarray, list[Floats]]:
        """For each row: whether it is supported, its cell, and its fraction on each axis."""
        on_axes = np.logical_and.reduce([axis.holds(x) for axis, x in zip(self.axes, covariates, strict=True)])
        positions = [a.position(np.where(on_axes, x, a.low)) for a, x in zip(self.axes, covariates, strict=True)]
        cell, fractions = self.lattice.locate(positions)
        return on_axes & self.support.ravel().take(cell), cell, fractions

    def predictors(self, covariates: Sequence[Floats], level: float | None) -> tuple[Floats, np.ndarray]:
        """Posterior medians (1, parameter, row), or low, median and high at `level`; and which rows are supported."""
        supported, cell, fractions = self.locate(covariates)
        count = len(self.mean)
        if level is None:
            values, fallback = evaluate(self.polynomials[:count], cell, fractions)[None], self.fallback[1:2]
        else:
            moments = evaluate(self.polynomials, cell, fractions)
            values, fallback = _band(moments[:count], moments[count:], level), self.fallback
        values[:, :, np.flatnonzero(~supported)] = fallback[:, :, None]
        return values, supported


def moment_polynomials(lattice: Lattice, mean: Floats, covariance: Floats) -> Floats:
    """Every predictor's posterior mean, then every one's variance, as a polynomial on each cell."""
    blocks = np.einsum("kikj->kij", covariance.reshape(*mean.shape, *mean.shape))
    return np.concatenate([lattice.polynomials(mean), lattice.polynomials(blocks)])


def evaluate(polynomials: Floats, cell: np.ndarray, fractions: Sequence[Floats]) -> Floats:
    """Polynomials (n, cell, 7 ** axes) at the rows: (n, row). Rows are sorted by cell, to make it matrix products."""
    order = np.argsort(cell, kind="stable")
    ends = np.cumsum(np.bincount(cell))
    fractions = [fraction.take(order) for fraction in fractions]
    values = np.empty((len(polynomials), len(cell)))
    cuts = np.union1d(ends, np.arange(0, len(cell), _BLOCK_ROWS))
    for start, stop in pairwise(cuts):
        *others, last = (sextics(fraction[start:stop]) for fraction in fractions)
        block = polynomials[:, cell[order[start]]].reshape(-1, 7) @ last
        if others:
            block = np.einsum("nir,ir->nr", block.reshape(len(values), -1, stop - start), outer(others))
        values[:, start:stop] = block
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return values.take(place, axis=1)


def _band(mean: Floats, variance: Floats, level: float) -> Floats:
    band = np.empty((3, *mean.shape))
    half = np.sqrt(np.maximum(variance, 0, out=band[2]), out=band[2])
    half *= special.ndtri((1 + level) / 2)
    band[1] = mean
    np.subtract(mean, half, out=band[0])
    half += mean
    return band


def covered_cells(lattice: Lattice, rows_in_cell: np.ndarray) -> np.ndarray:
    """Cells that hold a row or lie between two that do, and that have ten rows in and next to them."""
    counts = rows_in_cell.reshape(lattice.cells)
    nearby, covered = counts, counts > 0

    def sides(array: np.ndarray, axis: int) -> list[np.ndarray]:
        margins = [(int(other == axis),) * 2 for other in range(array.ndim)]
        padded = np.pad(array, margins, "wrap") if lattice.periodic[axis] else np.pad(array, margins)
        return [padded.take(np.arange(array.shape[axis]) + shift, axis) for shift in (0, 2)]

    for axis in range(counts.ndim):
        nearby = nearby + sum(sides(nearby, axis))
        covered = covered | np.logical_and(*sides(counts > 0, axis))
    return covered & (nearby >= _NEARBY_ROWS)


def conservative(family: Family, bands: Floats) -> Floats:
    """One distribution wider than all of `bands` (3, parameter, n), with their whole range as its interval.

    Its tails are the heaviest among them. Its scale is twice the largest, plus half the range of their locations.
    """
    low, middle, high = bands
    least, most = middle.min(axis=1), middle.max(axis=1)
    chosen = np.array([{-1: least[k], 0: p.prior_mean, 1: most[k]}[p.heavier] for k, p in enumerate(family.parameters)])
    # A skew stretches one side beyond the scale.
    quartiles = family.quantile(np.array([[0.25], [0.75]]), *family.natural(middle)) - middle[0]
    chosen[0] = (least[0] + most[0]) / 2
    chosen[1] = np.log(2 * max(np.exp(most[1]), np.abs(quartiles).max()) + (most[0] - least[0]) / 2)
    return np.stack([np.minimum(low.min(axis=1), chosen), chosen, np.maximum(high.max(axis=1), chosen)])
