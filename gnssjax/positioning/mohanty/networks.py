"""The three networks. Each takes a batch of graphs, and gives a correction of east, north and up for each."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gnssjax.positioning.mohanty.graphs import UNIT_M, Blocks, sample_neighbours, to_blocks

_HEADS = 4


def _dense(width: int, x: Array, name: str | None = None, *, use_bias: bool = True) -> Array:
    """A dense layer as one matrix product, whatever the leading axes."""
    return nn.Dense(width, use_bias, name=name)(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


class SAGEConv(nn.Module):
    """GraphSAGE with the mean aggregator (Hamilton, Ying and Leskovec, 2017)."""

    width: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "graph node in"], adjacency: Float[Array, "graph node node"]) -> Array:
        degree = adjacency.sum(-1, keepdims=True)
        mean = (adjacency / jnp.where(degree > 0, degree, 1)) @ x
        root = _dense(self.width, x, "root", use_bias=False)
        return root + _dense(self.width, mean, "neighbours", use_bias=self.use_bias)


class MaskedBatchNorm(nn.Module):
    """Batch norm over the nodes that are not padding. Across devices every node counts alike, not every device."""

    training: bool
    axis_name: str | None = None
    momentum: float = 0.95

    @nn.compact
    def __call__(self, x: Float[Array, "graph node width"], mask: Bool[Array, "graph node"]) -> Array:
        shape = x.shape[-1:]
        running = self.variable("batch_stats", "moments", lambda: jnp.stack([jnp.zeros(shape), jnp.ones(shape)]))
        mean, variance = running.value
        if self.training:
            rows, weight = x.reshape(-1, *shape), mask.ravel().astype(x.dtype)
            sums = weight.sum(), *(jnp.dot(weight, v, precision="highest") for v in (rows, rows * rows))
            count, first, second = jax.lax.psum(sums, self.axis_name) if self.axis_name else sums
            mean = first / jnp.maximum(count, 1)
            variance = jnp.maximum(second / jnp.maximum(count, 1) - mean**2, 0)
            running.value += (1 - self.momentum) * (count > 1) * (jnp.stack([mean, variance]) - running.value)
        scale = self.param("scale", nn.initializers.ones, shape) * jax.lax.rsqrt(variance + 1e-5)
        return x * scale + (self.param("bias", nn.initializers.zeros, shape) - mean * scale)


class Network(nn.Module):
    """The paper's GraphSAGE network (table 5). The baselines replace its `convolve` or its `embed`.

    `keys`, one for each graph, are for neighbour sampling; without them there is none.
    """

    width: int
    layers: int
    nodes: int
    neighbours: int | None = None
    training: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, graphs: jraph.GraphsTuple, keys: PRNGKeyArray | None = None) -> Float[Array, "graph 3"]:
        blocks = to_blocks(graphs, self.nodes)
        # Zero at first, so that training starts from the uncorrected position.
        correction = nn.Dense(3, kernel_init=nn.initializers.zeros, name="head")(self.embed(blocks, keys))
        return UNIT_M * correction * blocks.mask.any(-1, keepdims=True)

    def embed(self, blocks: Blocks, keys: PRNGKeyArray | None) -> Float[Array, "graph width"]:
        """A vector for each graph: the mean over its nodes after every layer of `convolve`."""
        # No bias comes before a batch norm, which would remove it and leave Adam only rounding errors to follow.
        x = _dense(self.width, blocks.nodes, "input", use_bias=False)
        for layer in range(self.layers):
            adjacency = blocks.adjacency
            if self.neighbours and keys is not None:
                layer_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, layer)
                adjacency = sample_neighbours(adjacency, self.neighbours, layer_keys)
            x = self.convolve(x, adjacency, blocks.mask)
        share = blocks.mask / jnp.maximum(blocks.mask.sum(-1, keepdims=True), 1)
        return jnp.einsum("gn,gnw->gw", share.astype(x.dtype), x)

    @nn.nowrap
    def convolve(self, x: Array, adjacency: Array, mask: Array) -> Array:
        """One layer of message passing."""
        return self.activate(SAGEConv(self.width, use_bias=False)(x, adjacency), mask)

    def activate(self, x: Array, mask: Array) -> Array:
        """Batch norm, then ReLU."""
        return nn.relu(MaskedBatchNorm(self.training, self.axis_name)(x, mask))


class GIN(Network):
    """A graph isomorphism network (Xu et al., 2019), with ε = 0."""

    @nn.nowrap
    def convolve(self, x: Array, adjacency: Array, mask: Array) -> Array:
        x = self.activate(_dense(self.width, x + adjacency @ x, use_bias=False), mask)
        return nn.relu(_dense(self.width, x))


class SetTransformer(Network):
    """Self-attention among the satellites, then pooling by attention (Kanhere et al., 2022). It uses no edges."""

    def embed(self, blocks: Blocks, keys: PRNGKeyArray | None) -> Array:
        def attend(query: Array, x: Array) -> Array:
            attention = nn.MultiHeadDotProductAttention(
                _HEADS, qkv_features=self.width // _HEADS * _HEADS, use_bias=False
            )
            y = nn.LayerNorm()(query + attention(query, x, mask=blocks.mask[:, None, None, :]))
            return nn.LayerNorm()(y + _dense(self.width, nn.relu(_dense(2 * self.width, y))))

        x = nn.leaky_relu(_dense(self.width, blocks.nodes, "input"))
        for _ in range(self.layers):
            x = attend(x, x)
        seed = self.param("seed", nn.initializers.normal(1.0), (self.width,))
        pooled = attend(jnp.broadcast_to(seed, (len(x), 1, self.width)), x)[:, 0]
        return nn.relu(_dense(self.width, pooled))
