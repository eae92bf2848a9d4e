"""Cubic B-spline and tensor-product bases (Dorahy et al., equations 4 and 5), as pure JAX functions."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gnssjax.regression.lattice import Lattice, cubics, outer


@partial(jax.jit, static_argnames=("knots", "periodic"))
def bspline_basis(
    x: Float[ArrayLike, " row"], low: ArrayLike, high: ArrayLike, knots: int = 13, periodic: bool = False
) -> Float[Array, "row knot"]:
    """The `knots` evenly spaced cubic B-splines that sum to one on [low, high].

    Beyond the interval, `x` is held at its end, or wrapped round if `periodic`.
    """
    (cells,) = Lattice((knots,), (periodic,)).cells
    position = (jnp.asarray(x) - low) / (jnp.asarray(high) - low) * cells
    position = position % cells if periodic else jnp.clip(position, 0, cells)
    cell = jnp.minimum(position.astype(int), cells - 1)
    columns = (cell[:, None] + jnp.arange(4)[None]) % knots
    basis = jnp.zeros((len(cell), knots), position.dtype)
    return basis.at[jnp.arange(len(cell))[:, None], columns].add(cubics(position - cell.astype(position.dtype)).T)


@jax.jit
def tensor_basis(marginals: Sequence[Float[Array, "row _"]]) -> Float[Array, "row knot"]:
    """The row by row tensor product of marginal bases. The last one's index runs fastest."""
    return outer([marginal.T for marginal in marginals]).T
