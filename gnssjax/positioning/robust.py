"""The `robust` method: heavy-tailed code, Doppler and time-differenced carrier, by iterative reweighting.

Each round weighs the measurements and the motion by the last round's track, and smooths again. Forward-only, each
round filters and every mean looks only back, so no epoch depends on a later one.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from gnssjax.positioning.clocks import group_means, less_clock, stack_rows, without_clock, without_group_clocks
from gnssjax.positioning.epochs import CARRIER, CODE, RATE, Epochs
from gnssjax.positioning.kalman import Gaussian, matmul, matvec, whiten
from gnssjax.positioning.motion import blank, estimate, residuals
from gnssjax.positioning.noise import Noise, log_scales
from gnssjax.positioning.recovery import allowed_leap
from gnssjax.positioning.windows import Memory, Timeline, kept

ROUNDS = 7
_LEAST_SPREAD = 1e-4  # The determinant of the scatter of the lines of sight, which is 0 for three satellites.
_STRAY_M = 20.0  # The first round has no track yet, and distrusts ranges this far from their group's median.
_MOST_SLACK_M2 = 1e10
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


class Round(NamedTuple):
    """What one round hands to the next."""

    belief: Gaussian
    weight: Float[Array, "kind epoch lane"]
    bias_m: Float[Array, "epoch group"]
    slack_m2: Float[Array, "epoch group"]
    leap_m: Float[Array, " epoch"] | None = None  # forward-only


class Plan(NamedTuple):
    """How a round weighs the measurements and the motion."""

    weight: Float[Array, "kind epoch lane"]
    bias_m: Float[Array, "epoch group"]
    slack_m2: Float[Array, "epoch group"]
    delay_m: Float[Array, "epoch lane"]  # taken off each pseudorange
    acceleration_root: Float[Array, "epoch 3 3"]
    push_mps: Float[Array, "epoch 3"]  # the change of velocity expected
    stillness: Float[Array, "epoch 3"]  # weight of the claim that the velocity is zero
    leap_m: Float[Array, " epoch"] | None = None  # forward-only: how far a track that is lost may leap


def _scales_and_dfs(settings: RobustSettings, epochs: Epochs) -> tuple[Array, Array]:
    """Each measurement's log scale and degrees of freedom: a fitted model's where there is one."""
    log_scale = log_scales(settings.noise, epochs)
    log_scale = log_scale.at[CARRIER].add(0.5 * jnp.log(jnp.maximum(epochs.step_s, 1))[:, None])
    is_code = (jnp.arange(3) == CODE)[:, None, None]
    modelled = is_code & (epochs.model_scale_m > 0)
    log_scale = jnp.where(modelled, jnp.log(jnp.hypot(epochs.model_scale_m, _MODEL_FLOOR_M)), log_scale)
    return log_scale, jnp.where(modelled, epochs.model_df, settings.tails.df[:, None, None])


def _fit_clocks(tails: Tails, epochs: Epochs, last: Round, timeline: Timeline) -> tuple[Array, Array, Array]:
    """The residuals of the last round's track, and each group's bias and slack."""
    error = residuals(epochs, last.belief)
    means, total = group_means(error[CODE], last.weight[CODE], epochs.group)
    between = total / (1 + total * last.slack_m2)
    offset = less_clock(means - last.bias_m, between) + last.bias_m
    share = total / (1 + total * tails.slack_m**2)
    memory = kept(epochs.step_s, _BIAS_MEMORY_S)
    if last.leap_m is not None:  # Biases found from a wrong track are wrong too.
        memory /= 1 + (last.leap_m[:, None] / _STRAY_M) ** 2
    bias_m = timeline.mean("bias", offset, share, memory)
    # A group far from its bias, as after a jump, gets a clock of its own.
    stray = offset - bias_m
    slack_m2 = tails.slack_m**2 + jnp.minimum((stray / 30) ** 4, _MOST_SLACK_M2)
    clock = means - stray / (1 + total * slack_m2)
    return less_clock(error, last.weight).at[CODE].set(error[CODE] - matmul(clock, epochs.group.T)), bias_m, slack_m2


def _reweigh(tails: Tails, epochs: Epochs, z: Array, df: Array, severity: Array, timeline: Timeline) -> Array:
    """The log of the factor on each weight, given residuals `z` in units of their scales."""
    t = jax.tree.map(lambda x: x[:, None, None] if x.ndim else x, tails)
    valid = epochs.valid.astype(z.dtype)

    count = valid.sum(-1)
    size = jnp.sum(valid * jnp.log(t.level_floor + jnp.minimum(z**2, 1e3)), -1) / jnp.maximum(count, 1)
    level = severity * t.level * timeline.mean("level", size.T, count.T, kept(epochs.step_s, t.level_s)).T[..., None]
    z = z * jnp.exp(-level / 2) * jnp.where(z > 0, t.late, 1)

    surprise = jnp.log1p(severity * z**2 / df)
    terms = jnp.stack([surprise, z * jax.lax.rsqrt(1 + z**2 / 25)]).transpose(2, 0, 1, 3)
    share = (kept(epochs.step_s, t.history_s) * epochs.same_pass)[:, None, None]
    history, offset = timeline.mean("history", terms, valid.swapaxes(0, 1)[:, None], share).transpose(1, 2, 0, 3)
    return -level - surprise - t.history * history - jnp.log1p(severity * t.offset * offset**2)


def _acceleration_root(driving: Driving, epochs: Epochs, velocity: Array, severity: Array, timeline: Timeline) -> Array:
    """The motion's noise, in the axes of the heading and larger in a manoeuvre."""

    def outer(vector: Array, softness: float) -> Array:
        return vector[:, :, None] * vector[:, None, :] / (jnp.sum(vector**2, -1) + softness)[:, None, None]

    flat = jnp.array([1.0, 1.0, 0.0], velocity.dtype)
    square = jnp.sum(velocity**2 * flat, -1, keepdims=True)
    pace = square / (square + driving.speed_mps**2)
    along, across, up = (driving.slow * (driving.fast / driving.slow) ** pace).T[..., None, None]
    root = across * jnp.diag(flat) + (along - across) * outer(velocity * flat, 1.0) + up * jnp.diag(1 - flat)
    change = (velocity - timeline.previous("velocity", velocity)) / jnp.maximum(epochs.step_s, 0.1)[:, None]
    size = jnp.sqrt(jnp.minimum(jnp.sum(change**2, -1), 100) + 1e-4)[:, None, None]
    root += driving.manoeuvre * size * outer(change, 1e-4)
    return jnp.where(severity > 0, root, jnp.diag(0.3 + flat))


