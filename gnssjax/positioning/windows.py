"""All that one epoch learns from the others: means that fade with time, the epoch before, and the filter's belief."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.kalman import Evidence, Gaussian, Transition, run_filter, run_smoother

Memory = dict[str, Any]  # by the name of each use; zeros stand for no past at all


class Timeline:
    """The operations along the epoch axis, for one round of a method. It lives only while that round is traced.

    Forward-only, each operation starts from `before` and leaves in `after` what the next epochs need. So the same code
    solves a whole recording, or one epoch at a time.
    """

    def __init__(self, forward_only: bool, before: Memory | None = None) -> None:
        self.forward_only, self.before = forward_only, before or {}
        self.after: Memory = {}

    def mean(self, name: str, values: Float[Array, "epoch ..."], weight: Array, kept: Array) -> Array:
        """The weighted mean about each epoch, or 0 where there is next to no weight.

        `kept` is the share of weight that survives the step into each epoch. It and `weight` broadcast to `values`.
        """

        def forward(total: Array, epoch: tuple[Array, Array]) -> tuple[Array, Array]:
            total = total * epoch[1] + epoch[0]
            return total, total

        def backward(total: Array, epoch: tuple[Array, Array]) -> tuple[Array, Array]:
            return (total + epoch[0]) * epoch[1], total

        terms = jnp.stack(jnp.broadcast_arrays(values * weight, weight), 1)
        epochs, nothing = (terms, kept[:, None]), jnp.zeros_like(terms[0])
        self.after[name], sums = jax.lax.scan(forward, self.before.get(name, nothing), epochs)
        if not self.forward_only:
            sums += jax.lax.scan(backward, nothing, epochs, reverse=True)[1]
        return sums[:, 0] / (sums[:, 1] + 1e-9)

    def previous(self, name: str, values: Float[Array, "epoch ..."]) -> Array:
        """The values of the epoch before."""
        self.after[name] = values[-1]
        return jnp.concatenate([self.before.get(name, jnp.zeros_like(values[0]))[None], values[:-1]])

    def beliefs(self, prior: Gaussian, transitions: Transition, evidence: Evidence) -> Gaussian:
        """The filter's belief at every epoch, or the smoother's."""
        if not self.forward_only:
            return run_smoother(prior, transitions, evidence)
        last = self.before.get("belief", prior)
        prior = jax.tree.map(lambda known, vague: jnp.where(last.root.any(), known, vague), last, prior)
        filtered = run_filter(prior, transitions, evidence)[0]
        self.after["belief"] = jax.tree.map(lambda x: x[-1], filtered)
        return filtered


def kept(step_s: Float[Array, " epoch"], memory_s: Array | float) -> Float[Array, "epoch 1"]:
    """The share of weight that survives each step."""
    return jnp.exp(-step_s / memory_s)[:, None]
