"""The network and its training recipes (Barbero et al., 2026, section 2.2.2)."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Array, Float

from gnssjax.exceptions import InputError


@dataclass(frozen=True)
class Recipe:
    """The size of the network and how it is trained.

    Attributes:
        width, depth: of the linear layers between the two projections, in both encoder and decoder.
        latent: the number of latent coordinates.
        samples: the size of the training set, which is drawn equally from the stations.
        weight_decay: added to the gradient, as PyTorch's Adam does.
        annealed: warm up, decay by a cosine and clip the gradient. Otherwise the rate is constant.
        knee: residuals over this many standard deviations cost linearly (pseudo-Huber). None is the squared error.
    """

    width: int = 48
    depth: int = 4
    latent: int = 2
    samples: int = 2**18
    steps: int = 6000
    batch: int = 256
    learning_rate: float = 4e-3
    weight_decay: float = 0.0
    annealed: bool = True
    knee: float | None = 1.0

    def __post_init__(self) -> None:
        for name in ("width", "depth", "latent", "samples", "steps", "batch"):
            if not isinstance(value := getattr(self, name), int) or value < 1:
                raise InputError(f"A recipe's {name} must be a whole number of 1 or more, not {value!r}.")
        if not (self.learning_rate > 0 and self.weight_decay >= 0 and (self.knee is None or self.knee > 0)):
            raise InputError("A recipe needs a positive learning rate and knee, and a weight decay of 0 or more.")

    def optimiser(self) -> optax.GradientTransformation:
        decay = [optax.add_decayed_weights(self.weight_decay)] if self.weight_decay else []
        if not self.annealed:
            return optax.chain(*decay, optax.adam(self.learning_rate))
        rate = optax.warmup_cosine_decay_schedule(0.0, self.learning_rate, self.steps // 20, self.steps)
        return optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), *decay, optax.adam(rate, b2=0.99)))


RECIPES = {
    "default": Recipe(),
    # 100 epochs of 2 million samples. The paper gives no batch size.
    "paper": Recipe(
        256, 5, 2, 2_000_000, 200_000, 1000, learning_rate=1e-4, weight_decay=1e-3, annealed=False, knee=None
    ),
}


def get_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, str) and recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose {' or '.join(RECIPES)}, or give a Recipe.")
    return RECIPES[recipe] if isinstance(recipe, str) else recipe


class Coder(nn.Module):
    """Projection up, linear layers separated by ReLU, layer normalisation, projection down."""

    width: int
    depth: int
    outputs: int
    residual: bool

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        hidden = up = nn.Dense(self.width, name="up")(x)
        for number in range(self.depth):
            hidden = nn.Dense(self.width, name=f"layer_{number}")(nn.relu(hidden) if number else hidden)
        hidden = nn.LayerNorm(epsilon=1e-5, name="norm")(hidden + up if self.residual else hidden)
        return nn.Dense(self.outputs, name="down")(hidden)


class Network(nn.Module):
    """The encoder, which has a residual connection, and the decoder, which has none. Values are normalised."""

    features: int
    width: int
    depth: int
    latent: int

    def setup(self) -> None:
        self.encoder = Coder(self.width, self.depth, self.latent, residual=True)
        self.decoder = Coder(self.width, self.depth, self.features, residual=False)

    def encode(self, x: Float[Array, "... feature"]) -> Float[Array, "... latent"]:
        return self.encoder(x)

    def decode(self, z: Float[Array, "... latent"]) -> Float[Array, "... feature"]:
        return self.decoder(z)

    def __call__(self, x: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        return self.decode(self.encode(x))

    @nn.nowrap
    def initial_params(self, rng: np.random.Generator) -> dict[str, Any]:
        """Weights and biases uniform within 1/√inputs, as in PyTorch. Drawn on the host, they need no compilation."""

        def linear(inputs: int, outputs: int) -> dict[str, np.ndarray]:
            drawn = rng.uniform(-1, 1, (inputs + 1, outputs)).astype(np.float32) * inputs**-0.5
            return {"kernel": drawn[1:], "bias": drawn[0]}

        def coder(inputs: int, outputs: int) -> dict[str, Any]:
            layers = {f"layer_{number}": linear(self.width, self.width) for number in range(self.depth)}
            norm = {"scale": np.ones(self.width, np.float32), "bias": np.zeros(self.width, np.float32)}
            return {"up": linear(inputs, self.width), **layers, "norm": norm, "down": linear(self.width, outputs)}

        return {"encoder": coder(self.features, self.latent), "decoder": coder(self.latent, self.features)}


def network_of(recipe: Recipe, features: int) -> Network:
    return Network(features, recipe.width, recipe.depth, recipe.latent)
