"""From a table to an `AutoEncoder`, or to many at once."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from gnssjax.autoencoder.contexts import (
    Context,
    Normalisation,
    draw_equally,
    equal_normalisation,
    pairs_of,
    split_contexts,
)
from gnssjax.autoencoder.model import PCA, AutoEncoder
from gnssjax.autoencoder.network import Network, Recipe, get_recipe, network_of
from gnssjax.autoencoder.novelty import calibration_of
from gnssjax.autoencoder.samples import FEATURES
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats
from gnssjax.io.files import PathLike
from gnssjax.keys import as_key, numpy_generator
from gnssjax.training import Loss, Round, train

FEWEST_STATIONS = 4
_REFERENCE_ROWS, _CALIBRATION_ROWS, _ROUND_STEPS = 3000, 50_000, 500

Progress = Callable[[Round], Any] | None


def fit(
    table: pd.DataFrame,
    features: Sequence[str] | None = None,
    *,
    key: PRNGKeyArray | int,
    recipe: str | Recipe = "default",
    checkpoint: PathLike | None = None,
    progress: Progress = None,
) -> AutoEncoder:
    """Train an auto-encoder on the rows that have every feature.

    Each value of a `station` column counts equally, in normalisation and in training. A fifth of the arcs (of the
    rows, without an `arc` column) are kept out of training, and calibrate the novelty score.

    Args:
        features: numeric columns; by default the four of `sample_table`.
        key: a JAX key, or a whole number to make one from.
        recipe: "default", "paper" or a `Recipe`.
        checkpoint: a file to keep the run in, and to resume it from.
    """
    features, contexts, normalisation = prepare(table, features, key)
    (model,) = fit_many(contexts, [list(contexts)], features, normalisation, key, recipe, checkpoint, progress)
    return replace(model, observables=pairs_of(table))


def fit_pca(
    table: pd.DataFrame, features: Sequence[str] | None = None, *, key: PRNGKeyArray | int, components: int = 2
) -> PCA:
    """The linear baseline. With the same key it has the same training arcs and normalisation as `fit`."""
    features, contexts, normalisation = prepare(table, features, key)
    return pca_of([context.training for context in contexts.values()], features, normalisation, components)


def calibrate(
    model: AutoEncoder, table: pd.DataFrame, *, key: PRNGKeyArray | int, progress: Progress = None
) -> AutoEncoder:
    """The model with its novelty score calibrated for new stations, given the table that it was trained on.

    For each station a model is trained on all the others. Their errors are those to expect of a familiar kind of site.
    """
    contexts = split_contexts(table, model.features, numpy_generator(key))
    if len(contexts) < FEWEST_STATIONS:
        raise InputError(f"Calibration needs {FEWEST_STATIONS} stations or more, not {len(contexts)}. Add some.")
    others = [[other for other in contexts if other != name] for name in contexts]
    members = fit_many(contexts, others, model.features, model.normalisation, key, model.recipe, None, progress)
    errors = [_errors(member, np.concatenate(own[:2])) for member, own in zip(members, contexts.values(), strict=True)]
    pooled = draw_equally(errors, _CALIBRATION_ROWS, numpy_generator(key))
    calibration = calibration_of(pooled, np.array([each.mean() for each in errors]))
    return replace(model, calibration=calibration, calibrated_on="stations")


def prepare(
    table: pd.DataFrame, features: Sequence[str] | None, key: PRNGKeyArray | int
) -> tuple[tuple[str, ...], dict[str, Context], Normalisation]:
    """The checked features, each station split by arc, and the normalisation of the training arcs."""
    names = FEATURES if features is None else (features,) if isinstance(features, str) else tuple(features)
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"Give two or more different features, not {list(names)}.")
    contexts = split_contexts(table, names, numpy_generator(key))
    if lost := len(table) - sum(len(each.training) + len(each.validation) for each in contexts.values()):
        logging.getLogger(__name__).warning("Left out %s rows: a missing value", f"{lost:,}")
    return names, contexts, equal_normalisation([context.training for context in contexts.values()])


def pca_of(parts: Sequence[Floats], features: tuple[str, ...], normalisation: Normalisation, components: int) -> PCA:
    """Principal components of rows in their own units, each part weighing the same."""
    if not 1 <= components <= len(features):
        raise InputError(f"Give from 1 to {len(features)} components, not {components}.")
    parts = [normalisation.apply(part) for part in parts]
    centre = equal_normalisation(parts).mean
    covariance = np.mean([(part - centre).T @ (part - centre) / len(part) for part in parts], axis=0)
    return PCA(features, normalisation, np.linalg.eigh(covariance).eigenvectors.T[::-1][:components], centre)


def reconstruction_loss(network: Network, knee: float | None) -> Loss:
    """The training loss, for `gnssjax.training.train`."""

    def loss(params: Any, mutable: None, batch: Array, keys: PRNGKeyArray, axis_name: str | None) -> tuple[Array, None]:
        squares = (jnp.asarray(network.apply({"params": params}, batch)) - batch) ** 2
        return jnp.mean(squares if knee is None else jnp.sqrt(squares + knee**2) - knee), mutable

    return loss


def fit_many(
    contexts: Mapping[str, Context],
    training_sets: Sequence[Sequence[str]],
    features: tuple[str, ...],
    normalisation: Normalisation,
    key: PRNGKeyArray | int,
    recipe: str | Recipe = "default",
    checkpoint: PathLike | None = None,
    progress: Progress = None,
) -> list[AutoEncoder]:
    """A model for each list of station names, all trained together under `vmap` and on equally many samples."""
    recipe = get_recipe(recipe)
    network, rng, many = network_of(recipe, len(features)), numpy_generator(key), len(training_sets) > 1
    parts = [[contexts[name].training for name in names] for names in training_sets]
    data = np.stack([normalisation.apply(draw_equally(each, recipe.samples, rng)).astype("f4") for each in parts])
    starts = [network.initial_params(rng) for _ in training_sets]
    trained = train(
        reconstruction_loss(network, recipe.knee),
        recipe.optimiser(),
        jax.tree.map(lambda *each: np.stack(each), *starts) if many else starts[0],
        data if many else data[0],
        key=as_key(key),
        steps=recipe.steps,
        batch_size=recipe.batch,
        round_steps=_ROUND_STEPS,
        members=many,
        checkpoint=checkpoint,
        description=repr(recipe),
        progress=progress,
    )
    models = []
    for number, names in enumerate(training_sets):
        params = jax.tree.map(lambda x, n=number: x[n], trained.params) if many else trained.params
        blank = calibration_of(np.zeros(1), np.zeros(0))
        model = AutoEncoder(features, normalisation, recipe, params, blank, np.zeros(0), tuple(names))
        rows = normalisation.apply(draw_equally(parts[number], _REFERENCE_ROWS, rng))
        model = replace(model, reference=np.asarray(model.to_latent(rows)))
        models.append(_calibrated_on_arcs(model, [contexts[name] for name in names], rng))
    return models


def _errors(model: AutoEncoder, values: Floats) -> Floats:
    return np.abs(model.residuals(values)).mean(axis=1)


def _calibrated_on_arcs(model: AutoEncoder, contexts: Sequence[Context], rng: np.random.Generator) -> AutoEncoder:
    errors = [_errors(model, context.validation) for context in contexts]
    means = [pd.Series(e).groupby(c.validation_arc).mean().to_numpy() for e, c in zip(errors, contexts, strict=True)]
    pooled = draw_equally(errors, _CALIBRATION_ROWS, rng)
    return replace(model, calibration=calibration_of(pooled, np.concatenate(means)))
