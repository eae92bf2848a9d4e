"""Train the networks through the filter or the smoother, on the error of the track."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from gnssjax.positioning.learned.examples import Example
from gnssjax.positioning.learned.features import describe
from gnssjax.positioning.learned.network import Weights, advise, amend
from gnssjax.positioning.robust import RobustSettings, follow_plan
from gnssjax.positioning.windows import Timeline
from gnssjax.training import train

_SETTLING = 8  # epochs at an example's open ends, which the loss passes over
_RESTRAINT = 0.005  # The cost of advice: where the data say little, `robust` stands.
_HEIGHT_SHARE = 0.1
_WEIGHT_DECAY = 0.15
_ROUNDS = 5


def _score(offset_m: Array, target_m: Array, counted: Array) -> Array:
    """A smooth stand-in for the GSDC score: the mean error plus its fourth-power mean."""
    share = counted / (counted.sum() + 1e-6)
    error_m = jnp.sqrt(jnp.sum((offset_m - jnp.nan_to_num(target_m)) ** 2, -1) + 0.25)
    return share @ error_m + (share @ error_m**4 + 1e-6) ** 0.25


def example_loss(weights: Weights, example: Example, *, settings: RobustSettings, forward_only: bool) -> Array:
    """The log of the score against `robust`'s, each plus its usual error, so that bad stretches count for more."""
    epochs, robust, target_m, recorded = example
    scene, robust_m = describe(settings, epochs, robust, Timeline(forward_only)), robust.belief.mean[:, :3]
    usual_m = 2 * jnp.nanmean(jnp.linalg.norm((robust_m - target_m)[:, :2], axis=-1))
    advice = advise(weights, epochs, scene)
    advice = advice._replace(motion=advice.motion * recorded)  # The simulator drives too evenly to learn from.
    found_m = follow_plan(epochs, amend(scene, advice), Timeline(forward_only)).belief.mean[:, :3]
    row = jnp.arange(len(target_m))
    inner = (row >= _SETTLING) & (forward_only | (row < len(row) - _SETTLING))

    def gain(axes: slice, floor_m: Array | float) -> Array:
        counted = inner & jnp.isfinite(target_m[:, axes][:, 0])
        ours, theirs = (_score(x[:, axes], target_m[:, axes], counted) + floor_m for x in (found_m, robust_m))
        return jnp.log(ours / theirs)

    count = epochs.valid.any(0).sum() + 1
    size = (jnp.sum(advice.log_weight**2) / 3 + jnp.sum(advice.delay**2)) / count + jnp.mean(advice.motion**2)
    return 2 * gain(slice(2), usual_m) + _HEIGHT_SHARE * gain(slice(2, 3), 10.0) + _RESTRAINT * size


def _mean_loss(loss: Callable, members: Weights, mutable: None, batch: Example, *_: Any) -> tuple[Array, None]:
    return jax.vmap(jax.vmap(loss, (None, 0)), (0, 1))(members, batch).mean(), mutable


def _draw(data: tuple[Example, Array], key: PRNGKeyArray, batch_size: int) -> Example:
    """Examples [batch, member], each member's from those that it may see."""
    examples, allowed = data
    rows = jax.random.categorical(key, jnp.log(allowed), shape=(batch_size, len(allowed)))
    return jax.tree.map(lambda x: x[rows], examples)


def fit_members(
    settings: RobustSettings,
    members: Weights,
    examples: Example,
    allowed: Float[np.ndarray, "member example"],
    *,
    forward_only: bool,
    key: PRNGKeyArray,
    steps: int,
    batch_size: int,
    learning_rate: float,
    **options: Any,
) -> Weights:
    """Networks, stacked along their first axis, after training. `options` go to `gnssjax.training.train`."""
    loss = partial(example_loss, settings=jax.tree.map(jnp.asarray, settings), forward_only=forward_only)
    rate = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps + 1)
    matrices = dict.fromkeys(members, optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2))
    muon = optax.contrib.muon(rate, weight_decay=_WEIGHT_DECAY, muon_weight_dimension_numbers=matrices)
    return train(
        partial(_mean_loss, loss),
        optax.chain(optax.clip_by_global_norm(0.5), muon),
        members,
        (examples, np.asarray(allowed, np.float32)),
        key=key,
        steps=steps,
        batch_size=batch_size,
        draw=_draw,
        round_steps=-(-steps // _ROUNDS),
        description=f"{learning_rate} {forward_only}",
        **options,
    ).params
