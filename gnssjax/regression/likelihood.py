"""The log likelihood of tiles, with its gradient and curvature in the spline weights."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations_with_replacement, cycle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gnssjax.compiling import outer_jit
from gnssjax.regression.families import Family
from gnssjax.regression.lattice import Floats, Lattice, cubics, outer, sextics
from gnssjax.regression.tiles import Tiles

CHUNK_TILES = 128  # every call has this shape, so no size of table compiles again
_NODES = 64
_FARTHEST_NODE = 4000.0  # scales from loc


class Expansion(NamedTuple):
    """The log likelihood to second order about `weights`."""

    weights: Floats  # (parameter, knot)
    value: float
    gradient: Floats  # (parameter * knot,)
    information: Floats  # (parameter * knot, parameter * knot)
    scores: list[Array]  # each row's derivative in its predictors, chunk by chunk: (tile, parameter, row)


def pairs(family: Family) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(len(family.parameters)), 2))


def predictors(lattice: Lattice, weights: Float[Array, "parameter knot"], tiles: Tiles) -> list[Array]:
    """Each parameter's spline at every place of the tiles."""
    local = weights.T[jnp.asarray(lattice.touched())[tiles.cell]]
    basis = outer([cubics(fraction) for fraction in jnp.unstack(tiles.fractions, axis=1)])
    return list(jnp.unstack(jnp.einsum("tlk,tlr->tkr", local, basis, precision="highest"), axis=1))


def is_real(tiles: Tiles) -> Array:
    return jnp.arange(tiles.y.shape[1])[None] < tiles.count[:, None]


def _score(family: Family, y: Array, eta: Sequence[Array]) -> tuple[Array, list[Array]]:
    value, pull_back = jax.vjp(lambda eta: family.log_prob(y, *family.natural(eta)), list(eta))
    return value, pull_back(jnp.ones_like(value))[0]


def derivatives(family: Family, y: Array, eta: Sequence[Array]) -> tuple[Array, list[Array], list[Array]]:
    """Row by row: the log density, its gradient in the predictors, and its negative Hessian at `pairs`."""
    score = jax.jit(partial(_score, family))  # traced once for all the directions

    def along(k: int) -> list[Array]:
        return jax.jvp(lambda one: score(y, [*eta[:k], one, *eta[k + 1 :]])[1], (eta[k],), (-jnp.ones_like(y),))[1]

    hessian = [along(k) for k in range(len(eta))]
    value, gradient = score(y, eta)
    return value, gradient, [hessian[k][j] for j, k in pairs(family)]


def _expected_information(family: Family, eta: Sequence[Array]) -> list[Array]:
    """Fisher's information by quadrature at each tile's mean predictors, rescaled to each row's own scale."""
    log_scale, *shape = (row.mean(axis=1, keepdims=True) for row in eta[1:])
    scale = jnp.exp(log_scale)
    reach = jnp.arcsinh(jnp.minimum(family.reach / scale, _FARTHEST_NODE))
    nodes = reach * ((np.arange(_NODES, dtype=np.float32)[None] + 0.5) * (2 / _NODES) - 1)
    typical = [jnp.broadcast_to(value, nodes.shape) for value in (jnp.zeros_like(scale), log_scale, *shape)]
    log_density, score = _score(family, scale * jnp.sinh(nodes), typical)
    mass = jnp.exp(log_density + log_scale) * jnp.cosh(nodes)
    stacked = jnp.stack(score, axis=1)
    weighted = stacked * (mass / mass.sum(axis=1, keepdims=True))[:, None]
    information = jnp.einsum("tjn,tkn->tjk", stacked, weighted, precision="highest")[..., None]
    narrower = jnp.exp(log_scale - eta[1])
    return [information[:, j, k] * narrower ** ((j == 0) + (k == 0)) for j, k in pairs(family)]


@partial(outer_jit, static_argnums=(0, 1))
def _tile_sums(
    family: Family, lattice: Lattice, spread: Array, weights: Array, tiles: Tiles, observed: Array
) -> tuple[Array, Array, Array]:
    family = family.rescaled(spread)
    eta = predictors(lattice, weights, tiles)
    value, score, curvature = derivatives(family, tiles.y, eta)
    expected = _expected_information(family, eta)
    information = [jnp.where(observed, *both) for both in zip(curvature, expected, strict=True)]
    real = is_real(tiles)
    terms = jnp.where(real[:, None], jnp.stack([*score, *information], axis=1), 0)
    basis = outer([sextics(fraction) for fraction in jnp.unstack(tiles.fractions, axis=1)])
    moments = jnp.einsum("tpr,tmr->tpm", terms, basis, precision="highest")
    return jnp.where(real, value, 0).sum(axis=1), moments, terms[:, : len(score)]


def expand(
    family: Family, lattice: Lattice, spread: float, tiles: Tiles, weights: Floats, *, observed: bool
) -> Expansion:
    """One pass over the tiles. The information is the observed or the expected one; sums are taken in float64."""
    count, size = weights.shape
    chunks = [tiles.take(slice(start, start + CHUNK_TILES)) for start in range(0, len(tiles.cell), CHUNK_TILES)]
    arguments = family, lattice, np.float32(spread), weights.astype(np.float32)
    # Chunks are dealt round the devices, which then work at once. With one device, placing them only costs time.
    devices = jax.local_devices()
    full = [chunk.padded(CHUNK_TILES) for chunk in chunks]
    if len(devices) > 1:
        full = [jax.device_put(chunk, device) for chunk, device in zip(full, cycle(devices))]
    results = [_tile_sums(*arguments, chunk, np.bool_(observed)) for chunk in full]
    value, moments = 0.0, np.zeros((np.prod(lattice.cells), *results[0][1].shape[1:]))
    with np.errstate(invalid="ignore"):  # a step too far overflows, and the caller then shortens it
        for chunk, (values, sums, _) in zip(chunks, results, strict=True):
            cells, starts = np.unique(chunk.cell, return_index=True)
            value += np.asarray(values).sum(dtype=np.float64)
            moments[cells] += np.add.reduceat(np.asarray(sums, np.float64), starts)
    if not np.isfinite(moments).all():
        value, moments = np.nan, np.zeros_like(moments)
    moments = moments.swapaxes(0, 1)
    information = np.empty((count, size, count, size))
    for (j, k), block in zip(pairs(family), lattice.assemble(moments[count:], pairs=True), strict=True):
        information[j, :, k] = information[k, :, j] = block
    gradient = lattice.assemble(moments[:count], pairs=False).ravel()
    return Expansion(weights, value, gradient, information.reshape(count * size, -1), [r[2] for r in results])
