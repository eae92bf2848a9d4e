"""What the network sees: what `robust`'s track leaves of each signal, against that signal's and receiver's usual.

No feature names a receiver, a satellite, a place or a compass direction. Forward-only, none uses a later epoch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.clocks import TINY, group_means
from gnssjax.positioning.epochs import CARRIER, CODE, RATE, Epochs
from gnssjax.positioning.kalman import matmul, matvec
from gnssjax.positioning.robust import ROUNDS, Plan, RobustSettings, Round, make_plan
from gnssjax.positioning.windows import Timeline, kept

SIGNAL_FEATURES, EPOCH_FEATURES, DELAYS, PUSHES = 42, 31, 5, 3
_SIGNAL_MEMORIES_S = (3.0, 15.0, 90.0)
_MOTION_MEMORIES_S = (1.5, 5.0, 20.0)
_USUAL_MEMORY_S = 200.0
_LONGEST_PUSH_S = 2.5


class Scene(NamedTuple):
    """A round of `robust` before it is solved, and the features by which the network may change it."""

    plan: Plan
    signals: Float[Array, "epoch lane feature"]
    motion: Float[Array, "epoch feature"]
    delays_m: Float[Array, "epoch lane delay"]  # a pseudorange's delay is a blend of these
    pushes_mps: Float[Array, "epoch push 3"]  # and the expected change of velocity, of these
    heading: Float[Array, "epoch 3"]  # a level vector that shrinks to zero at rest


def _soft_clip(x: Array, limit: float) -> Array:
    return x * jax.lax.rsqrt(1 + (x / limit) ** 2)


def _size(x: Array) -> Array:
    return jnp.log1p(jnp.minimum(x**2, 1e3)) / 2


def _signal_features(
    epochs: Epochs, plan: Plan, error: Array, variance: Array, heading: Array, timeline: Timeline
) -> tuple[Array, Array]:
    valid = epochs.valid.astype(error.dtype)
    seen, scale_m = valid[CODE], jnp.sqrt(variance[CODE])
    error = error * valid
    z = error * jax.lax.rsqrt(variance)
    code_m = _soft_clip(error[CODE], 40.0)

    # The range's step less the carrier's (code minus carrier), or else less Doppler's (window consistency).
    code_before, seen_before = timeline.previous("code", jnp.stack([error[CODE], seen], 1)).swapaxes(0, 1)
    paired = seen * seen_before * epochs.same_pass
    moved_m = jnp.where(epochs.valid[CARRIER], error[CARRIER], error[RATE] * epochs.step_s[:, None])
    jump = paired * (error[CODE] - code_before - moved_m) / scale_m

    has_cn0, has_sigma = seen * (epochs.cn0_dbhz > 0), seen * (epochs.reported_sigma_m > 0)
    cn0 = jnp.clip(epochs.cn0_dbhz, 10, 60) / 6
    by_group, count = group_means(cn0, has_cn0, epochs.group)
    usual = timeline.mean("usual", by_group, count, kept(epochs.step_s, _USUAL_MEMORY_S))
    cn0 = has_cn0 * (cn0 - matmul(usual, epochs.group.T))
    flicker = has_cn0 * paired * _size(3 * (cn0 - timeline.previous("cn0", cn0)))

    log_scale, always = jnp.log(scale_m / 4), jnp.ones_like(seen)
    series = [
        (code_m, seen),
        (_size(z[CODE]), seen),
        (_size(jump), paired),
        (cn0, has_cn0),
        (log_scale, seen),
        (flicker, has_cn0 * paired),
        (_size(z[RATE]), valid[RATE]),
        (valid.mean(0), always),
    ]
    values, weight = (jnp.stack(part, 1) for part in zip(*series, strict=True))
    means = [
        timeline.mean(f"signal {s}", values, weight, (kept(epochs.step_s, s) * epochs.same_pass)[:, None])
        for s in _SIGNAL_MEMORIES_S
    ]
    history = []
    for mean in means:
        lasting_m, size, noise, cn0_mean, scale_mean, *rest = mean.swapaxes(0, 1)
        history += [jnp.arcsinh(lasting_m / scale_m), size, noise, cn0 - cn0_mean, log_scale - scale_mean, *rest]

    along = matvec(epochs.design, heading)
    across = matvec(epochs.design, jnp.cross(heading, jnp.array([0, 0, 1], heading.dtype)))
    typical = plan.weight[CODE].sum(-1, keepdims=True) / (seen.sum(-1, keepdims=True) + TINY)
    now = [
        *jnp.arcsinh(_soft_clip(z, 30.0)),
        *valid[RATE:],
        *(valid * jnp.log(plan.weight * variance + 1e-3) / 3),
        jnp.log(plan.weight[CODE] / (typical + TINY) + 1e-2) / 2,
        log_scale,
        jnp.arcsinh(_soft_clip(jump, 30.0)),
        cn0,
        has_cn0 - has_sigma,
        3 * epochs.design[..., 2] + 2,
        2 * jnp.abs(along),  # Unsigned, or the network would learn where each truth's antenna sat on its car.
        2 * jnp.abs(across),
        epochs.wide_band,
        epochs.glonass,
    ]
    present = valid.max(0)[..., None]
    delays_m = [code_m, *(mean[:, 0] for mean in means), jnp.minimum(scale_m, 20)]
    return jnp.stack(now + history, -1) * present, jnp.stack(delays_m, -1) * seen[..., None]


def _motion_features(
    epochs: Epochs, plan: Plan, error: Array, velocity: Array, heading: Array, timeline: Timeline
) -> tuple[Array, Array]:
    step_s = epochs.step_s[:, None]
    axes = jnp.stack([heading, jnp.cross(heading, jnp.array([0, 0, 1], heading.dtype))], 1)
    change = _soft_clip((velocity - timeline.previous("motion", velocity)) / jnp.maximum(step_s, 0.1), 5.0)
    speed = jnp.log1p(jnp.hypot(velocity[:, 0], velocity[:, 1]))[:, None]
    weight = plan.weight[CODE]
    pull_m = matvec(epochs.design.mT, weight * error[CODE]) / (weight.sum(-1, keepdims=True) + 1e-3)
    turning = matvec(axes, change)
    series = jnp.concatenate([change, pull_m, _size(3 * turning), speed], -1)
    means = [timeline.mean(f"motion {s}", series, step_s, kept(epochs.step_s, s)) for s in _MOTION_MEMORIES_S]

    def unsigned(pair: Array) -> Array:  # Left and right turns look alike.
        return jnp.arcsinh(jnp.stack([pair[:, 0], jnp.abs(pair[:, 1])], -1))

    columns = [
        speed - 2,
        jnp.exp(-3 * speed),
        unsigned(3 * turning),
        jnp.log1p(epochs.valid.sum(-1).T.astype(speed.dtype)) / 2 - 1,
        jnp.log(jnp.clip(step_s, 1, 30)) / 2,
        jnp.log(weight.sum(-1, keepdims=True) + 1e-2) / 2,
        jnp.log1p(plan.stillness[:, :1]) / 3,
    ]
    for mean in means:
        columns += [unsigned(3 * matvec(axes, mean[:, :3])), unsigned(3 * matvec(axes, mean[:, 3:6]))]
        columns += [mean[:, 6:8], 2 * (mean[:, 8:] - speed)]
    pushes = jnp.stack([change, means[0][:, :3], means[1][:, :3]], 1) * (step_s * (step_s < _LONGEST_PUSH_S))[..., None]
    return jnp.concatenate(columns, -1), pushes


def describe(settings: RobustSettings, epochs: Epochs, last: Round, timeline: Timeline) -> Scene:
    """The scene that the track of the round `last` leaves."""
    plan, error, variance = make_plan(settings, epochs, last, ROUNDS - 1, timeline, wary=True)
    velocity = last.belief.mean[:, 3:6]
    level = velocity.at[:, 2].set(0)
    heading = level * jax.lax.rsqrt(jnp.sum(level**2, -1, keepdims=True) + 1)
    signals, delays_m = _signal_features(epochs, plan, error, variance, heading, timeline)
    motion, pushes_mps = _motion_features(epochs, plan, error, velocity, heading, timeline)
    return Scene(plan, signals, motion, delays_m, pushes_mps, heading)
