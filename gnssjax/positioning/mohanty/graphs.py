"""A graph of satellites for each epoch (sections 2.3.2 and 2.3.3 of the paper), as a jraph `GraphsTuple`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gnssjax.positioning.kalman import matmul
from gnssjax.positioning.mohanty.features import Satellites

UNIT_M = 10.0  # of the residuals that go into a network and the corrections that come out


class Blocks(NamedTuple):
    """Graphs side by side. With so few nodes, a dense product aggregates far faster than gather and scatter do."""

    nodes: Float[Array, "graph node feature"]
    mask: Bool[Array, "graph node"]
    adjacency: Float[Array, "graph receiver sender"]


def node_features(satellites: Satellites) -> Float[Array, "*epoch node 6"]:
    """Line of sight, residual, C/N0 and pseudorange uncertainty, each of order one, and 0 where it is unknown."""
    cn0_dbhz, sigma_m = jnp.asarray(satellites.cn0_dbhz), jnp.asarray(satellites.sigma_m)
    scalars = [
        jnp.arcsinh(satellites.residual_m / UNIT_M),
        jnp.where(cn0_dbhz > 0, (jnp.clip(cn0_dbhz, 10, 60) - 35) / 10, 0),
        jnp.where(sigma_m > 0, jnp.log(jnp.clip(sigma_m, 0.5, 300) / 5), 0),
    ]
    return jnp.concatenate([satellites.sight, jnp.stack(scalars, -1)], -1)


def build_graphs(features: Float[Array, "epoch node feature"], system: Array, threshold: float) -> jraph.GraphsTuple:
    """A graph for each epoch, linking satellites of one constellation or of cosine similarity over `threshold`.

    So that shapes are fixed under `jit`, every place is a node and every pair an edge. `nodes["mask"]` marks the
    satellites, and `edges` is 1 for a link and otherwise 0.
    """
    count, size = system.shape
    mask = system >= 0
    features = jnp.where(mask[..., None], features, 0)
    unit = features / jnp.maximum(jnp.linalg.norm(features, axis=-1, keepdims=True), 1e-12)
    linked = (system[:, :, None] == system[:, None, :]) | (matmul(unit, unit.mT) > threshold)
    linked &= mask[:, :, None] & mask[:, None, :] & ~jnp.eye(size, dtype=bool)
    graph, receiver, sender = jnp.indices(linked.shape).reshape(3, -1)
    return jraph.GraphsTuple(
        nodes={"features": features.reshape(count * size, -1), "mask": mask.ravel()},
        edges=linked.ravel().astype(features.dtype),
        receivers=graph * size + receiver,
        senders=graph * size + sender,
        globals=None,
        n_node=jnp.full(count, size),
        n_edge=jnp.full(count, size * size),
    )


def to_blocks(graphs: jraph.GraphsTuple, size: int) -> Blocks:
    """Any batch of graphs of at most `size` nodes each, such as `jraph.batch` and `jraph.pad_with_graphs` make.

    `nodes` holds "features" and "mask", which is False for padding. `edges` are weights, or None for all ones.
    """
    features, mask = graphs.nodes["features"], jnp.asarray(graphs.nodes["mask"])
    n_node, count = jnp.asarray(graphs.n_node), len(graphs.n_node)
    first = jnp.cumsum(n_node) - n_node
    rows = jnp.minimum(first[:, None] + jnp.arange(size), len(mask) - 1)
    present = (jnp.arange(size) < n_node[:, None]) & mask[rows]
    graph = jnp.repeat(jnp.arange(count), n_node, total_repeat_length=len(mask))
    place = jnp.arange(len(mask)) - first[graph]
    cell = graph[graphs.receivers], place[graphs.receivers], place[graphs.senders]
    weight = 1 if graphs.edges is None else graphs.edges
    adjacency = jnp.zeros((count, size, size), features.dtype).at[cell].add(weight, mode="drop")
    nodes = jnp.where(present[..., None], jnp.asarray(features)[rows], 0)
    return Blocks(nodes, present, adjacency * (present[:, :, None] & present[:, None, :]))


def sample_neighbours(adjacency: Float[Array, "graph node node"], count: int, keys: PRNGKeyArray) -> Array:
    """The adjacency with at most `count` of each node's neighbours, drawn evenly, given a key for each graph."""
    size = adjacency.shape[-1]
    lots = jnp.where(adjacency > 0, jax.vmap(lambda key: jax.random.uniform(key, (size, size)))(keys), -1)
    return adjacency * (lots >= jax.lax.top_k(lots, min(count, size))[0][..., -1:])
