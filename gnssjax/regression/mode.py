"""The posterior's mode and curvature, by Fisher scoring and Newton steps. They start and precondition the SVI."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from gnssjax.exceptions import ConvergenceError
from gnssjax.regression.families import Family
from gnssjax.regression.gmrf import gmrf_operator
from gnssjax.regression.hierarchy import TAU_SQUARED_RATE, above_ceiling, ceilings, prior_means
from gnssjax.regression.lattice import Floats, Lattice
from gnssjax.regression.likelihood import Expansion, expand
from gnssjax.regression.tiles import Tiles

_MOST_PASSES = 150
_NEAR = 20.0  # squared posterior standard deviations, over all the weights
_PROBES = 32
_LARGEST_STEP = 2.0  # in any weight but the location's
_LEAST_TAU_SQUARED = 0.05  # but for the location: a rougher start lets the shape follow single rows
_ROUNDING = 1e-6  # float32 error of the information, relative to its diagonal


class Problem(NamedTuple):
    """One fit on a standardised response."""

    family: Family
    lattice: Lattice
    spread: float  # what the response was divided by
    tiles: Tiles
    prior_shapes: Floats  # of τ²
    # What a correlated row is worth, as a share of an independent one: to the location, and to the other parameters.
    # The log likelihood is w₀ℓ(μ, rest) + (w₁ - w₀)ℓ(μ̂, rest), with μ̂ the location at the mode and w₁ ≥ w₀.
    row_weights: tuple[float, float] = (1.0, 1.0)

    def weighted(self, expansion: Expansion) -> tuple[Floats, Floats]:
        """The gradient and information of that log likelihood."""
        (location, rest), size = self.row_weights, self.lattice.size
        gradient, information = expansion.gradient * rest, expansion.information * location
        gradient[:size] *= location / rest
        information[size:, size:] *= rest / location
        return gradient, information


class Mode(NamedTuple):
    expansion: Expansion  # without the row weights; its information is the observed one unless the climb was rough
    tau_squared: Floats
    cholesky: Floats  # lower, of the posterior precision
    step: Floats  # from the expansion's weights to the mode
    freedom: Floats  # each spline's effective degrees of freedom
    leverage: Floats  # the location's, knot by knot


@cache
def _prior_matrices(lattice: Lattice, count: int) -> tuple[scipy.sparse.coo_array, Floats]:
    """The prior precision Q for τ² = 1, and probes P with PPᵀ ≈ Q for each of `count` parameters.

    They are exact on a small lattice, and Hutchinson's fixed random signs on a large one.
    """
    operator, size = gmrf_operator(lattice), lattice.size
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, _PROBES)) / np.sqrt(_PROBES)
    probes = scipy.linalg.block_diag(*[operator @ (np.eye(size) if size <= _PROBES else signs)] * count)
    return (operator @ operator).tocoo(), np.asfortranarray(probes)


def _white(problem: Problem, weights: Floats) -> Floats:
    return (gmrf_operator(problem.lattice) @ (weights - prior_means(problem.family)[:, None]).T).T


def _gain(problem: Problem, mode: Mode, there: Expansion) -> float:
    """The rise in log posterior. The location's part, which weighs less, comes from the trapezoid rule."""
    (location, rest), size = problem.row_weights, problem.lattice.size
    here = mode.expansion
    from_location = (here.gradient + there.gradient)[:size] @ (there.weights - here.weights)[0] / 2
    rougher = np.sum(_white(problem, there.weights) ** 2 - _white(problem, here.weights) ** 2, axis=1)
    likelier = rest * (there.value - here.value) - (rest - location) * from_location
    before, after = (np.sum(above_ceiling(problem.family, each.weights) ** 2) for each in (here, there))
    likelier -= (after - before) / (2 * size)
    return likelier + mode.leverage @ (there.weights - here.weights)[1] - mode.tau_squared @ rougher / 2


