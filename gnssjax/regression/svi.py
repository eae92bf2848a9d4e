"""NumPyro SVI with a low-rank normal guide (Dorahy et al., sections 3.3 and 3.4), started at the mode.

Three things let it converge in a few hundred steps with no tuning. Its coordinates are whitened by the curvature at
the mode. The quadratic expansion of the whole likelihood is a control variate, so that minibatches estimate only
the remainder. And the gradient leaves out the guide's score term, so that its noise vanishes as the guide fits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
import scipy.linalg
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import ImproperUniform, constraints
from numpyro.infer import ELBO, SVI, init_to_value
from numpyro.infer.autoguide import AutoLowRankMultivariateNormal
from numpyro.infer.util import log_density

from gnssjax.compiling import outer_jit
from gnssjax.exceptions import ConvergenceError
from gnssjax.regression.families import Family
from gnssjax.regression.hierarchy import sample_weights
from gnssjax.regression.lattice import Floats, Lattice
from gnssjax.regression.likelihood import derivatives, is_real, pairs, predictors
from gnssjax.regression.mode import Mode, Problem
from gnssjax.regression.tiles import Tiles

RANK = 8
BATCH_TILES, BATCH_TILE_ROWS = 16, 64
ROUND_STEPS = 50
_MOST_ROUNDS = 40
_LEARNING_RATE = 0.1
_LARGEST_GRADIENT = 5.0  # a rare draw of a barely known `df` would otherwise throw the guide off for hundreds of steps
_TOLERANCE = 0.03  # posterior standard deviations


class Posterior(NamedTuple):
    """The guide, in the model's own coordinates."""

    mean: Floats  # (parameter, knot)
    covariance: Floats  # (parameter * knot, parameter * knot)
    tau_squared: Floats  # medians
    steps: int


class _Frame(NamedTuple):
    """The whitened coordinates, and the weighted likelihood's expansion about their origin."""

    weights: Any
    whitening: Any
    gradient: Any
    information: Any
    log_tau_squared: Any
    log_tau_squared_sd: Any
    prior_shapes: Any
    spread: Any
    row_weights: Any


class _Batch(NamedTuple):
    tiles: Tiles
    weight: Any  # (tile,)


def _remainder(family: Family, lattice: Lattice, frame: _Frame, offset: Array, batch: _Batch) -> Array:
    """An unbiased estimate of the weighted log likelihood less its quadratic expansion."""
    family, y = family.rescaled(frame.spread), batch.tiles.y
    eta, change = predictors(lattice, frame.weights, batch.tiles), predictors(lattice, offset, batch.tiles)
    value, score, curvature = derivatives(family, y, eta)
    location, rest = frame.row_weights
    moved = [a + b for a, b in zip(eta, change, strict=True)]
    loc, *others = family.natural(moved)
    rows = location * family.log_prob(y, loc, *others) + (rest - location) * family.log_prob(y, eta[0], *others)
    rows -= rest * value
    for k, slope in enumerate(score):
        rows -= (rest if k else location) * slope * change[k]
    for (j, k), bend in zip(pairs(family), curvature, strict=True):
        rows += (rest if j else location) / (2 if j == k else 1) * bend * change[j] * change[k]
    return jnp.sum(jnp.where(is_real(batch.tiles), rows, 0) * batch.weight[:, None])


def _whitened_model(family: Family, lattice: Lattice, frame: _Frame, batch: _Batch | None) -> None:
    """Equation 10 as a function of one whitened vector: the weights, then log τ². With no batch, that site alone."""
    count, size = frame.weights.shape
    anywhere = ImproperUniform(constraints.real_vector, (), (count * (size + 1),), validate_args=False)
    white = jnp.asarray(numpyro.sample("white", anywhere))
    if batch is None:
        return
    offset = jnp.dot(frame.whitening, white[:-count], precision="highest")
    log_tau_squared = frame.log_tau_squared + frame.log_tau_squared_sd * white[-count:]
    values = {"weights": frame.weights + offset.reshape(count, size), "tau_squared": jnp.exp(log_tau_squared)}
    handlers.condition(sample_weights, values)(family, lattice, frame.prior_shapes)
    numpyro.factor("jacobian", log_tau_squared.sum())
    slope = frame.gradient - jnp.dot(frame.information, offset, precision="highest") / 2
    remainder = _remainder(family, lattice, frame, offset.reshape(count, size), batch)
    numpyro.factor("y", jnp.sum(slope * offset) + remainder)


