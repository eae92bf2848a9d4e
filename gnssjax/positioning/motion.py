"""How a receiver moves: nearly constant velocity, about a reference track.

The state is the offset from the reference, the velocity, and the displacement since the last epoch, each east, north
and up. Time-differenced carrier measures the last, which is far better known than either of its two ends.
"""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from gnssjax.positioning.epochs import LONGEST_LINK_S, Epochs
from gnssjax.positioning.kalman import Evidence, Gaussian, Transition, compress, matmul
from gnssjax.positioning.windows import Timeline

_PRIOR_SIGMA = (1000.0, 100.0, 1.0)  # offset, velocity and displacement
_DISPLACEMENT_FLOOR_M = 1e-3  # Keeps full rank: over a short step, displacement and velocity say the same.


def blank(n_epochs: int, dtype: DTypeLike) -> Gaussian:
    """A state of zeros at every epoch, to start iterating from."""
    return Gaussian(jnp.zeros((n_epochs, 9), dtype), jnp.zeros((n_epochs, 9, 9), dtype))


def residuals(epochs: Epochs, belief: Gaussian) -> Float[Array, "kind epoch lane"]:
    """What a track leaves of each measurement: the receiver's clock, and noise."""
    return epochs.residual - matmul(belief.mean.reshape(-1, 3, 3), epochs.design.mT).swapaxes(0, 1)


def transitions(
    epochs: Epochs,
    acceleration_root: Float[Array, "epoch 3 3"],
    push_mps: Float[Array, "epoch 3"] | None = None,
    leap_m: Float[Array, " epoch"] | None = None,
) -> Transition:
    """The exact transitions under white acceleration, given a square root of its spectral density in m/s^1.5.

    `push_mps` is the change of velocity that is expected over each step, and `leap_m` noise on the offset alone.
    """
    step_s = jnp.asarray(epochs.step_s)
    zero, one, linked = jnp.zeros_like(step_s), jnp.ones_like(step_s), step_s <= LONGEST_LINK_S

    def blocks(rows: list[list[Array]], block: Array) -> Array:
        scalars = jnp.stack([jnp.stack(row, -1) for row in rows], -2)
        return (scalars[:, :, None, :, None] * block[:, None, :, None, :]).reshape(len(step_s), 9, -1)

    identity = jnp.eye(3, dtype=step_s.dtype)[None]
    matrix = blocks([[one, step_s, zero], [zero, one, zero], [zero, step_s * linked, zero]], identity)
    with_velocity, apart = step_s**1.5 / 2, step_s**1.5 / 12**0.5
    noise = [[with_velocity, apart], [step_s**0.5, zero], [with_velocity * linked, apart * linked]]
    floor = blocks([[zero], [zero], [one * _DISPLACEMENT_FLOOR_M]], identity)
    if leap_m is not None:
        floor = jnp.concatenate([floor, blocks([[leap_m], [zero], [zero]], identity)], -1)
    control = jnp.pad(-jnp.asarray(epochs.reference_step_m), ((0, 0), (0, 6)))
    if push_mps is not None:
        moved_m = push_mps * step_s[:, None] / 2
        control += jnp.concatenate([moved_m, push_mps, moved_m * linked[:, None]], -1)
    return Transition(matrix, control, jnp.concatenate([blocks(noise, acceleration_root), floor], -1))


def estimate(
    epochs: Epochs,
    acceleration_root: Float[Array, "epoch 3 3"],
    evidence: list[Evidence],
    timeline: Timeline,
    push_mps: Float[Array, "epoch 3"] | None = None,
    leap_m: Float[Array, " epoch"] | None = None,
) -> Gaussian:
    """The state at every epoch, from evidence on the offset, then on the velocity and the displacement if any."""
    parts = [compress(part) for part in evidence]
    design = [jnp.pad(part.design, ((0, 0), (0, 0), (3 * i, 6 - 3 * i))) for i, part in enumerate(parts)]
    joined = Evidence(jnp.concatenate(design, 1), jnp.concatenate([part.value for part in parts], 1))
    dtype = joined.value.dtype
    prior = Gaussian(jnp.zeros(9, dtype), jnp.asarray(np.diag(np.repeat(_PRIOR_SIGMA, 3)), dtype))
    return timeline.beliefs(prior, transitions(epochs, acceleration_root, push_mps, leap_m), joined)
