"""Random keys. Wherever gnssjax takes one, a whole number will do."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray


def as_key(key: "PRNGKeyArray | int") -> "PRNGKeyArray":
    """A JAX key."""
    import jax

    return jax.random.key(key) if isinstance(key, int | np.integer) else key


def numpy_generator(key: "PRNGKeyArray | int") -> np.random.Generator:
    """A generator seeded by the key. A whole number does not import JAX."""
    if isinstance(key, int | np.integer):
        return np.random.default_rng([0, int(key)])  # as `jax.random.key` lays it out
    import jax

    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
