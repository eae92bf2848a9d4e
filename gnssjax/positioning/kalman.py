"""A differentiable square-root Kalman filter and Rauch-Tung-Striebel smoother, for any linear model.

Covariances are carried as square roots and changed by QR factorisation (Kailath, Sayed and Hassibi, "Linear
Estimation", chapter 12). They stay positive, and float32 copes with a centimetre's measurement after an hour's gap.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float


class Gaussian(NamedTuple):
    """A belief about the state, whose covariance is `root @ root.T`."""

    mean: Float[Array, "*epoch state"]
    root: Float[Array, "*epoch state state"]

    @property
    def covariance(self) -> Float[Array, "*epoch state state"]:
        """The covariance matrix."""
        return matmul(self.root, self.root.mT)


class Transition(NamedTuple):
    """One step in time: `next = matrix @ state + control + noise_root @ (standard normal noise)`."""

    matrix: Float[Array, "*epoch state state"]
    control: Float[Array, "*epoch state"]
    noise_root: Float[Array, "*epoch state noise"]


class Evidence(NamedTuple):
    """Whitened measurements: `value = design @ state + (standard normal noise)`. A row of zeros says nothing."""

    design: Float[Array, "*epoch row state"]
    value: Float[Array, "*epoch row"]


def matmul(left: Array, right: Array) -> Array:
    """A matrix product in full precision, which accelerators do not give by default."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def matvec(matrix: Array, vector: Array) -> Array:
    """A matrix-vector product over any leading axes, in full precision."""
    return jnp.einsum("...ij,...j->...i", matrix, vector, precision=jax.lax.Precision.HIGHEST)


def whiten(
    design: Float[Array, "*epoch row state"], value: Float[Array, "*epoch row"], weight: Float[Array, "*epoch row"]
) -> Evidence:
    """Evidence from independent measurements of variance `1 / weight`. Weight 0 masks a row, even one of NaNs."""
    used = weight > 0
    root = jnp.sqrt(jnp.where(used, weight, 1))
    return Evidence(jnp.where(used[..., None], design, 0) * root[..., None], jnp.where(used, value, 0) * root)


def compress(evidence: Evidence) -> Evidence:
    """The same information in as many rows as there are states, for all epochs at once.

    This is a Cholesky factorisation of the normal equations that passes over unobserved directions.
    """
    size = evidence.design.shape[-1]
    normal = matmul(evidence.design.mT, jnp.concatenate([evidence.design, evidence.value[..., None]], -1))
    rounding = 100 * jnp.finfo(normal.dtype).eps * jnp.trace(normal, axis1=-2, axis2=-1) + 1e-20
    rows = []
    for i in range(size):
        seen = normal[..., i, i] > rounding
        row = normal[..., i, :] * jnp.where(seen, jax.lax.rsqrt(jnp.where(seen, normal[..., i, i], 1)), 0)[..., None]
        normal = normal - row[..., :size, None] * row[..., None, :]
        rows.append(row)
    factor = jnp.stack(rows, -2)
    return Evidence(factor[..., :size], factor[..., size])


def _narrow(*roots: Array) -> Array:
    """The lower-triangular square root of the sum of `root @ root.T`."""
    return jnp.linalg.qr(jnp.concatenate(roots, -1).mT, mode="r").mT


def predict(belief: Gaussian, transition: Transition) -> Gaussian:
    """The belief one step later. Its covariance must have full rank for gradients and for smoothing."""
    mean = matvec(transition.matrix, belief.mean) + transition.control
    return Gaussian(mean, _narrow(matmul(transition.matrix, belief.root), transition.noise_root))


def update(belief: Gaussian, evidence: Evidence) -> Gaussian:
    """The belief after one epoch's measurements."""
    size = len(belief.mean)
    innovation = evidence.value - matvec(evidence.design, belief.mean)
    # Least squares in units of the prior. The identity's extra row keeps full rank when the innovation is zero.
    rows = jnp.concatenate([matmul(evidence.design, belief.root), innovation[:, None]], 1)
    factor = jnp.linalg.qr(jnp.concatenate([rows, jnp.eye(size + 1, dtype=rows.dtype)]), mode="r")
    root = jax.lax.linalg.triangular_solve(factor[:size, :size], belief.root)
    return Gaussian(belief.mean + matvec(root, factor[:size, size]), root)


def run_filter(prior: Gaussian, transitions: Transition, evidence: Evidence) -> tuple[Gaussian, Gaussian]:
    """The filtered and the predicted belief at every epoch. Transition `k` leads into epoch `k`."""

    def step(belief: Gaussian, epoch: tuple[Transition, Evidence]) -> tuple[Gaussian, tuple[Gaussian, Gaussian]]:
        predicted = predict(belief, epoch[0])
        filtered = update(predicted, epoch[1])
        return filtered, (filtered, predicted)

    return jax.lax.scan(step, prior, (transitions, evidence))[1]


def run_smoother(prior: Gaussian, transitions: Transition, evidence: Evidence) -> Gaussian:
    """The belief at every epoch given all epochs. Under `jit`, covariances cost nothing unless they are used."""
    filtered, predicted = run_filter(prior, transitions, evidence)
    last = jax.tree.map(lambda x: x[-1], filtered)

    def step(later: Gaussian, epoch: tuple[Gaussian, Gaussian, Transition]) -> tuple[Gaussian, Gaussian]:
        now, expected, transition = epoch
        moved = matmul(transition.matrix, now.root)

        def gain(columns: Array) -> Array:
            return matmul(now.root, matmul(whitened.T, solve_triangular(expected.root, columns, lower=True)))

        whitened = solve_triangular(expected.root, moved, lower=True)
        mean = now.mean + gain((later.mean - expected.mean)[:, None])[:, 0]
        belief = Gaussian(mean, _narrow(now.root - gain(moved), gain(transition.noise_root), gain(later.root)))
        return belief, belief

    epochs = (jax.tree.map(lambda x: x[:-1], filtered), *jax.tree.map(lambda x: x[1:], (predicted, transitions)))
    earlier = jax.lax.scan(step, last, epochs, reverse=True)[1]
    return jax.tree.map(lambda x, end: jnp.concatenate([x, end[None]]), earlier, last)
