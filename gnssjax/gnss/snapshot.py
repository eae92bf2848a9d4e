"""Weighted least squares for position and velocity: every epoch at once, each independent of the others.

Clocks are eliminated from the normal equations, so an epoch costs one 3×3 solve however many clocks it has.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnssjax.gnss.blocks import blocks
from gnssjax.gnss.rows import Floats, Indices

_EARTH_RADIUS_M = 6_371_000.0
_MAX_ITERATIONS = 30
_MAX_DILUTION = 1000.0
_CAUCHY_WIDTH = 2.0  # in standard deviations
_PAIRS = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (0, 3), (1, 3), (2, 3)]


class Solution(NamedTuple):
    """Position and clock in metres, or their rates. NaN for an epoch that has too few satellites."""

    vector: Floats  # [epoch, 3], ECEF
    clock: Floats  # [epoch], of the lowest group in that epoch
    residual: Floats  # [row], measured less modelled


def solve_position(
    epoch: Indices,
    n_epochs: int,
    satellite_m: Floats,
    range_m: Floats,
    sigma_m: ArrayLike,
    group: ArrayLike = 0,
    *,
    start_m: Floats | None = None,
    robust: bool = True,
    tolerance_m: float | None = None,
) -> Solution:
    """Positions from corrected pseudoranges, by Gauss-Newton.

    Args:
        epoch: each row's epoch, from 0 to `n_epochs` - 1, in any order.
        n_epochs: the number of epochs to return.
        satellite_m: [row, 3], in the frame of reception.
        range_m: geometry plus receiver clock. Rows with NaN are not used.
        sigma_m: each row's standard deviation.
        group: small integers from 0. Rows of one group and epoch share a receiver clock.
        start_m: [epoch, 3]. Without it, or where NaN, the search starts on the ground beneath the satellites.
        robust: reweight with a Cauchy loss, so that outliers count for little.
        tolerance_m: an epoch stops when its step is shorter. By default 0.1 mm, or 10 cm if `robust`.
    """
    start = np.full((n_epochs, 3), np.nan) if start_m is None else np.array(start_m, np.float64)
    cold = np.isnan(start).any(axis=1)
    if cold.any():
        total = np.column_stack([np.bincount(epoch, np.nan_to_num(axis), n_epochs) for axis in satellite_m.T])[cold]
        start[cold] = total * (_EARTH_RADIUS_M / np.maximum(np.linalg.norm(total, axis=1, keepdims=True), 1))
    tolerance_m = tolerance_m or (0.1 if robust else 1e-4)
    return _solve(epoch, group, satellite_m, range_m, sigma_m, start, False, robust, tolerance_m)


def solve_velocity(
    epoch: Indices,
    n_epochs: int,
    direction: Floats,
    satellite_mps: Floats,
    rate_mps: Floats,
    sigma_mps: ArrayLike,
    *,
    robust: bool = True,
) -> Solution:
    """Velocities and one clock rate an epoch from corrected range rates. `direction` is unit vectors to satellites."""
    own_mps = rate_mps - np.einsum("ij,ij->i", direction, satellite_mps)
    start = np.zeros((n_epochs, 3))
    return _solve(epoch, 0, direction, own_mps, sigma_mps, start, True, robust, 0.01 if robust else np.inf)


def _solve(
    epoch: Indices,
    group: ArrayLike,
    target: Floats,
    value: Floats,
    sigma: ArrayLike,
    vector: Floats,
    linear: bool,
    robust: bool,
    tolerance: float,
) -> Solution:
    """`target` holds unit vectors if `linear`, and otherwise positions."""
    group, sigma = np.broadcast_to(group, value.shape), np.broadcast_to(np.asarray(sigma, np.float64), value.shape)
    key = epoch.astype(np.int64) * (int(group.max(initial=0)) + 1) + group
    rows = np.flatnonzero(np.isfinite(value + sigma + target @ np.ones(3)) & (sigma > 0))
    rows = rows[np.argsort(key[rows], kind="stable")]
    result = Solution(np.full_like(vector, np.nan), np.full(len(vector), np.nan), np.full(len(value), np.nan))
    for block in blocks(epoch[rows]):
        own = rows[block]
        data = np.array([*(axis[own] for axis in target.T), value[own], sigma[own] ** -2, np.ones(len(own))])
        _iterate(result, vector, own, epoch, key, data, linear, robust, tolerance)
    return result


def _iterate(
    result: Solution,
    vector: Floats,
    rows: Indices,
    epoch: Indices,
    key: NDArray,
    data: Floats,
    linear: bool,
    robust: bool,
    tolerance: float,
) -> None:
    """Fill in `result` for some whole epochs, iterating on those that still move."""
    layout = None
    for iteration in range(_MAX_ITERATIONS):
        if not len(rows):
            break
        layout = layout or _Layout.of(epoch[rows], key[rows])
        here, precision, trust = layout.to_rows(vector[layout.epochs].T), data[4], data[5]
        terms = np.empty((4, len(rows)))  # the derivatives of a misfit, and the misfit
        if linear:
            terms[:3], terms[3] = data[:3], data[3] + np.einsum("ij,ij->j", data[:3], here)
        else:
            offset = data[:3] - here
            distance = np.sqrt(np.einsum("ij,ij->j", offset, offset))
            np.divide(offset, distance, out=terms[:3])
            np.subtract(data[3], distance, out=terms[3])
        step, clock, residual = _least_squares(layout, terms, precision * trust)
        vector[layout.epochs] += step.T

        moving = np.sqrt((step**2).sum(axis=0)) > tolerance
        if robust:
            # The scale follows the trusted residuals down to the stated noise, so gross outliers are shed gradually.
            size = np.abs(residual) * np.sqrt(precision)
            scale = np.fmax(layout.epoch_sums(trust * size) / layout.epoch_sums(trust) / _CAUCHY_WIDTH, 1)
            data[5] = 1 / (1 + (size / layout.to_rows(_CAUCHY_WIDTH * scale)) ** 2)
            moving |= np.isfinite(clock) & (iteration == 0)
        moving &= iteration < _MAX_ITERATIONS - 1
        if not moving.all():
            done, going = layout.epochs[~moving], layout.to_rows(moving)
            result.vector[done], result.clock[done] = vector[done], clock[~moving]
            result.residual[rows[~going]] = residual[~going]
            rows, data, layout = rows[going], data.compress(going, axis=1), None


class _Layout(NamedTuple):
    """Where epochs, and the cells of rows that share a clock, lie in rows sorted by both."""

    epochs: Indices
    epoch_starts: Indices
    epoch_sizes: Indices
    cell_starts: Indices
    cell_sizes: Indices

    @classmethod
    def of(cls, epoch: Indices, key: NDArray) -> "_Layout":
        epochs, cells = (np.flatnonzero(np.r_[True, label[1:] != label[:-1], True]) for label in (epoch, key))
        return cls(epoch[epochs[:-1]], epochs[:-1], np.diff(epochs), cells[:-1], np.diff(cells))

    def epoch_sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.epoch_starts, axis=-1)

    def to_rows(self, values: NDArray) -> NDArray:
        return np.repeat(values, self.epoch_sizes, axis=-1)


def _least_squares(layout: _Layout, terms: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Steps [3, epoch], clocks and residuals for the least weighted squares of misfit + derivatives·step - clock."""
    cell_weight = np.add.reduceat(weight, layout.cell_starts)
    means = np.add.reduceat(terms * weight, layout.cell_starts, axis=1) / cell_weight
    terms -= np.repeat(means, layout.cell_sizes, axis=1)
    weighted = terms[:3] * weight
    xx, xy, xz, yy, yz, zz, *gradient = (layout.epoch_sums(weighted[i] * terms[j]) for i, j in _PAIRS)

    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    determinant, mean_weight = xx * a + xy * b + xz * c, layout.epoch_sums(weight) / layout.epoch_sizes
    solvable = determinant > np.maximum((a + d + f) * mean_weight / _MAX_DILUTION**2, 1e-14 * mean_weight**3)
    adjugate = np.array([[a, b, c], [b, d, e], [c, e, f]])
    step = -(adjugate * gradient).sum(axis=1) / np.where(solvable, determinant, np.nan)

    first = means[:, np.searchsorted(layout.cell_starts, layout.epoch_starts)]
    residual = terms[3] + np.einsum("ij,ij->j", terms[:3], layout.to_rows(step))
    return step, first[3] + (first[:3] * step).sum(axis=0), residual
