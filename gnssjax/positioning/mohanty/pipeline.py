"""Satellites to graphs, graphs to corrections, corrections through the filter: pure functions of the weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gnssjax.exceptions import InputError
from gnssjax.positioning.kalman import matvec
from gnssjax.positioning.mohanty.features import Inputs, Satellites
from gnssjax.positioning.mohanty.filter import filter_corrections, initial_noise
from gnssjax.positioning.mohanty.graphs import build_graphs, node_features
from gnssjax.positioning.mohanty.networks import GIN, Network, SetTransformer

# The network, and its width and layers by default.
_NETWORKS = {"graphsage": (Network, 128, 8), "gin": (GIN, 128, 4), "attention": (SetTransformer, 64, 2)}
_START_SPREAD_M = 15.0


@dataclass(frozen=True)
class Architecture:
    """A network and its graphs. For `graphsage` the defaults are the paper's (table 4)."""

    name: str = "graphsage"
    width: int | None = None
    layers: int | None = None
    nodes: int = 20
    threshold: float = 0.5  # the cosine similarity above which satellites are linked
    neighbours: int | None = None  # sampled for each node and layer in training; None for all

    def __post_init__(self) -> None:
        if self.name not in _NETWORKS:
            raise InputError(f"There is no architecture {self.name!r}. Choose one of {', '.join(_NETWORKS)}.")
        for name, least in {"width": 4, "layers": 1, "nodes": 4, "neighbours": 1}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"A network's {name} must be at least {least}, not {value}.")
        if not -1 <= self.threshold <= 1:
            raise InputError(f"The threshold is a cosine, from -1 to 1, not {self.threshold}.")

    @property
    def has_filter(self) -> bool:
        """Whether the corrections go through the learned Kalman filter."""
        return self.name == "graphsage"

    def network(self, *, training: bool = False, axis_name: str | None = None) -> Network:
        """The Flax module."""
        kind, width, layers = _NETWORKS[self.name]
        return kind(self.width or width, self.layers or layers, self.nodes, self.neighbours, training, axis_name)

    def graphs(self, satellites: Satellites) -> jraph.GraphsTuple:
        """A graph for each epoch. The baselines see only line of sight and residual."""
        features = node_features(satellites)[..., : 6 if self.name == "graphsage" else 4]
        return build_graphs(features, jnp.asarray(satellites.system), self.threshold)


class Windows(NamedTuple):
    """Runs of epochs with their truth: a batch."""

    inputs: Inputs
    target_m: Float[ArrayLike, "*epoch 3"]  # the true offset from the starting position
    weight: Float[ArrayLike, "*epoch 3"]  # of each squared error; 0 where the truth is unknown


@partial(jax.jit, static_argnums=0)
def initial_weights(architecture: Architecture, key: PRNGKeyArray) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters, under "network" and "noise", and the batch-norm statistics."""
    zeros = np.zeros((1, architecture.nodes), np.float32)
    satellites = Satellites(np.zeros((*zeros.shape, 3), np.float32), zeros, zeros, zeros, *[zeros.astype(np.int32)] * 2)
    variables = architecture.network().init(key, architecture.graphs(satellites))
    params = {"network": variables["params"], "noise": initial_noise() if architecture.has_filter else {}}
    return params, variables.get("batch_stats", {})


@partial(jax.jit, static_argnums=0)
def correct(
    architecture: Architecture, params: Any, statistics: Any, satellites: Satellites
) -> Float[Array, "epoch 3"]:
    """The trained network's correction to each starting position, in metres east, north and up."""
    variables = {"params": params["network"], "batch_stats": statistics}
    return jnp.asarray(architecture.network().apply(variables, architecture.graphs(satellites)))


def move_start(satellites: Satellites, shift_m: Float[Array, "*epoch 3"]) -> Satellites:
    """The satellites as seen from starting positions a few metres away. Each group's clock takes the mean change."""
    group = jnp.asarray(satellites.clock_group)
    peers = (group[..., :, None] == group[..., None, :]).astype(shift_m.dtype)
    change_m = matvec(jnp.asarray(satellites.sight), shift_m)
    return satellites._replace(residual_m=satellites.residual_m + change_m - matvec(peers, change_m) / peers.sum(-1))


def window_loss(
    architecture: Architecture, params: Any, statistics: Any, batch: Windows, keys: PRNGKeyArray, axis_name: str | None
) -> tuple[Array, Any]:
    """The weighted mean squared error of a batch, and the new statistics. Bind `architecture` for a `training.Loss`."""
    count, length = np.shape(batch.inputs.step_s)
    satellites = jax.tree.map(lambda x: x.reshape(count * length, *x.shape[2:]), batch.inputs.satellites)
    keys = jax.vmap(lambda key: jax.random.split(key, length))(keys).reshape(count * length, *keys.shape[1:])
    shift_m = jnp.zeros((count * length, 3))
    if architecture.name == "attention":
        shift_m = _START_SPREAD_M * jax.vmap(lambda key: jax.random.uniform(key, (3,), minval=-1))(keys)
        satellites = move_start(satellites, shift_m)
    correction_m, changed = architecture.network(training=True, axis_name=axis_name).apply(
        {"params": params["network"], "batch_stats": statistics},
        architecture.graphs(satellites),
        keys,
        mutable=["batch_stats"],
    )
    offset_m = (shift_m + correction_m).reshape(count, length, 3)
    if architecture.has_filter:
        offset_m = jax.vmap(partial(filter_corrections, params["noise"]))(offset_m, *batch.inputs[1:])
    return jnp.mean(batch.weight * (offset_m - batch.target_m) ** 2), changed.get("batch_stats", {})
