"""The `robust` method: heavy-tailed code, Doppler and time-differenced carrier, by iterative reweighting.

Each round weighs the measurements and the motion by the last round's track, and smooths again. Forward-only, each
round filters and every mean looks only back, so no epoch depends on a later one.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.clocks import group_means, less_clock, stack_rows, without_clock, without_group_clocks
from gnssjax.positioning.epochs import CARRIER, CODE, RATE, Epochs
from gnssjax.positioning.kalman import Evidence, Gaussian, matmul, whiten
from gnssjax.positioning.motion import blank, estimate, residuals
from gnssjax.positioning.noise import Noise, log_scales
from gnssjax.positioning.windows import fading_mean

_ROUNDS = 7
_STRAY_M = 20.0  # The first round has no track yet, and distrusts ranges this far from their group's median.
_FREE_CLOCK_M2 = 1e10
_BIAS_MEMORY_S = 600.0
_MODEL_FLOOR_M = 1.0  # Errors of orbits and atmosphere, which a model of multipath has not seen.


class Tails(NamedTuple):
    """How residuals change weights. Fields of three values are for code, rate and carrier."""

    df: Float[Array, "3"]  # of the Student-t distribution
    blur: Float[Array, "3"]  # extra noise in the first round, so that a poor track cannot lock good measurements out
    sharpening: Float[Array, "3"]  # factor by which it falls in each round
    late: Float[Array, "3"]  # factor on a positive residual, since reflections only lengthen a range
    history_s: Float[Array, ""]  # a signal's residuals are remembered for this long
    history: Float[Array, "3"]  # power of the weight of their mean size
    offset: Float[Array, "3"]  # strength of the distrust of their mean
    level_s: Float[Array, ""]  # all signals' residuals set the scale over this long
    level: Float[Array, "3"]  # power with which they do
    level_floor: Float[Array, "3"]  # squared residuals under this count as no smaller
    standing: Float[Array, "3"]  # factor on the weight at rest, when multipath stops averaging out
    doubling_mps: Float[Array, "3"]  # the speed that doubles the variance: a reflection's Doppler grows with speed
    slack_m: Float[Array, ""]  # wander of a group's bias about its mean


class Driving(NamedTuple):
    """How the last round's track sets the motion's noise. Fields of three values are along, across and up."""

    slow: Float[Array, "3"]  # acceleration noise at rest, m/s^1.5
    fast: Float[Array, "3"]  # and far above the next speed
    speed_mps: Float[Array, ""]
    manoeuvre: Float[Array, ""]  # extra noise in the direction of the acceleration found, s^0.5
    climb_mps: Float[Array, ""]  # scale of the vertical velocity at rest
    grade: Float[Array, ""]  # and its growth with speed
    stop_mps: Float[Array, "2"]  # slower than this is a stop: without and with Doppler or carrier
    stop_sigma_mps: Float[Array, "2"]  # velocity during a stop


class RobustSettings(NamedTuple):
    """All that `solve_robust` can be tuned by. Every value is positive."""

    noise: Noise
    tails: Tails
    driving: Driving


class _Round(NamedTuple):
    belief: Gaussian
    weight: Float[Array, "kind epoch lane"]
    bias_m: Float[Array, "epoch group"]
    slack_m2: Float[Array, "epoch group"]


def _kept(epochs: Epochs, memory_s: Array | float) -> Array:
    return jnp.exp(-epochs.step_s / memory_s)[:, None]


def _scales_and_dfs(settings: RobustSettings, epochs: Epochs) -> tuple[Array, Array]:
    """Each measurement's log scale and degrees of freedom: a fitted model's where there is one."""
    log_scale = log_scales(settings.noise, epochs)
    log_scale = log_scale.at[CARRIER].add(0.5 * jnp.log(jnp.maximum(epochs.step_s, 1))[:, None])
    is_code = (jnp.arange(3) == CODE)[:, None, None]
    modelled = is_code & (epochs.model_scale_m > 0)
    log_scale = jnp.where(modelled, jnp.log(jnp.hypot(epochs.model_scale_m, _MODEL_FLOOR_M)), log_scale)
    return log_scale, jnp.where(modelled, epochs.model_df, settings.tails.df[:, None, None])


def _fit_clocks(tails: Tails, epochs: Epochs, last: _Round, forward_only: bool) -> tuple[Array, Array, Array]:
    """The residuals of the last round's track, and each group's bias and slack."""
    error = residuals(epochs, last.belief)
    means, total = group_means(error[CODE], last.weight[CODE], epochs.group)
    between = total / (1 + total * last.slack_m2)
    offset = less_clock(means - last.bias_m, between) + last.bias_m
    share = total / (1 + total * tails.slack_m**2)
    bias_m = fading_mean(offset, share, _kept(epochs, _BIAS_MEMORY_S), forward_only=forward_only)
    # A group far from its bias, as after a jump, gets a clock of its own.
    stray = offset - bias_m
    slack_m2 = tails.slack_m**2 + jnp.minimum((stray / 30) ** 4, _FREE_CLOCK_M2)
    clock = means - stray / (1 + total * slack_m2)
    return less_clock(error, last.weight).at[CODE].set(error[CODE] - matmul(clock, epochs.group.T)), bias_m, slack_m2


def _reweigh(tails: Tails, epochs: Epochs, z: Array, df: Array, severity: Array, forward_only: bool) -> Array:
    """The log of the factor on each weight, given residuals `z` in units of their scales."""
    mean = partial(fading_mean, forward_only=forward_only)
    t = jax.tree.map(lambda x: x[:, None, None] if x.ndim else x, tails)
    valid = epochs.valid.astype(z.dtype)

    count = valid.sum(-1)
    size = jnp.sum(valid * jnp.log(t.level_floor + jnp.minimum(z**2, 1e3)), -1) / jnp.maximum(count, 1)
    level = severity * t.level * mean(size.T, count.T, _kept(epochs, t.level_s)).T[..., None]
    z = z * jnp.exp(-level / 2) * jnp.where(z > 0, t.late, 1)

    surprise = jnp.log1p(severity * z**2 / df)
    terms = jnp.stack([surprise, z * jax.lax.rsqrt(1 + z**2 / 25)]).transpose(2, 0, 1, 3)
    kept = (_kept(epochs, t.history_s) * epochs.same_pass)[:, None, None]
    history, offset = mean(terms, valid.swapaxes(0, 1)[:, None], kept).transpose(1, 2, 0, 3)
    return -level - surprise - t.history * history - jnp.log1p(severity * t.offset * offset**2)


def _acceleration_root(driving: Driving, epochs: Epochs, velocity: Array, severity: Array) -> Array:
    """The motion's noise, in the axes of the heading and larger in a manoeuvre."""

    def outer(vector: Array, softness: float) -> Array:
        return vector[:, :, None] * vector[:, None, :] / (jnp.sum(vector**2, -1) + softness)[:, None, None]

    flat = jnp.array([1.0, 1.0, 0.0], velocity.dtype)
    square = jnp.sum(velocity**2 * flat, -1, keepdims=True)
    pace = square / (square + driving.speed_mps**2)
    along, across, up = (driving.slow * (driving.fast / driving.slow) ** pace).T[..., None, None]
    root = across * jnp.diag(flat) + (along - across) * outer(velocity * flat, 1.0) + up * jnp.diag(1 - flat)
    change = jnp.diff(velocity, axis=0, prepend=velocity[:1]) / jnp.maximum(epochs.step_s, 0.1)[:, None]
    size = jnp.sqrt(jnp.minimum(jnp.sum(change**2, -1), 100) + 1e-4)[:, None, None]
    root += driving.manoeuvre * size * outer(change, 1e-4)
    return jnp.where(severity > 0, root, jnp.diag(0.3 + flat))


