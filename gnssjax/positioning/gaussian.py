"""The `kalman` method: Gaussian pseudoranges and Doppler, with outliers rejected by a gate."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.clocks import FREE_CLOCK_M2, TINY, group_means, less_clock, without_clock, without_group_clocks
from gnssjax.positioning.epochs import CARRIER, CODE, RATE, Epochs
from gnssjax.positioning.kalman import Gaussian, matmul
from gnssjax.positioning.motion import blank, estimate, residuals
from gnssjax.positioning.noise import Noise, log_scales
from gnssjax.positioning.windows import Timeline

_ROUNDS = 5
_GATE_SIGMAS = 3.0
_GATE_SPREADS = 1.5  # Where one gross error has spoilt all of an epoch's residuals, only the worst go.
_STRAY_M = 100.0  # The first round has no track yet, and rejects ranges this far from their group's median.


class GaussianSettings(NamedTuple):
    """The noise of the measurements and of the motion."""

    noise: Noise
    acceleration: Float[Array, "2"]  # horizontal and vertical, m/s^1.5


@partial(jax.jit, static_argnames="forward_only")
def solve_gaussian(
    settings: GaussianSettings, epochs: Epochs, *, forward_only: bool = False
) -> tuple[Float[Array, "epoch 9"], Float[Array, "kind epoch lane"]]:
    """The state at every epoch, and the weight that each measurement was given. Each group has its own clock."""
    full = (epochs.valid * jnp.exp(-2 * log_scales(settings.noise, epochs))).at[CARRIER].set(0)
    n_epochs = full.shape[1]
    root = jnp.broadcast_to(jnp.diag(settings.acceleration[jnp.array([0, 0, 1])]), (n_epochs, 3, 3))

    def solve(weight: Array) -> Gaussian:
        code = without_group_clocks(epochs.design, epochs.residual[CODE], weight[CODE], epochs.group, FREE_CLOCK_M2)
        rate = without_clock(epochs.design, epochs.residual[RATE], weight[RATE])
        return estimate(epochs, root, [code, rate], Timeline(forward_only))

    def refine(last: tuple[Gaussian, Array], first: Array) -> tuple[tuple[Gaussian, Array], None]:
        weight = full * jnp.where(first, plausible, gate(*last))
        return (solve(weight), weight), None

    def gate(belief: Gaussian, weight: Array) -> Array:
        error = less_clock(residuals(epochs, belief), weight)
        error = error.at[CODE].add(-matmul(group_means(error[CODE], weight[CODE], epochs.group)[0], epochs.group.T))
        square = error**2 * full
        spread = jnp.sum(square * (weight > 0), -1, keepdims=True) / (jnp.sum(weight > 0, -1, keepdims=True) + TINY)
        return square <= jnp.maximum(_GATE_SIGMAS**2, _GATE_SPREADS**2 * spread)

    plausible = jnp.asarray(epochs.valid).at[CODE].set(jnp.abs(epochs.stray_m) < _STRAY_M)
    belief, weight = jax.lax.scan(refine, (blank(n_epochs, full.dtype), full), jnp.arange(_ROUNDS) == 0)[0]
    return belief.mean, weight
