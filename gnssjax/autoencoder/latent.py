"""Numbers for what a latent plot shows: smoothness, overlap, and agreement between two models."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray
from scipy.spatial import KDTree

from gnssjax.autoencoder.contexts import FEWEST_ROWS, held_out, values_of
from gnssjax.autoencoder.model import Codec
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats
from gnssjax.io.columns import arc_numbers
from gnssjax.keys import numpy_generator

_NEIGHBOURS, _MOST_ROWS = 25, 20_000


def _known(*parts: Floats) -> np.ndarray:
    known = np.isfinite(np.column_stack(parts).sum(axis=1))
    if known.sum() < FEWEST_ROWS:
        raise InputError(f"Only {known.sum()} rows have every column needed. Give {FEWEST_ROWS} or more.")
    return known


def smoothness(model: Codec, table: pd.DataFrame, column: str, *, key: PRNGKeyArray | int) -> float:
    """The share of a column's variance that its latent neighbours explain (R²): 1 is smooth, about 0 is no pattern.

    Neighbours come from other arcs, as those of the same arc would resemble a row whatever the model.
    """
    latent, values, rng = model.encode(table).to_numpy(), values_of(table, [column])[:, 0], numpy_generator(key)
    rows = np.flatnonzero(_known(latent, values))
    rows = np.sort(rng.permutation(rows)[:_MOST_ROWS])
    latent, values = latent[rows] / np.maximum(latent[rows].std(axis=0), 1e-12), values[rows]
    if values.min() == values.max():
        raise InputError(f"Column {column!r} is constant. Choose one that varies.")
    half, guess = held_out(arc_numbers(table)[rows], 0.5, rng)[0], np.empty(len(rows))
    for side in (half, ~half):
        near = KDTree(latent[~side]).query(latent[side], range(1, min(_NEIGHBOURS, np.sum(~side)) + 1))[1]
        guess[side] = values[~side][near].mean(axis=1)
    return float(1 - np.mean((values - guess) ** 2) / values.var())


def overlap(model: Codec, contexts: Mapping[str, pd.DataFrame], *, bins: int = 12) -> pd.DataFrame:
    """For each pair of contexts, the area under the lower of their latent densities: 1 is alike and 0 apart.

    The densities are histograms with `bins` quantile bins on each axis. Small tables overlap less than they should.
    """
    encoded = [model.encode(table).to_numpy() for table in contexts.values()]
    latents = [latent[_known(latent)] for latent in encoded]
    shared = np.eye(len(latents))
    for i, j in zip(*np.triu_indices(len(latents), 1), strict=True):
        edges = list(np.quantile(np.vstack([latents[i], latents[j]]), np.linspace(0, 1, bins + 1), axis=0).T)
        first, second = (np.histogramdd(latents[k], edges)[0] / len(latents[k]) for k in (i, j))
        shared[i, j] = shared[j, i] = np.minimum(first, second).sum()
    return pd.DataFrame(shared, list(contexts), list(contexts))


class Alignment(NamedTuple):
    """The affine map that best takes one model's latent coordinates to another's."""

    matrix: Floats
    offset: Floats
    agreement: float  # the share of the target's variance that the map explains

    def apply(self, latent: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(latent.to_numpy() @ self.matrix + self.offset, latent.index, latent.columns)


def align(model: Codec, target: Codec, table: pd.DataFrame) -> Alignment:
    """Align two latent spaces on the rows of `table`. The projections around them leave any affine map free."""
    source, goal = model.encode(table).to_numpy(), target.encode(table).to_numpy()
    if source.shape != goal.shape:
        raise InputError(f"The models have {source.shape[1]} and {goal.shape[1]} latent coordinates. Give two alike.")
    known = _known(source, goal)
    design, goal = np.column_stack([source[known], np.ones(known.sum())]), goal[known]
    solution = np.linalg.lstsq(design, goal)[0]
    unexplained = (goal - design @ solution).var(axis=0).sum() / goal.var(axis=0).sum()
    return Alignment(solution[:-1], solution[-1], float(1 - unexplained))
