"""Train a network, and its filter with it, on windows of drives that have truth."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.residuals import true_positions
from gnssjax.keys import as_key
from gnssjax.positioning.epochs import local_axes
from gnssjax.positioning.mohanty.features import pad_epochs
from gnssjax.positioning.mohanty.model import NetworkModel, prepare
from gnssjax.positioning.mohanty.pipeline import Architecture, Windows, initial_weights, window_loss
from gnssjax.training import draw_rows, train

PASSES = 11  # over the data, unless steps are given (table 4)
_ROUNDS = 10
_WEIGHT_DECAY = 5e-4
_NOISE_RATE = 30  # times the network's: the logs of Q and R have much further to go than a weight
_FARTHEST_M = 1000.0  # A starting position this far from the truth teaches nothing.


class Example(NamedTuple):
    """A whole recording with its truth, as `make_examples` lays it out."""

    epochs: Windows
    forward_only: bool


def make_examples(
    architecture: Architecture, measurements: pd.DataFrame, fixes: pd.DataFrame, truth: pd.DataFrame
) -> list[Example]:
    """A recording as training data. For `gin` there are two: about the tuned filter, and about its smoother."""
    true_m, examples = true_positions(fixes, truth), []
    for forward_only in (True, False) if architecture.name == "gin" else (True,):
        inputs, start_m = prepare(architecture, measurements, fixes, forward_only=forward_only)
        target_m = np.einsum("nij,nj->ni", local_axes(start_m), true_m - start_m)
        usable = inputs.has_fix & (np.linalg.norm(target_m, axis=1) < _FARTHEST_M)
        known = usable[:, None] & np.array([True, True, truth["height_m"].notna().any()])
        if not known.any():
            raise InputError("The truth is never at the time and place of a fix. Give the truth of this recording.")
        target_m = np.where(known, target_m, 0).astype(np.float32)
        # Every recording counts alike on every axis, or a street canyon's heights would drown all else.
        square_m2 = np.sum(target_m**2, 0) / np.maximum(known.sum(0), 1)
        weight = known / (np.r_[[square_m2[:2].mean()] * 2, square_m2[2]] + 1)
        examples.append(Example(Windows(inputs, target_m, weight.astype(np.float32)), forward_only))
    return examples


def horizontal_error_m(model: NetworkModel, examples: Sequence[Example]) -> float:
    """The geometric mean, over whole recordings, of the mean horizontal error."""
    means = []
    for (inputs, target_m, weight), forward_only in examples:
        error_m = model.offsets(inputs, forward_only=forward_only) - target_m
        means.append(np.hypot(*error_m[np.asarray(weight)[:, 0] > 0, :2].T).mean())
    return float(np.exp(np.mean(np.log(means))))


def make_optimizer(learning_rate: float = 1e-3) -> optax.GradientTransformation:
    """Adam with the paper's weight decay, which spares Q and R, after clipping."""
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.add_decayed_weights(_WEIGHT_DECAY, {"network": True, "noise": False}),
        optax.adam(learning_rate),
        optax.masked(optax.scale(_NOISE_RATE), {"network": False, "noise": True}),
    )


def _join(examples: Sequence[Example], window: int) -> tuple[Windows, NDArray[np.int32]]:
    """All recordings end to end, and the first epoch of every window that lies within one and has some truth."""
    parts, firsts, count = [], [], 0
    for example in examples:
        size = np.size(example.epochs.inputs.step_s)
        part = pad_epochs(example.epochs, max(size, window))
        part.inputs.satellites.system[size:] = -1
        firsts.append(count + np.flatnonzero(np.convolve(part.weight[:, 0] > 0, np.ones(window), "valid")))
        parts.append(part)
        count += len(part.weight)
    joined = jax.tree.map(lambda *x: np.concatenate(x), *parts)
    # Places that no epoch fills would change nothing but the time taken.
    used = np.flatnonzero((joined.inputs.satellites.system >= 0).any(0)).max(initial=3) + 1
    inputs = joined.inputs._replace(satellites=jax.tree.map(lambda x: x[:, :used], joined.inputs.satellites))
    return joined._replace(inputs=inputs), np.concatenate(firsts).astype(np.int32)


def _draw_windows(window: int, data: tuple[Windows, Array], key: PRNGKeyArray, batch_size: int) -> Windows:
    """Windows at random, each turned to a random heading so that no site's own sky or streets can be memorised."""
    rows_key, turn_key = jax.random.split(key)
    rows = draw_rows(data[1], rows_key, batch_size)[:, None] + jnp.arange(window)
    inputs, target_m, weight = jax.tree.map(lambda x: x[rows], data[0])
    turn = jnp.exp(2j * jnp.pi * jax.random.uniform(turn_key, (batch_size,)))

    def turned(vectors: Array) -> Array:
        level = (vectors[..., 0] + 1j * vectors[..., 1]) * turn.reshape(-1, *[1] * (vectors.ndim - 2))
        return jnp.stack([level.real, level.imag, vectors[..., 2]], -1)

    satellites = inputs.satellites._replace(sight=turned(inputs.satellites.sight))
    return Windows(inputs._replace(satellites=satellites, control_m=turned(inputs.control_m)), turned(target_m), weight)


def fit(
    architecture: Architecture,
    training: Sequence[Example],
    validation: Sequence[Example] = (),
    *,
    key: PRNGKeyArray | int,
    steps: int | None = None,
    batch_size: int = 16,
    window: int = 32,
    learning_rate: float = 1e-3,
    **options: Any,
) -> NetworkModel:
    """Train on batches of `batch_size` windows of `window` epochs, and keep the weights that validate best.

    `options` go to `gnssjax.training.train`: `checkpoint`, `devices` and `progress`.
    """
    if not training:
        raise InputError("There is no recording to train on. Give at least one that is not kept for validation.")
    if min(batch_size, window) < 1 or not 0 < learning_rate < np.inf:
        raise InputError("The batch size, the window and the learning rate must be positive.")
    start_key, train_key = jax.random.split(as_key(key))
    params, statistics = initial_weights(architecture, start_key)
    data = _join(training, window)
    steps = -(-PASSES * np.size(data[0].inputs.step_s) // (batch_size * window)) if steps is None else steps

    def validate(params: Any, statistics: Any) -> float:
        return horizontal_error_m(NetworkModel(architecture, params, statistics), validation)

    sizes = [np.size(example.epochs.weight) for example in validation]
    run = train(
        partial(window_loss, replace(architecture, nodes=np.shape(data[0].inputs.satellites.system)[1])),
        make_optimizer(learning_rate),
        params,
        data,
        key=train_key,
        steps=steps,
        batch_size=batch_size,
        mutable=statistics,
        draw=partial(_draw_windows, window),
        validate=validate if validation else None,
        round_steps=min(-(-steps // _ROUNDS), 500),
        description=f"{architecture} {window} {learning_rate} {sizes}",
        **options,
    )
    record = {
        "steps": steps,
        "best_step": int(run.best_step),
        "validation_m": float(run.best_validation) if validation else None,
    }
    return NetworkModel(architecture, run.params, run.mutable, record)
