"""The trained auto-encoder, and the linear baseline that shares its methods."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float

from gnssjax.autoencoder.contexts import Normalisation, values_of
from gnssjax.autoencoder.network import Recipe, network_of
from gnssjax.autoencoder.novelty import Calibration, Novelty
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats
from gnssjax.io.files import PathLike

_CHUNK = 2048  # rows in a call, so that one compilation serves tables of every length


def latent_columns(count: int = 2) -> list[str]:
    return [f"latent_{number + 1}" for number in range(count)]


def _in_chunks(function: Callable[[np.ndarray], Array], values: Floats) -> Floats:
    padded = np.zeros((len(values) // _CHUNK * _CHUNK + _CHUNK, values.shape[1]), np.float32)
    padded[: len(values)] = np.nan_to_num(values)
    result = np.concatenate([function(chunk) for chunk in np.split(padded, len(padded) // _CHUNK)], dtype=np.float64)
    return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, result[: len(values)])


class Codec(eqx.Module):
    """A map to latent coordinates and back. A row that lacks a feature gives NaN."""

    features: tuple[str, ...] = eqx.field(static=True)
    normalisation: Normalisation

    @abstractmethod
    def to_latent(self, normalised: Float[ArrayLike, "... feature"]) -> Float[Array, "... latent"]:
        """The encoder, as a pure function of normalised values."""

    @abstractmethod
    def from_latent(self, latent: Float[ArrayLike, "... latent"]) -> Float[Array, "... feature"]:
        """The decoder, as a pure function that gives normalised values."""

    def encode(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each row's coordinates, `latent_1` and `latent_2`."""
        latent = _in_chunks(self.to_latent, self.normalisation.apply(values_of(table, self.features)))
        return pd.DataFrame(latent, table.index, latent_columns(latent.shape[1]))

    def decode(self, latent: pd.DataFrame | Floats) -> pd.DataFrame:
        """The features, in their own units, that latent coordinates stand for."""
        values = self.normalisation.undo(_in_chunks(self.from_latent, np.atleast_2d(np.asarray(latent, np.float64))))
        return pd.DataFrame(values, latent.index if isinstance(latent, pd.DataFrame) else None, list(self.features))

    def reconstruct(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each row's features after encoding and decoding, in the table's own units."""
        return self.decode(self.encode(table))

    def residuals(self, values: Floats) -> Floats:
        """Rows of features in their own units less their reconstructions, in standard deviations."""
        normalised = self.normalisation.apply(values)
        return normalised - _in_chunks(lambda chunk: self.from_latent(self.to_latent(chunk)), normalised)

    def error(self, table: pd.DataFrame) -> Floats:
        """Each row's mean absolute reconstruction error, in standard deviations."""
        return np.abs(self.residuals(values_of(table, self.features))).mean(axis=1)


class PCA(Codec):
    """Projection on the leading principal components of the normalised features."""

    components: Floats  # [latent, feature]
    centre: Floats

    def to_latent(self, normalised: Float[ArrayLike, "... feature"]) -> Float[Array, "... latent"]:
        return jnp.matmul(jnp.subtract(normalised, self.centre), self.components.T, precision="highest")

    def from_latent(self, latent: Float[ArrayLike, "... latent"]) -> Float[Array, "... feature"]:
        return jnp.matmul(latent, self.components, precision="highest") + self.centre


@partial(jax.jit, static_argnums=(0, 1))
def _apply(network: Any, method: str, params: Any, values: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return network.apply({"params": params}, values, method=method)


class AutoEncoder(Codec):
    """What `fit` returns. It is a pytree.

    Attributes:
        calibration: errors of left-out arcs, or of left-out stations after `calibrate`.
        reference: latent points of some training rows, to plot others against. The rows themselves are not kept.
        stations: the names of the stations that it was trained on.
        calibrated_on: "arcs" or "stations".
        observables: the pairs of signals that it was trained on, where known.
    """

    recipe: Recipe = eqx.field(static=True)
    params: Any
    calibration: Calibration
    reference: np.ndarray
    stations: tuple[str, ...] = eqx.field(static=True)
    calibrated_on: str = eqx.field(static=True, default="arcs")
    observables: tuple[tuple[str, ...], ...] = eqx.field(static=True, default=())

    def to_latent(self, normalised: Float[ArrayLike, "... feature"]) -> Float[Array, "... latent"]:
        return _apply(network_of(self.recipe, len(self.features)), "encode", self.params, normalised)

    def from_latent(self, latent: Float[ArrayLike, "... latent"]) -> Float[Array, "... feature"]:
        return _apply(network_of(self.recipe, len(self.features)), "decode", self.params, latent)

    def sample_novelty(self, table: pd.DataFrame) -> Floats:
        """For each row, the share of familiar samples that are reconstructed better. It is uniform for such samples."""
        return self.calibration.percentile(self.error(table))

    def novelty(self, table: pd.DataFrame) -> Novelty:
        """Whether the table as a whole is unlike what the model was trained on."""
        errors = self.error(table)
        if np.isnan(errors).all():
            raise InputError(f"No row has all of {', '.join(self.features)}. Give a table with some that do.")
        return self.calibration.judge(errors[~np.isnan(errors)])

    def save(self, path: PathLike) -> None:
        """Write the model, for `gnssjax.load`."""
        from gnssjax.autoencoder.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return f"AutoEncoder({', '.join(self.features)}; trained on {', '.join(self.stations)}; {self.recipe})"