class _PathELBO(ELBO):
    """The ELBO with the path-derivative gradient of Roeder, Wu and Duvenaud (2017)."""

    def loss(self, rng_key: Any, param_map: Any, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Any:
        white = guide.get_posterior(param_map).rsample(rng_key)
        log_joint, _ = log_density(model, args, kwargs, {"white": white})
        return guide.get_posterior(jax.lax.stop_gradient(param_map)).log_prob(white) - log_joint


@partial(outer_jit, static_argnums=(0, 1))
def _run_round(
    family: Family, lattice: Lattice, frame: _Frame, params: dict[str, Any], batches: _Batch, seed: Array, rate: Array
) -> tuple[dict[str, Array], Array]:
    """One step for each batch. Returns the guide's parameters and the loss at each."""
    model: Callable[..., None] = partial(_whitened_model, family, lattice)
    start = init_to_value(values={"white": params["auto_loc"]})
    guide = AutoLowRankMultivariateNormal(model, init_loc_fn=start, rank=RANK)
    # With eps = 1, Adam is plain gradient descent on small gradients, which is Newton's method in these coordinates.
    adam = optax.adam(rate, b1=0.0, b2=0.98, eps=1.0)
    svi = SVI(model, guide, optax.chain(optax.clip_by_global_norm(_LARGEST_GRADIENT), adam), _PathELBO())
    state = svi.init(jax.random.wrap_key_data(seed, impl="rbg"), frame, None, init_params=params)

    def step(state: Any, batch: _Batch) -> tuple[Any, tuple[dict[str, Array], Array]]:
        state, loss = svi.stable_update(state, frame, batch)
        return state, (svi.get_params(state), loss)

    return jax.lax.scan(step, state, batches)[1]


def _draw_batches(problem: Problem, rng: np.random.Generator) -> _Batch:
    """Every cell is drawn equally often, since the remainder is largest where rows are few."""
    chance = 1 / problem.tiles.tiles_in_cell()
    chance /= chance.sum()
    draws = ROUND_STEPS * BATCH_TILES
    index = np.searchsorted(np.cumsum(chance)[:-1], (np.arange(draws) + rng.random(draws)) / draws)
    index = rng.permuted(index.reshape(BATCH_TILES, ROUND_STEPS), axis=1).T
    drawn = problem.tiles.sampled(index, BATCH_TILE_ROWS, rng)
    weight = problem.tiles.count[index] / (drawn.count * BATCH_TILES * chance[index])
    return _Batch(drawn, weight.astype(np.float32))


def run_svi(problem: Problem, mode: Mode, rng: np.random.Generator) -> Posterior:
    """Rounds of SVI, until the average over the later half of them stops moving."""
    count, size = mode.step.shape
    whitening = scipy.linalg.lapack.dtrtri(mode.cholesky, lower=True)[0].T
    tau_sd = (size / 2 + problem.prior_shapes) ** -0.5
    frame = _Frame(
        mode.expansion.weights,
        whitening,
        *problem.weighted(mode.expansion),
        np.log(mode.tau_squared),
        tau_sd,
        problem.prior_shapes,
        problem.spread,
        problem.row_weights,
    )
    frame = jax.device_put(_Frame(*(np.asarray(array, np.float32, order="C") for array in frame)))
    loc = np.concatenate([mode.cholesky.T @ mode.step.ravel(), np.zeros(count)])
    factor = rng.normal(0, 0.1 / np.sqrt(len(loc)), (len(loc), RANK))
    params = {"auto_loc": loc, "auto_scale": np.ones_like(loc), "auto_cov_factor": factor}

    rounds, previous = [], params
    for done in range(1, _MOST_ROUNDS + 1):
        params = {name: np.asarray(value, np.float32) for name, value in params.items()}
        batches, seed = _draw_batches(problem, rng), rng.integers(2**32, size=4, dtype=np.uint32)
        rate = np.float32(_LEARNING_RATE * min(1, 4 / done))  # a fit that takes long is noisy, so slow down
        path, losses = jax.device_get(_run_round(problem.family, problem.lattice, frame, params, batches, seed, rate))
        if np.isfinite(losses).mean() < 0.5:
            raise ConvergenceError("the variational objective is not finite")
        params = {name: values[-1] for name, values in path.items()}
        rounds.append({name: values.mean(axis=0, dtype=np.float64) for name, values in path.items()})
        guide = {name: np.mean([r[name] for r in rounds[done // 2 :]], axis=0) for name in params}
        moves = np.abs(guide["auto_loc"] - previous["auto_loc"]) / guide["auto_scale"]
        moved, previous = max(np.sqrt(np.mean(moves**2)), moves[:-count].max() / 5), guide
        if done > 1 and moved < _TOLERANCE:
            break
    if not moved < 5 * _TOLERANCE:
        raise ConvergenceError(f"the variational fit was still moving after {done * ROUND_STEPS} steps")

    scaled = whitening * guide["auto_scale"][None, :-count]
    low_rank = scaled @ guide["auto_cov_factor"][:-count]
    return Posterior(
        mode.expansion.weights + (whitening @ guide["auto_loc"][:-count]).reshape(count, size),
        scaled @ scaled.T + low_rank @ low_rank.T,
        mode.tau_squared * np.exp(tau_sd * guide["auto_loc"][-count:]),
        done * ROUND_STEPS,
    )
