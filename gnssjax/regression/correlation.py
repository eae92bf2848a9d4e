"""How much correlation along arcs reduces the information in the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnssjax.regression.lattice import Floats, Lattice

_MOST_ROWS = 200_000
_NEAR_CELLS = 2.0  # rows much farther apart than this on the lattice inform different weights
_FEWEST_EFFECTIVE_ROWS = 10


class Sequences(NamedTuple):
    """Rows in order of arc and time."""

    rows: np.ndarray
    arc: np.ndarray
    positions: Floats  # (axis, row); a ring is laid out in a plane


def order_arcs(lattice: Lattice, positions: Sequence[Floats], arc: np.ndarray, time: Floats | None) -> Sequences:
    """Whole arcs, evenly picked if there are more rows than the estimate needs. Without `time`, rows are in order."""
    lengths = np.bincount(arc)
    present = np.flatnonzero(lengths)
    picked = np.zeros(len(lengths), bool)
    picked[present[:: -(-len(arc) // _MOST_ROWS)]] = True
    rows = np.flatnonzero(picked[arc])
    rows = rows[np.lexsort([arc[rows]] if time is None else [time[rows], arc[rows]])][: 2 * _MOST_ROWS]
    laid_out = []
    for position, cells, ring in zip(positions, lattice.cells, lattice.periodic, strict=True):
        radius = cells / (2 * np.pi)
        laid_out += [radius * f(position[rows] / radius) for f in (np.cos, np.sin)] if ring else [position[rows]]
    return Sequences(rows, arc[rows], np.array(laid_out, np.float32))


def design_effects(sequences: Sequences, scores: np.ndarray, freedom: Floats) -> Floats:
    """For each parameter, the number of rows that tell as much as one independent row.

    It is the integrated autocorrelation of each row's score (parameter, row), up to the first lag where that is no
    longer positive. A pair of rows counts only as far as the two lie near each other on the lattice.
    """
    total = scores.shape[1]
    scores = scores[:, sequences.rows]
    count, arc, positions = scores.shape[1], sequences.arc, sequences.positions
    power = np.einsum("kr,kr->k", scores, scores)
    lags, heights, positive = [0], [np.ones(len(scores))], np.ones(len(scores), bool)
    while positive.any() and lags[-1] < count // 2:
        lag = max(lags[-1] + 1, int(1.3 * lags[-1]))
        apart = np.sum((positions[:, lag:] - positions[:, :-lag]) ** 2, axis=0)
        near = np.exp(apart / (-2 * _NEAR_CELLS**2)) * (arc[lag:] == arc[:-lag])
        height = np.einsum("kr,kr->k", scores[:, lag:] * near, scores[:, :-lag]) / power
        positive &= height > (2 / np.sqrt(count) if lag == 1 else 0)
        lags.append(lag)
        heights.append(height * positive)
    effect = 2 * np.trapezoid(heights, lags, axis=0)
    # The fitted splines absorb part of the slow errors, as a fitted mean shrinks a sample's variance.
    effect /= 1 - np.minimum(2 * freedom * (effect - 1) / total, 0.5)
    return np.clip(effect, 1, max(total / _FEWEST_EFFECTIVE_ROWS, 1))
