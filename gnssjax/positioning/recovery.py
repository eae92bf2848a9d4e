"""Forward-only, a track that starts wrong distrusts the ranges that would mend it. This tells when to let go of it."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.clocks import FREE_CLOCK_M2, without_group_clocks
from gnssjax.positioning.epochs import CODE, Epochs
from gnssjax.positioning.kalman import compress, matmul, matvec
from gnssjax.positioning.windows import Timeline, kept

_MEMORY_S = 3.0
_LOST = 30.0  # The F ratio of a track that is lost. From 25 down, sound tracks in street canyons suffer.


def allowed_leap(
    epochs: Epochs, weight: Float[Array, "epoch lane"], offset_m: Float[Array, "epoch 3"], timeline: Timeline
) -> Float[Array, " epoch"]:
    """How far the position may move without the velocity, in metres: next to nothing unless the track is lost.

    The test is Fisher's, under weights that owe nothing to any track: how much better each epoch's own fix explains
    its pseudoranges than the track does, against the scatter that the fix leaves.
    """
    seen = epochs.valid[CODE].astype(weight.dtype)
    rows = without_group_clocks(epochs.design, epochs.residual[CODE], seen * weight, epochs.group, FREE_CLOCK_M2)
    fix = compress(rows)
    excess = jnp.sum((fix.value - matvec(fix.design, offset_m)) ** 2, -1) / 3
    scatter = jnp.maximum(jnp.sum(rows.value**2, -1) - jnp.sum(fix.value**2, -1), 0)
    spare = jnp.sum(jnp.maximum(matmul(seen, epochs.group) - 1, 0), -1) - 3
    now = jnp.stack([excess, scatter, spare], -1) * (spare > 0)[:, None]
    lately = timeline.mean("misfit", now, jnp.ones_like(now[:, :1]), kept(epochs.step_s, _MEMORY_S))
    ratio = jnp.minimum(lately[:, 0], now[:, 0]) / jnp.maximum(lately[:, 1] / (lately[:, 2] + 1e-3), 1)
    return jnp.sqrt(jnp.clip(ratio - _LOST, 1e-9, 1e6) / (jnp.sum(fix.design**2, (1, 2)) / 3 + 1e-4))
