"""Weighted means over neighbouring epochs, which fade with time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def fading_mean(
    values: Float[Array, "epoch ..."], weight: Float[Array, "epoch ..."], kept: Array, *, forward_only: bool
) -> Float[Array, "epoch ..."]:
    """The weighted mean about each epoch, or 0 where there is next to no weight.

    `kept` is the share of weight that survives the step into each epoch. It and `weight` broadcast to `values`.
    """

    def forward(total: Array, epoch: tuple[Array, Array]) -> tuple[Array, Array]:
        total = total * epoch[1] + epoch[0]
        return total, total

    def backward(total: Array, epoch: tuple[Array, Array]) -> tuple[Array, Array]:
        return (total + epoch[0]) * epoch[1], total

    terms = jnp.stack(jnp.broadcast_arrays(values * weight, weight), 1)
    epochs = terms, kept[:, None]
    sums = jax.lax.scan(forward, jnp.zeros_like(terms[0]), epochs)[1]
    if not forward_only:
        sums += jax.lax.scan(backward, jnp.zeros_like(terms[0]), epochs, reverse=True)[1]
    return sums[:, 0] / (sums[:, 1] + 1e-9)
