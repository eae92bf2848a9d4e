"""The backpropagation Kalman filter (section 2.2 of the paper): three states, A = H = I, and learned Q and R."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from gnssjax.positioning.kalman import Evidence, Gaussian, Transition, matvec, run_filter, run_smoother

_PRIOR_SIGMA_M = 100.0
_FIX_SIGMA_M, _ACCELERATION_ROOT, _PRIOR_SIGMA_MPS = 4.0, 1.5, 30.0  # of `coast`; the second in m/s^1.5


def initial_noise() -> dict[str, np.ndarray]:
    """Q = 10⁻³ I without and with Doppler, and R = 10⁻² I (table 3), in the form that `noise_root` takes."""
    eye = np.eye(3, dtype=np.float32)
    return {"q": np.stack([eye, eye]) * np.float32(np.log(1e-3) / 2), "r": eye * np.float32(np.log(1e-2) / 2)}


def noise_root(free: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """A Cholesky factor from any matrix: its diagonal is the log of each row's scale, and below it is the shear."""
    return jnp.exp(jnp.diagonal(free, axis1=-2, axis2=-1))[..., None] * (
        jnp.tril(free, -1) + jnp.eye(3, dtype=free.dtype)
    )


@partial(jax.jit, static_argnames="forward_only")
def filter_corrections(
    noise: dict[str, Array],
    correction_m: Float[Array, "epoch 3"],
    step_s: Float[Array, " epoch"],
    control_m: Float[Array, "epoch 3"],
    has_doppler: Bool[Array, " epoch"],
    has_fix: Bool[Array, " epoch"],
    *,
    forward_only: bool = True,
) -> Float[Array, "epoch 3"]:
    """The offset from the starting position at each epoch, with the network's corrections as measurements."""
    eye = jnp.eye(3, dtype=correction_m.dtype)
    process = noise_root(noise["q"])[has_doppler.astype(int)] * jnp.sqrt(step_s)[:, None, None]
    # The first control would only move the prior away from the first starting position.
    transitions = Transition(jnp.broadcast_to(eye, process.shape), control_m.at[0].set(0), process)
    design = solve_triangular(noise_root(noise["r"]), eye, lower=True) * has_fix[:, None, None]
    arguments = Gaussian(0 * eye[0], _PRIOR_SIGMA_M * eye), transitions, Evidence(design, matvec(design, correction_m))
    return (run_filter(*arguments)[0] if forward_only else run_smoother(*arguments)).mean


@jax.jit
def coast(
    step_s: Float[Array, " epoch"], fix_step_m: Float[Array, "epoch 3"], has_fix: Bool[Array, " epoch"]
) -> Float[Array, "epoch 3"]:
    """The offset from each fix of a constant-velocity filter of the fixes so far. Its steps stand in for Doppler."""
    zero, one = jnp.zeros_like(step_s), jnp.ones_like(step_s)
    matrix = jnp.array([[one, step_s], [zero, one]]).transpose(2, 0, 1)
    root = jnp.array([[step_s**1.5 / 2, step_s**1.5 / 12**0.5], [step_s**0.5, zero]]).transpose(2, 0, 1)
    evidence = Evidence(jnp.stack([has_fix / _FIX_SIGMA_M, zero], -1)[:, None], zero[:, None])
    prior = Gaussian(jnp.zeros(2), jnp.diag(jnp.array([_PRIOR_SIGMA_M, _PRIOR_SIGMA_MPS])))

    def along(step_m: Array) -> Array:
        transitions = Transition(matrix, jnp.stack([-step_m, zero], -1), _ACCELERATION_ROOT * root)
        return run_filter(prior, transitions, evidence)[0].mean[:, 0]

    return jax.vmap(along, 1, 1)(fix_step_m)
