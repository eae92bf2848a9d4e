"""Train the networks through the filter or the smoother, on the error of the track."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from gnssjax.positioning.learned.examples import LENGTH, Example, crop
from gnssjax.positioning.learned.network import Weights, advise, amend
from gnssjax.positioning.robust import follow_plan
from gnssjax.positioning.windows import Timeline
from gnssjax.training import train

WINDOW = 128  # epochs of an example that one step sees
_SETTLING = 16  # epochs at a window's open ends, which the loss passes over
_RESTRAINT = 0.005  # The cost of advice: where the data say little, `robust` stands.
_HEIGHT_SHARE = 0.1
_WEIGHT_DECAY = 0.1
_ROUNDS = 5


def _score(offset_m: Array, target_m: Array, counted: Array) -> Array:
    """A smooth stand-in for the GSDC score: the mean error plus its fourth-power mean."""
    share = counted / (counted.sum() + 1e-6)
    error_m = jnp.sqrt(jnp.sum((offset_m - jnp.nan_to_num(target_m)) ** 2, -1) + 0.25)
    return share @ error_m + (share @ error_m**4 + 1e-6) ** 0.25


def example_loss(weights: Weights, example: Example, usual_m: Array, *, forward_only: bool) -> Array:
    """The log of the score against `robust`'s, each plus `usual_m`, so that bad stretches count for more than good."""
    epochs, scene, target_m, robust_m, recorded = example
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


def _loss(forward_only: bool, members: Weights, mutable: None, batch: Any, *_: Any) -> tuple[Array, None]:
    each = jax.vmap(partial(example_loss, forward_only=forward_only), (None, 0, 0))
    return jax.vmap(each, (0, 1, 1))(members, *batch).mean(), mutable


def _draw(data: tuple[Example, Array, Array], key: PRNGKeyArray, batch_size: int) -> tuple[Example, Array]:
    """Windows [batch, member], each member's from the examples that it may see."""
    examples, usual_m, allowed = data
    row_key, first_key = jax.random.split(key)
    rows = jax.random.categorical(row_key, jnp.log(allowed), shape=(batch_size, len(allowed)))
    firsts = jax.random.randint(first_key, rows.shape, 0, LENGTH - WINDOW + 1)
    return jax.vmap(jax.vmap(lambda row, first: crop(examples, row, first, WINDOW)))(rows, firsts), usual_m[rows]


def fit_members(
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
    apart_m = np.linalg.norm((examples.robust_m - examples.target_m)[..., :2], axis=-1)
    usual_m = 2 * np.nanmean(apart_m, 1)
    rate = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps + 1)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(rate, b2=0.99, weight_decay=_WEIGHT_DECAY))
    return train(
        partial(_loss, forward_only),
        optimizer,
        members,
        (examples, usual_m, np.asarray(allowed, np.float32)),
        key=key,
        steps=steps,
        batch_size=batch_size,
        draw=_draw,
        round_steps=-(-steps // _ROUNDS),
        description=f"{learning_rate} {forward_only}",
        **options,
    ).params
