"""The `learned` method on arrays: the rounds of `robust`, then one that takes the networks' advice."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.epochs import CODE, Epochs
from gnssjax.positioning.kalman import matmul
from gnssjax.positioning.learned.features import Scene, describe
from gnssjax.positioning.learned.network import Weights, advise, amend
from gnssjax.positioning.pieces import Result
from gnssjax.positioning.robust import RobustSettings, Round, follow_plan, run_rounds
from gnssjax.positioning.windows import Memory, Timeline, kept

_HEEDED = 0.8  # of the advice: on drives left out of training, all of it gains no more and loses more often
_SIGN_MEMORY_S = 20.0
_FASTEST_MPS = 30.0  # Multipath averages out with speed, but no recording says how far beyond this.


class Parameters(NamedTuple):
    """All that one direction, smoothed or forward-only, needs."""

    settings: RobustSettings
    members: Weights  # networks stacked along the first axis, whose advice is averaged
    calibration: Any = None  # a `bounds.Calibration`, which only the host uses


def _signs(epochs: Epochs, scene: Scene, final: Round, robust: Round, timeline: Timeline) -> Float[Array, "epoch sign"]:
    """Logs of the filter's sigma, the code residuals, their combined sigma and the advice's effect; and speed."""
    seen, root = epochs.valid[CODE], final.belief.root[:, :2]
    count = seen.sum(-1).astype(root.dtype)
    series = [
        jnp.sum(jnp.log(jnp.abs(scene.delays_m[..., 0]) + 1), -1) / jnp.maximum(count, 1),
        -jnp.log(final.weight[CODE].sum(-1) + 1e-2) / 2,
        jnp.log(jnp.sum((final.belief.mean - robust.belief.mean)[:, :2] ** 2, -1) + 1) / 2,
        2 * jnp.minimum(jnp.hypot(*final.belief.mean[:, 3:5].T) / _FASTEST_MPS, 1),
    ]
    lasting = timeline.mean("signs", jnp.stack(series, -1), count[:, None], kept(epochs.step_s, _SIGN_MEMORY_S))
    # Capped, since beyond it the filter's own covariance speaks.
    sigma = jnp.log(jnp.clip(jnp.sum(root**2, (1, 2)), 0.04, 100)) / 2
    return jnp.concatenate([sigma[:, None], lasting], -1)


def advised_round(
    parameters: Parameters, epochs: Epochs, robust: Round, memory: Memory | None = None, *, forward_only: bool
) -> tuple[Result, Float[Array, "epoch 3"], Memory]:
    """The result after the last round of `robust`, the velocity, and the memory of a forward-only run."""
    timeline = Timeline(forward_only, memory)
    scene = describe(parameters.settings, epochs, robust, timeline)
    each = jax.lax.map(lambda weights: advise(weights, epochs, scene), parameters.members)
    plan = amend(scene, jax.tree.map(lambda x: _HEEDED * x.mean(0), each))
    final = follow_plan(epochs, plan, timeline)
    mean, root = final.belief.mean, final.belief.root[:, :3]
    signs = _signs(epochs, scene, final, robust, timeline)
    result = Result(mean[:, :3], jnp.moveaxis(final.weight, 0, -1), plan.delay_m, matmul(root, root.mT), signs)
    return result, mean[:, 3:6], timeline.after


def solve_learned(
    parameters: Parameters, epochs: Epochs, memory: tuple[Memory, Memory] | None = None, *, forward_only: bool
) -> tuple[Result, Float[Array, "epoch 3"], tuple[Memory, Memory]]:
    """The result, the velocity, and the memory from which a forward-only run can go on to later epochs."""
    before = memory or (None, None)
    robust, first = run_rounds(parameters.settings, epochs, before[0], forward_only=forward_only, wary=True)
    result, velocity_mps, second = advised_round(parameters, epochs, robust, before[1], forward_only=forward_only)
    return result, velocity_mps, (first, second)
