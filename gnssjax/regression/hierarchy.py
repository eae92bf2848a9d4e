"""The hierarchical model of Dorahy et al., equation 10, in NumPyro."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro.distributions import Gamma

from gnssjax.regression.families import Family
from gnssjax.regression.gmrf import GMRF
from gnssjax.regression.lattice import Floats, Lattice

TAU_SQUARED_RATE = 0.5


def prior_means(family: Family) -> Floats:
    return np.array([parameter.prior_mean for parameter in family.parameters])


def prior_shapes(family: Family) -> Floats:
    """The shapes of the gamma priors of τ², whose means are then the paper's s."""
    return np.array([parameter.expected_tau_squared for parameter in family.parameters]) * TAU_SQUARED_RATE


def ceilings(family: Family) -> Floats:
    return np.array([[parameter.ceiling] for parameter in family.parameters])


def above_ceiling(family: Family, weights: Any) -> Any:
    """By how much each weight exceeds its parameter's ceiling, in NumPy or JAX."""
    return (weights - ceilings(family)).clip(min=0)


def sample_weights(family: Family, lattice: Lattice, shapes: Floats | Array) -> Float[Array, "parameter knot"]:
    """The sites `tau_squared` and `weights`, and a soft ceiling that the paper does not have.

    Gaussian-looking errors bound `df` only from below, and equation 10 alone then lets it drift to 10¹⁰ on a few
    rows. The ceiling weighs as one observation of the excess over it, with standard deviation one.
    """
    tau_squared = numpyro.sample("tau_squared", Gamma(shapes, TAU_SQUARED_RATE, validate_args=False).to_event(1))
    field = GMRF(lattice, jnp.asarray(prior_means(family)), jnp.asarray(tau_squared))
    weights = jnp.asarray(numpyro.sample("weights", field.to_event(1)))
    numpyro.factor("ceiling", -jnp.sum(above_ceiling(family, weights) ** 2) / (2 * lattice.size))
    return weights


def spline_model(
    family: Family, lattice: Lattice, basis: Float[Array, "row knot"], y: Float[Array, " row"], row_weight: float = 1.0
) -> None:
    """The model on a dense basis and a standardised response, for NUTS or any guide.

    For a minibatch, `row_weight` is the number of rows over the size of the batch.
    """
    weights = sample_weights(family, lattice, prior_shapes(family))
    predictors = jnp.matmul(weights, basis.T, precision="highest")
    numpyro.factor("y", row_weight * family.log_prob(y, *family.natural(predictors)).sum())
