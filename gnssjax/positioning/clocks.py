"""Receiver clocks, eliminated epoch by epoch, so that the filter needs no model of their jumps and drifts."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.kalman import Evidence, matmul, matvec, whiten

TINY = 1e-12  # Added to sums of weights, which are zero at an empty epoch.
FREE_CLOCK_M2 = 1e12  # the slack of a group that has a clock of its own


def less_clock(values: Float[Array, "... lane"], weight: Float[Array, "... lane"]) -> Float[Array, "... lane"]:
    """Values less their weighted mean at each epoch."""
    # A product, since jaxlib 0.10.2 miscompiles `values - jnp.sum(weight * values, -1, keepdims=True)` on CPU.
    total = matvec(values[..., None, :], weight)
    return values - total / (jnp.sum(weight, -1, keepdims=True) + TINY)


def group_means(
    values: Float[Array, "... lane"], weight: Float[Array, "epoch lane"], group: Float[Array, "lane group"]
) -> tuple[Float[Array, "... group"], Float[Array, "epoch group"]]:
    """The weighted mean of each group at each epoch, and its weight."""
    total = matmul(weight, group)
    return matmul(weight * values, group) / (total + TINY), total


def _columns(design: Array, value: Array) -> Array:
    return jnp.concatenate([jnp.moveaxis(design, -1, 0), value[None]])


def _evidence(columns: Array, weight: Array) -> Evidence:
    return whiten(jnp.moveaxis(columns[:-1], 0, -1), columns[-1], weight)


def stack_rows(*parts: Evidence) -> Evidence:
    """Independent pieces of evidence as one."""
    return Evidence(jnp.concatenate([p.design for p in parts], -2), jnp.concatenate([p.value for p in parts], -1))


def without_clock(
    design: Float[Array, "epoch lane 3"], value: Float[Array, "epoch lane"], weight: Float[Array, "epoch lane"]
) -> Evidence:
    """What measurements say when one unknown term is added to all those of an epoch."""
    return _evidence(less_clock(_columns(design, value), weight), weight)


def without_group_clocks(
    design: Float[Array, "epoch lane 3"],
    value: Float[Array, "epoch lane"],
    weight: Float[Array, "epoch lane"],
    group: Float[Array, "lane group"],
    slack_m2: Float[Array, "epoch group"] | float,
) -> Evidence:
    """The same, when each group also has an offset of variance `slack_m2` from the common clock."""
    columns = _columns(design, value)
    means, total = group_means(columns, weight, group)
    between = total / (1 + total * slack_m2)
    within = _evidence(columns - matmul(means, group.T), weight)
    return stack_rows(within, _evidence(less_clock(means, between), between))
