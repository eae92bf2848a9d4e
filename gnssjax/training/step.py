"""One step of training, as a pure function that runs under `jit`, `vmap`, `pmap` and `shard_map`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

Loss = Callable[[Any, Any, Any, PRNGKeyArray, str | None], tuple[Array, Any]]
"""`loss(params, mutable, batch, keys, axis_name) -> (mean over this device's examples, new mutable)`.

`keys` has a key for each example, the same however the batch is divided. `axis_name` is for statistics that span
the devices, such as batch norm's; it is None where there are none to span.
"""


class TrainState(NamedTuple):
    """All that changes in training."""

    params: Any
    mutable: Any  # changed by the loss and not by gradients, as batch-norm statistics are
    optimizer: optax.OptState
    step: Array
    skipped: Array  # steps whose batch was not finite


def init_state(params: Any, optimizer: optax.GradientTransformation, mutable: Any = None) -> TrainState:
    """The state before the first step."""
    return TrainState(params, mutable, optimizer.init(params), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))


def train_step(
    state: TrainState,
    batch: Any,
    key: PRNGKeyArray,
    *,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    axis_name: str | None = None,
) -> tuple[TrainState, Array]:
    """The state after one batch, and the batch's loss. A step that is not finite changes only the two counters.

    Under `pmap`, give every device the same state and key and its own part of the batch, and name the axis.
    """
    size = len(jax.tree.leaves(batch)[0])
    first = 0 if axis_name is None else size * jax.lax.axis_index(axis_name)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(size))
    (value, mutable), gradient = jax.value_and_grad(loss, has_aux=True)(
        state.params, state.mutable, batch, keys, axis_name
    )
    if axis_name is not None:
        value, gradient = jax.lax.pmean((value, gradient), axis_name)
        mutable = jax.tree.map(lambda x: jax.lax.pmean(x, axis_name).astype(x.dtype), mutable)
    # Squares, because one that overflows would stay in the optimizer's second moment for ever.
    finite = jnp.isfinite(sum(jnp.vdot(x, x) for x in jax.tree.leaves((value, gradient))))
    finite &= jnp.all(jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(mutable)], bool))
    updates, moments = optimizer.update(gradient, state.optimizer, state.params)
    changed = optax.apply_updates(state.params, updates), mutable, moments
    params, mutable, moments = jax.tree.map(lambda new, old: jnp.where(finite, new, old), changed, state[:3])
    return TrainState(params, mutable, moments, state.step + 1, state.skipped + ~finite), value
