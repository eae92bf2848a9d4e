"""The graph network, and how its bounded outputs change a round of `robust`. With outputs of zero, nothing changes.

An epoch's signals are the nodes. Each hears those near it in the sky, which the same wall is likely to spoil, and a
node for the whole epoch. The layers are plain arrays, so that positioning need not import a network library.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from gnssjax.positioning.epochs import CODE, Epochs
from gnssjax.positioning.kalman import matmul, matvec
from gnssjax.positioning.learned.features import DELAYS, EPOCH_FEATURES, PUSHES, SIGNAL_FEATURES, Scene
from gnssjax.positioning.robust import Plan, has_geometry

Weights = dict[str, Array]

WIDTH = 32
_CODE_WEIGHT_KEPT = 0.3
_MESSAGE = 8  # of a node's values go to its neighbours
_MOST_LOG_WEIGHT, _MOST_DELAY, _MOST_LOG_MOTION = 4.0, 1.5, 2.0
SHAPES = {  # inputs and outputs of each layer
    "signal": (SIGNAL_FEATURES, WIDTH),
    "epoch": (EPOCH_FEATURES + WIDTH, WIDTH),
    "own": (WIDTH, WIDTH),
    "neighbours": (_MESSAGE, WIDTH),
    "shared": (WIDTH, WIDTH),
    "motion": (WIDTH, WIDTH),
    "signal_head": (WIDTH, 3 + DELAYS),
    "motion_head": (WIDTH, 6 + 2 * PUSHES),
}


class Advice(NamedTuple):
    """The network's outputs, before they are bounded."""

    log_weight: Float[Array, "epoch lane kind"]
    delay: Float[Array, "epoch lane delay"]
    motion: Float[Array, "epoch output"]


def initial_weights(key: PRNGKeyArray) -> Weights:
    """A network whose advice is zero. The last row of each matrix is its bias."""
    return {
        name: jnp.pad(jax.random.normal(part, shape) * shape[0] ** -0.5 * ("head" not in name), ((0, 1), (0, 0)))
        for part, (name, shape) in zip(jax.random.split(key, len(SHAPES)), SHAPES.items(), strict=True)
    }


def tempered(weights: Weights) -> Weights:
    """Networks with less to say on the pseudoranges' weights: of all advice, that carries over worst to a new city."""
    return weights | {"signal_head": jnp.asarray(weights["signal_head"]).at[..., CODE].multiply(_CODE_WEIGHT_KEPT)}


def advise(weights: Weights, epochs: Epochs, scene: Scene) -> Advice:
    """One network's advice on a scene."""

    def dense(name: str, x: Array) -> Array:
        return (x.reshape(-1, x.shape[-1]) @ weights[name][:-1] + weights[name][-1]).reshape(*x.shape[:-1], -1)

    present = epochs.valid.any(0).astype(scene.motion.dtype)
    nearness = ((1 + epochs.design @ epochs.design.mT) / 2) ** 16 * present[:, None, :]  # halved at 24°
    nodes = jax.nn.relu(dense("signal", scene.signals.astype(present.dtype)))
    pooled = jnp.einsum("el,elw->ew", present / (present.sum(-1, keepdims=True) + 1), nodes)
    whole = jax.nn.relu(dense("epoch", jnp.concatenate([scene.motion, pooled], -1)))
    heard = (nearness / (nearness.sum(-1, keepdims=True) + 0.1)) @ nodes[..., :_MESSAGE]
    nodes += jax.nn.relu(dense("own", nodes) + dense("neighbours", heard) + dense("shared", whole)[:, None])
    informed = has_geometry(epochs)[:, None]  # In an outage there is nothing to judge by.
    signal = dense("signal_head", nodes) * (present * informed)[..., None]
    motion = dense("motion_head", whole + jax.nn.relu(dense("motion", whole)))
    return Advice(signal[..., :3], signal[..., 3:] / 4, motion * informed / 2)


def _bounded(x: Array, most: float) -> Array:
    return most * jnp.tanh(x / most)


def amend(scene: Scene, advice: Advice) -> Plan:
    """The scene's plan with the advice taken."""
    plan, motion = scene.plan, _bounded(advice.motion, _MOST_LOG_MOTION)
    along, across, up, stop, level, slack = jnp.exp(motion[:, :6]).T
    forward = scene.heading[:, :, None] * scene.heading[:, None, :]
    vertical = jnp.diag(jnp.array([0, 0, 1], motion.dtype))
    sideways = jnp.eye(3, dtype=motion.dtype) - vertical - forward
    stretch = along[:, None, None] * forward + across[:, None, None] * sideways + up[:, None, None] * vertical
    gates = motion[:, 6:].reshape(-1, 2, PUSHES) / 2
    pushes_mps = matmul(gates, scene.pushes_mps)
    delay = _bounded(advice.delay, _MOST_DELAY)
    return plan._replace(
        weight=plan.weight * jnp.exp(jnp.moveaxis(_bounded(advice.log_weight, _MOST_LOG_WEIGHT), -1, 0)),
        slack_m2=plan.slack_m2 * slack[:, None] ** 2,
        delay_m=jnp.einsum("eld,eld->el", delay, scene.delays_m.astype(delay.dtype)),
        acceleration_root=matmul(stretch, plan.acceleration_root),
        push_mps=matvec(forward, pushes_mps[:, 0]) + matvec(sideways, pushes_mps[:, 1]),
        stillness=plan.stillness * jnp.stack([stop, stop, level], -1) ** 2,
    )