def _road(driving: Driving, epochs: Epochs, velocity: Array, severity: Array) -> Evidence:
    """What is known of the velocity without measurements: it is nearly level, and often exactly zero."""
    square = jnp.sum(velocity[:, :2] ** 2, -1)
    measured = (epochs.valid[RATE:].sum(-1).max(0) >= 5).astype(int)
    stopped = (1 + square / driving.stop_mps[measured] ** 2) ** -3 / driving.stop_sigma_mps[measured] ** 2
    level = 1 / (driving.climb_mps**2 + driving.grade**2 * square + velocity[:, 2] ** 2)
    weight = severity * jnp.stack([stopped, stopped, stopped + level], -1)
    return whiten(jnp.broadcast_to(jnp.eye(3, dtype=weight.dtype), (len(weight), 3, 3)), 0 * weight, weight)


@partial(jax.jit, static_argnames="forward_only")
def solve_robust(
    settings: RobustSettings, epochs: Epochs, *, forward_only: bool = False
) -> tuple[Gaussian, Float[Array, "kind epoch lane"]]:
    """The state at every epoch, and the weight that each measurement was given."""
    tails, driving = settings.tails, settings.driving
    log_scale, df = _scales_and_dfs(settings, epochs)
    own_variance = jnp.exp(2 * log_scale)
    first_trust = jnp.asarray(epochs.valid, log_scale.dtype).at[CODE].divide(1 + (epochs.stray_m / _STRAY_M) ** 2)

    def refine(last: _Round, number: Array) -> tuple[_Round, None]:
        velocity, severity = last.belief.mean[:, 3:6], jnp.minimum(number, 1)
        speed_mps = jnp.sqrt(jnp.sum(velocity**2, -1, keepdims=True) + 0.01)
        variance = own_variance * (1 + (speed_mps / tails.doubling_mps[:, None, None]) ** 2)
        variance += (tails.blur / tails.sharpening**number)[:, None, None] ** 2
        error, bias_m, slack_m2 = _fit_clocks(tails, epochs, last, forward_only)
        change = _reweigh(tails, epochs, error * jax.lax.rsqrt(variance), df, severity, forward_only)
        resting = severity / (1 + jnp.sum(velocity**2, -1, keepdims=True))
        trust = jnp.exp(change + jnp.log(tails.standing)[:, None, None] * resting)
        weight = jnp.where(number > 0, epochs.valid * trust, first_trust) / variance

        code = epochs.residual[CODE] - matmul(bias_m, epochs.group.T)
        rate, carrier = (without_clock(epochs.design, epochs.residual[k], weight[k]) for k in (RATE, CARRIER))
        evidence = [
            without_group_clocks(epochs.design, code, weight[CODE], epochs.group, slack_m2),
            stack_rows(rate, _road(driving, epochs, velocity, severity)),
            carrier,
        ]
        root = _acceleration_root(driving, epochs, velocity, severity)
        return _Round(estimate(epochs, root, evidence, forward_only=forward_only), weight, bias_m, slack_m2), None

    n_epochs, dtype = len(epochs.step_s), log_scale.dtype
    belief = blank(n_epochs, dtype)
    start = _Round(belief, first_trust / own_variance, epochs.bias_m, jnp.full_like(epochs.bias_m, _STRAY_M**2))
    final = jax.lax.scan(refine, start, jnp.arange(_ROUNDS, dtype=dtype))[0]
    return final.belief, final.weight