def has_geometry(epochs: Epochs) -> Bool[Array, " epoch"]:
    """Whether each epoch's satellites could fix a position."""
    seen = epochs.valid.any(0).astype(epochs.design.dtype)
    sights = less_clock(jnp.moveaxis(epochs.design, -1, 0), seen).swapaxes(0, 1) * seen[:, None]
    scatter = matmul(sights, sights.mT)
    return matvec(scatter[:, :1], jnp.cross(scatter[:, 1], scatter[:, 2]))[:, 0] > _LEAST_SPREAD


def _stillness(driving: Driving, epochs: Epochs, velocity: Array, severity: Array, wary: bool) -> Array:
    """What is known of the velocity without measurements: it is nearly level, and often exactly zero."""
    square = jnp.sum(velocity[:, :2] ** 2, -1)
    measured = (epochs.valid[RATE:].sum(-1).max(0) >= 5).astype(int)
    stopped = (1 + square / driving.stop_mps[measured] ** 2) ** -3 / driving.stop_sigma_mps[measured] ** 2
    if wary:
        stopped *= has_geometry(epochs)
    level = 1 / (driving.climb_mps**2 + driving.grade**2 * square + velocity[:, 2] ** 2)
    return severity * jnp.stack([stopped, stopped, stopped + level], -1)


def _first_trust(epochs: Epochs) -> Array:
    return jnp.asarray(epochs.valid, epochs.stray_m.dtype).at[CODE].divide(1 + (epochs.stray_m / _STRAY_M) ** 2)


