"""A log of any length through a method: in overlapping pieces, so that memory does not grow with it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import NDArray

from gnssjax.positioning.epochs import Epochs, Values, lay_out

PIECE, OVERLAP = 2048, 768  # epochs that have measurements
_OUTAGE_STEPS = 2.5  # A gap of more than this many usual steps, and seconds, is an outage.
_MOST_FILLED = 300


class Result(NamedTuple):
    """What a method finds. From `solve_in_pieces`, a measurement's row takes the place of its epoch and lane."""

    offset_m: Float[Values, "epoch 3"]
    weight: Float[Values, "epoch lane kind"]
    delay_m: Float[Values, "epoch lane"] = None
    covariance_m2: Float[Values, "epoch 3 3"] = None  # the filter's own
    signs: Float[Values, "epoch sign"] = None  # of trouble, for the bounds


def fill_outages(measurements: pd.DataFrame, fixes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables with empty epochs where the log has none: at its usual step, but at most 300 to a gap."""
    time_s = fixes["gps_time_s"].to_numpy()
    step_s = np.diff(time_s)
    usual_s = np.maximum(pd.Series(step_s).rolling(9, min_periods=1).median().shift().to_numpy(), 1)
    gaps = np.flatnonzero(step_s > _OUTAGE_STEPS * usual_s)
    if not len(gaps):
        return measurements, fixes
    spacing_s = np.maximum(usual_s, step_s / _MOST_FILLED)
    added = [time_s[i] + spacing_s[i] * np.arange(1, round(step_s[i] / spacing_s[i])) for i in gaps]
    every_s = np.sort(np.concatenate([time_s, *added]))
    place = np.searchsorted(every_s, time_s)
    fixes = fixes.set_axis(place).reindex(range(len(every_s))).assign(gps_time_s=every_s)
    return measurements.assign(epoch=place[measurements["epoch"]]), fixes


def count_satellites(measurements: pd.DataFrame, n_epochs: int) -> NDArray[np.int64]:
    """The number of satellites at each epoch."""
    return measurements.groupby("epoch")["satellite"].nunique().reindex(range(n_epochs), fill_value=0).to_numpy()


def _spans(epoch: NDArray, n_epochs: int, forward_only: bool) -> Iterator[tuple[int, int, int, int]]:
    """Where each piece starts, where its kept part starts and ends, and where it ends."""
    edges = np.r_[0, np.unique(epoch)[1:], n_epochs]
    count, tail = len(edges) - 1, 0 if forward_only else OVERLAP // 2
    # Two pieces would cost as much as one of twice the size. Forward-only, the cuts must not depend on what is to come.
    size = PIECE if forward_only or count > 2 * PIECE else 2 * PIECE
    for first in range(0, max(count - OVERLAP, 1), size - OVERLAP):
        end = min(first + size, count)
        yield tuple(edges[[first, first and first + OVERLAP - tail, end - tail * (end < count), end]])


def solve_in_pieces(
    solve: Callable[[Epochs], Result],
    measurements: pd.DataFrame,
    time_s: NDArray[np.float64],
    reference_m: NDArray[np.float64],
    *,
    forward_only: bool,
) -> Result:
    """The result for every epoch and measurement. The measurements are in the order of their epochs."""
    epoch, parts = measurements["epoch"].to_numpy(), []
    for first, begin, stop, end in _spans(epoch, len(time_s), forward_only):
        rows = slice(*np.searchsorted(epoch, [first, end]))
        piece = measurements.iloc[rows].assign(epoch=epoch[rows] - first)
        epochs, lane = lay_out(piece, time_s[first:end], reference_m[first:end])
        result = jax.device_get(solve(epochs))._asdict()
        wanted = (epoch[rows] >= begin) & (epoch[rows] < stop)
        cells, span = (epoch[rows][wanted] - first, lane[wanted]), np.arange(begin, stop) - first
        taken = {
            name: x[cells if name in ("weight", "delay_m") else span] for name, x in result.items() if x is not None
        }
        parts.append(Result(**taken))
    return jax.tree.map(lambda *x: np.concatenate(x), *parts)
