"""The smoothness prior: a Gaussian Markov random field on the knots (Dorahy et al., equations 8 and 9)."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from jax.experimental.sparse import BCOO
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, constraints

from gnssjax.regression.lattice import Lattice


def default_kappa(lattice: Lattice) -> float:
    """The paper's 0.1. On a single axis that would leave the level of log ν free by ±28/τ, so there it is 0.3."""
    return 0.3 if len(lattice.knots) == 1 else 0.1


@cache
def gmrf_operator(lattice: Lattice, kappa: float | None = None) -> scipy.sparse.csr_array:
    """κ²I + R, with R the Laplacian of the lattice graph."""
    kappa = default_kappa(lattice) if kappa is None else kappa
    identity = scipy.sparse.eye_array(lattice.size, format="csr")
    return kappa**2 * identity + sum(identity - identity[side] for side in lattice.neighbours())


def gmrf_precision(
    knots: tuple[int, ...], tau_squared: ArrayLike, kappa: float = 0.1, periodic: tuple[bool, ...] | None = None
) -> BCOO:
    """The sparse precision Q = τ²(κ²I + R)ᵀ(κ²I + R). Under `jit`, all but `tau_squared` are static."""
    operator = gmrf_operator(Lattice(tuple(knots), periodic or (False,) * len(knots)), kappa)
    unit = (operator.T @ operator).tocoo()
    return BCOO((jnp.asarray(unit.data) * tau_squared, jnp.asarray(np.stack(unit.coords, axis=1))), shape=unit.shape)


class GMRF(Distribution):
    """Spline weights β ~ N(mean, Q⁻¹), one field for each element of `mean` and `tau_squared`."""

    arg_constraints = {"level": constraints.real, "tau_squared": constraints.positive}  # noqa: RUF012
    support = constraints.real_vector
    pytree_aux_fields = ("lattice",)

    def __init__(self, lattice: Lattice, mean: Float[Array, " field"], tau_squared: Float[Array, " field"]) -> None:
        self.lattice, self.level, self.tau_squared = lattice, mean, tau_squared
        super().__init__(jnp.shape(tau_squared), (lattice.size,), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = jax.random.normal(key, self.shape(sample_shape)) / jnp.sqrt(self.tau_squared)[..., None]
        inverse = np.linalg.inv(gmrf_operator(self.lattice).toarray())
        return self.level[..., None] + jnp.matmul(noise, inverse, precision="highest")

    def log_prob(self, value: Any) -> Array:
        operator = gmrf_operator(self.lattice)
        log_determinant = np.log(np.abs(scipy.sparse.linalg.splu(operator.tocsc()).U.diagonal())).sum()
        white = whiten(self.lattice, value - self.level[..., None])
        normaliser = float(log_determinant) + self.lattice.size / 2 * jnp.log(self.tau_squared / (2 * np.pi))
        return normaliser - self.tau_squared / 2 * jnp.sum(white**2, axis=-1)


def whiten(lattice: Lattice, field: Float[Array, "*batch knot"]) -> Float[Array, "*batch knot"]:
    """(κ²I + R)β, the left side of equation 9."""
    return default_kappa(lattice) ** 2 * field + jnp.sum(
        field[..., None, :] - field[..., lattice.neighbours()], axis=-2
    )