def make_plan(
    settings: RobustSettings, epochs: Epochs, last: Round, number: Array | int, timeline: Timeline, wary: bool
) -> tuple[Plan, Float[Array, "kind epoch lane"], Float[Array, "kind epoch lane"]]:
    """The plan of round `number`, with the last round's residuals and the variances expected of them."""
    tails, driving = settings.tails, settings.driving
    log_scale, df = _scales_and_dfs(settings, epochs)
    if last.leap_m is not None:  # Once a round is lost, so are those that were weighed by it.
        leap_m = allowed_leap(epochs, jnp.exp(-2 * log_scale[CODE]), last.belief.mean[:, :3], timeline)
        last = last._replace(leap_m=jnp.maximum(last.leap_m, leap_m))
    velocity, severity = last.belief.mean[:, 3:6], jnp.minimum(number, 1)
    speed_mps = jnp.sqrt(jnp.sum(velocity**2, -1, keepdims=True) + 0.01)
    variance = jnp.exp(2 * log_scale) * (1 + (speed_mps / tails.doubling_mps[:, None, None]) ** 2)
    variance += (tails.blur / tails.sharpening**number)[:, None, None] ** 2
    error, bias_m, slack_m2 = _fit_clocks(tails, epochs, last, timeline)
    change = _reweigh(tails, epochs, error * jax.lax.rsqrt(variance), df, severity, timeline)
    resting = severity / (1 + jnp.sum(velocity**2, -1, keepdims=True))
    trust = jnp.exp(change + jnp.log(tails.standing)[:, None, None] * resting)
    weight = jnp.where(number > 0, epochs.valid * trust, _first_trust(epochs)) / variance
    root = _acceleration_root(driving, epochs, velocity, severity, timeline)
    stillness = _stillness(driving, epochs, velocity, severity, wary)
    plan = Plan(weight, bias_m, slack_m2, jnp.zeros_like(error[CODE]), root, jnp.zeros_like(velocity), stillness)
    return plan._replace(leap_m=last.leap_m), error, variance


def follow_plan(epochs: Epochs, plan: Plan, timeline: Timeline) -> Round:
    """One pass of the filter or the smoother."""
    weight, stillness = plan.weight, plan.stillness
    code = epochs.residual[CODE] - matmul(plan.bias_m, epochs.group.T) - plan.delay_m
    rate, carrier = (without_clock(epochs.design, epochs.residual[k], weight[k]) for k in (RATE, CARRIER))
    identity = jnp.broadcast_to(jnp.eye(3, dtype=weight.dtype), (len(stillness), 3, 3))
    evidence = [
        without_group_clocks(epochs.design, code, weight[CODE], epochs.group, plan.slack_m2),
        stack_rows(rate, whiten(identity, jnp.zeros_like(stillness), stillness)),
        carrier,
    ]
    belief = estimate(epochs, plan.acceleration_root, evidence, timeline, plan.push_mps, plan.leap_m)
    return Round(belief, weight, plan.bias_m, plan.slack_m2, plan.leap_m)


def run_rounds(
    settings: RobustSettings,
    epochs: Epochs,
    memory: Memory | None = None,
    *,
    forward_only: bool = False,
    wary: bool = False,
) -> tuple[Round, Memory]:
    """The last round, and the memory from which a forward-only run can go on to later epochs.

    If `wary`, no stop is believed in an outage, so that the covariance grows there, and a forward-only track that is
    lost may leap. Both cost a little accuracy elsewhere.
    """

    def refine(last: Round, now: tuple[Array, Memory | None]) -> tuple[Round, Memory]:
        timeline = Timeline(forward_only, now[1])
        done = follow_plan(epochs, make_plan(settings, epochs, last, now[0], timeline, wary)[0], timeline)
        # No round needs the last one's covariance, and leaving it out spares the smoother most of its work.
        return done._replace(belief=done.belief._replace(root=last.belief.root)), timeline.after

    weight = _first_trust(epochs) * jnp.exp(-2 * _scales_and_dfs(settings, epochs)[0])
    start = Round(blank(len(epochs.step_s), weight.dtype), weight, epochs.bias_m, 0 * epochs.bias_m + _STRAY_M**2)
    start = start._replace(leap_m=jnp.zeros_like(epochs.step_s) if forward_only and wary else None)
    return jax.lax.scan(refine, start, (jnp.arange(ROUNDS, dtype=weight.dtype), memory))


@partial(jax.jit, static_argnames="forward_only")
def solve_robust(
    settings: RobustSettings, epochs: Epochs, *, forward_only: bool = False
) -> tuple[Float[Array, "epoch 9"], Float[Array, "kind epoch lane"]]:
    """The state at every epoch, and the weight that each measurement was given."""
    final = run_rounds(settings, epochs, forward_only=forward_only)[0]
    return final.belief.mean, final.weight