def _newton(problem: Problem, expansion: Expansion, tau_squared: Floats) -> tuple[Mode, float]:
    """The mode of the quadratic expansion, and its squared distance in posterior standard deviations."""
    operator = gmrf_operator(problem.lattice)
    count, size = expansion.weights.shape
    gradient, precision = problem.weighted(expansion)
    # The ceiling's curvature fades in from below, since steps would zigzag across a sharp edge.
    near_ceiling = np.exp(np.minimum(expansion.weights - ceilings(problem.family), 0)).ravel()
    precision[np.diag_indices(count * size)] += _ROUNDING * precision.diagonal() + near_ceiling / size
    unit, probes = _prior_matrices(problem.lattice, count)
    for k in range(count):
        precision[k * size + unit.row, k * size + unit.col] += tau_squared[k] * unit.data
    cholesky = scipy.linalg.cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)
    pull = tau_squared[:, None] * (operator @ _white(problem, expansion.weights).T).T
    gradient -= (pull + above_ceiling(problem.family, expansion.weights) / size).ravel()

    # Where rows are few, the joint mode runs the location through them and takes the scale to zero. Integrating the
    # location out, as REML does, pushes the log scale back up by the location's leverage.
    inverse = scipy.linalg.cho_solve((cholesky[:size, :size], True), unit.toarray(), check_finite=False)
    by_knot, rows = np.clip(1 - tau_squared[0] * np.diag(inverse), 0, 1), expansion.information[:size, :size]
    leverage = rows @ (by_knot / (np.abs(rows).sum(axis=1) + 1e-9))  # shared out to the rows, so it pushes only there
    gradient[size : 2 * size] += leverage
    step = scipy.linalg.cho_solve((cholesky, True), gradient, check_finite=False)

    # The degrees of freedom are size - tr(QΣ).
    solved = scipy.linalg.solve_triangular(cholesky, probes, lower=True, check_finite=False)
    freedom = np.maximum(size - tau_squared * np.sum(solved**2, axis=0).reshape(count, -1).sum(axis=1), 0.5)
    return Mode(expansion, tau_squared, cholesky, step.reshape(count, size), freedom, leverage), gradient @ step


def find_mode(problem: Problem, weights: Floats, tau_squared: Floats, *, rough: bool = False) -> Mode:
    """Climb from `weights`, updating τ² from the degrees of freedom (MacKay's rule) on the way.

    Far from the mode the steps use the expected information, which is always positive; near it, the observed.
    A `rough` climb stays with the first and stops early.
    """

    def look(weights: Floats, observed: bool) -> Expansion:
        return expand(problem.family, problem.lattice, problem.spread, problem.tiles, weights, observed=observed)

    observed, mode, distance = not rough, None, np.inf
    here = look(weights, observed)
    for _ in range(_MOST_PASSES // (3 if rough else 1)):
        if not np.isfinite(here.value):
            break
        try:
            mode, distance = _newton(problem, here, tau_squared)
        except np.linalg.LinAlgError:
            if not observed:
                break
            mode, distance = _newton(problem, look(here.weights, False), tau_squared)
        length = min(1.0, _LARGEST_STEP / max(np.abs(mode.step[1:]).max(), 1e-9))
        mode = mode._replace(expansion=here, step=length * mode.step)
        roughness = np.sum(_white(problem, here.weights + mode.step) ** 2, axis=1)
        updated = (mode.freedom + 2 * problem.prior_shapes) / (roughness + 2 * TAU_SQUARED_RATE)
        updated[1:] = np.maximum(updated[1:], _LEAST_TAU_SQUARED)
        drift = np.abs(np.log(updated / tau_squared)).max()
        if (distance < _NEAR and drift < 0.3) if rough else (distance < 1 and drift < 0.1):
            return mode
        for share in 3.0 ** -np.arange(12):
            there = look(here.weights + share * mode.step, observed)
            if _gain(problem, mode, there) > share * length * distance / 10 - 0.01 - 1e-7 * abs(here.value):
                break
        else:
            break
        here, tau_squared = there, updated
    # This is only a start, and the next stage has its own test of convergence.
    if mode is None or not (rough or distance < _NEAR):
        raise ConvergenceError("the search for the posterior mode did not settle")
    return mode._replace(step=0 * mode.step)
