"""Tables of one or several stations as arrays: features, normalisation, splits by arc and equal draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gnssjax.autoencoder.samples import FEATURES
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats, Indices
from gnssjax.io.columns import arc_numbers, numbers

FEWEST_ROWS = 50
VALIDATION_SHARE = 0.2
_FEWEST_ARCS = 5


class Normalisation(NamedTuple):
    """Each feature's mean and standard deviation."""

    mean: Floats
    spread: Floats

    def apply(self, values: Floats) -> Floats:
        return (values - self.mean) / self.spread

    def undo(self, values: Floats) -> Floats:
        return values * self.spread + self.mean


class Context(NamedTuple):
    """One station's complete rows, in their own units, split by arc."""

    training: Floats  # [row, feature]
    validation: Floats  # [row, feature]
    validation_arc: Indices  # [row]


def join_stations(stations: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The samples of several stations as one table, with their names in a column `station`."""
    if not stations:
        raise InputError("No station was given. Give the samples of at least one.")
    joined = pd.concat([table.assign(station=name) for name, table in stations.items()], ignore_index=True)
    joined.attrs = {"pairs": sorted({pair for table in stations.values() for pair in pairs_of(table)})}
    return joined


def pairs_of(table: pd.DataFrame) -> tuple[tuple[str, ...], ...]:
    """The pairs of observables that a table's samples were made from, where known."""
    single = [table.attrs["observables"]] if "observables" in table.attrs else []
    return tuple(map(tuple, table.attrs.get("pairs", single)))


def values_of(table: pd.DataFrame, columns: Sequence[str]) -> Floats:
    """The columns as [row, column], with NaN for what is missing or infinite."""
    if lacking := [name for name in columns if name in FEATURES and name not in table]:
        raise InputError(f"The table has no column {lacking}. `sample_table` makes them from a table of errors.")
    values = np.column_stack([numbers(table, name) for name in columns])
    return np.where(np.isfinite(values), values, np.nan)


def held_out(arc: Indices, share: float, rng: np.random.Generator) -> tuple[np.ndarray, Indices]:
    """A mask of the rows of about `share` of the arcs, and the arcs. If they are too few, ten stretches stand in."""
    labels, arc = np.unique(arc, return_inverse=True)
    if len(labels) < _FEWEST_ARCS:
        arc = np.arange(len(arc)) * 10 // len(arc)
    count = arc.max() + 1
    return rng.permutation(count)[arc] < max(round(share * count), 2), arc


def split_contexts(table: pd.DataFrame, features: Sequence[str], rng: np.random.Generator) -> dict[str, Context]:
    """A context for each value of `station`, or one named "all" without that column."""
    values, arc = values_of(table, features), arc_numbers(table)
    complete = ~np.isnan(values).any(axis=1)
    stations = table["station"].astype(str).fillna("") if "station" in table else pd.Series("all", table.index)
    station, names = pd.factorize(stations)
    contexts = {}
    for number, name in enumerate(names if len(table) else ["all"]):
        rows = np.flatnonzero(complete & (station == number))
        if len(rows) < FEWEST_ROWS:
            raise InputError(
                f"Only {len(rows)} rows{f' of {name}' if len(names) > 1 else ''} have all of {', '.join(features)}, "
                f"and {FEWEST_ROWS} are needed. Give a longer log, or other features."
            )
        held, own_arc = held_out(arc[rows], VALIDATION_SHARE, rng)
        contexts[name] = Context(values[rows[~held]], values[rows[held]], own_arc[held])
    return contexts


def equal_normalisation(parts: Sequence[Floats]) -> Normalisation:
    """Mean and standard deviation of a draw that takes equally from each part. A constant feature gets spread 1."""
    mean = np.mean([part.mean(axis=0) for part in parts], axis=0)
    spread = np.sqrt(np.mean([((part - mean) ** 2).mean(axis=0) for part in parts], axis=0))
    return Normalisation(mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0))


def draw_equally(parts: Sequence[Floats], count: int, rng: np.random.Generator) -> Floats:
    """`count` rows, as many from each part. A part repeats its rows only when it has too few."""
    shares = np.diff(np.linspace(0, count, len(parts) + 1).round().astype(int))
    drawn = [part[np.resize(rng.permutation(len(part)), share)] for part, share in zip(parts, shares, strict=True)]
    return rng.permutation(np.concatenate(drawn))
