"""One signal's rows, with what every diagnostic needs of them, worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from gnssjax.exceptions import InputError
from gnssjax.io.columns import arc_numbers, numbers
from gnssjax.regression.axes import thinned
from gnssjax.regression.diagnostics.statistics import design_effects
from gnssjax.regression.families import Family
from gnssjax.regression.lattice import Floats
from gnssjax.regression.model import ErrorModel
from gnssjax.regression.surface import Surface

_FEWEST_CLUSTERS = 20
_SMALLEST = np.finfo(float).tiny
_ROUNDED_TAIL = 1e-9  # 1 - cdf has few digits left below this


def normal_scores(family: Family, y: Floats, parameters: Sequence[Floats]) -> Floats:
    """Φ⁻¹(F(y)), finite however far out `y` lies (within ±37.5)."""
    cdf = np.asarray(family.cdf(y, *parameters), np.float64)
    scores = special.ndtri(np.maximum(cdf, _SMALLEST))
    far = np.flatnonzero(cdf > 1 - _ROUNDED_TAIL)
    if len(far):
        loc, *others = (np.broadcast_to(parameter, y.shape)[far] for parameter in parameters)
        tail = np.maximum(1 - cdf[far], np.finfo(float).eps)
        if family.reach == np.inf:
            # Integrate the density over y = loc + distance * exp(u), in which even a power law decays exponentially.
            distance = y[far] - loc
            start = family.log_prob(y[far], loc, *others)
            rate = np.maximum((start - family.log_prob(loc + 1.001 * distance, loc, *others)) / np.log(1.001) - 1, 0.1)
            nodes, weights = (column[:, None] for column in special.roots_laguerre(8))
            beyond = distance * np.exp(nodes / rate)
            density = np.exp(np.asarray(family.log_prob(loc + beyond, loc, *others), np.float64) + nodes)
            tail = np.sum(weights * density * beyond, axis=0) / rate
        scores[far] = -special.ndtri(np.clip(tail, _SMALLEST, _ROUNDED_TAIL))
    return scores


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a table that belong to one signal and have the response and every covariate."""

    model: ErrorModel  # of this signal alone
    signal: str
    table: pd.DataFrame
    rows: np.ndarray  # positions in the table that they came from

    @property
    def surface(self) -> Surface:
        return self.model.surface()

    @cached_property
    def columns(self) -> list[Floats]:
        return [numbers(self.table, name) for name in self.model.covariates]

    @cached_property
    def positions(self) -> list[Floats]:
        """The covariates, in cells of the lattice."""
        return [axis.position(x) for axis, x in zip(self.surface.axes, self.columns, strict=True)]

    @cached_property
    def response(self) -> Floats:
        return numbers(self.table, self.model.response)

    @cached_property
    def _predicted(self) -> tuple[Floats, np.ndarray]:
        return self.model.predictors(self.table)

    @cached_property
    def parameters(self) -> list[Floats]:
        return self.model.family.natural(self._predicted[0][0])

    @property
    def supported(self) -> np.ndarray:
        return self._predicted[1]

    @cached_property
    def residuals(self) -> Floats:
        """Normalised quantile residuals."""
        return normal_scores(self.model.family, self.response, self.parameters)

    @cached_property
    def sequence(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows in order of arc and time, and their arcs. None if the table has no `arc`."""
        if "arc" not in self.table:
            return None
        arc = arc_numbers(self.table)
        order = np.lexsort([numbers(self.table, "gps_time_s"), arc] if "gps_time_s" in self.table else [arc])
        return order, arc[order]

    @cached_property
    def _clusters(self) -> np.ndarray | None:
        if self.sequence is None:
            return None
        order, arc = self.sequence
        along = np.arange(len(arc)) - np.searchsorted(arc, arc)
        cluster = np.empty_like(order)
        cluster[order] = np.cumsum(along % max(len(arc) // _FEWEST_CLUSTERS, 1) == 0)
        return cluster

    def clusters(self, rows: np.ndarray) -> np.ndarray | None:
        """Labels under which `rows` may be correlated: their arcs, cut into pieces if there are very few."""
        return None if self._clusters is None else self._clusters[rows]

    def design_effect(self, rows: np.ndarray) -> float:
        """How many of `rows` tell as much about their mean residual as one independent row."""
        values = np.clip(self.residuals[rows], -4, 4)[None]
        return design_effects(values, np.zeros(len(rows), int), self.clusters(rows), 1).item()

    @cached_property
    def middle(self) -> list[float]:
        """The covariates of the row nearest to the median of each."""
        positions = np.array([thinned(position) for position in self.positions])
        nearest = np.argmin(np.sum((positions - np.median(positions, axis=1, keepdims=True)) ** 2, axis=0))
        return [float(thinned(x)[nearest]) for x in self.columns]


def signal_samples(model: ErrorModel, table: pd.DataFrame, only: str | None = None) -> dict[str, Sample]:
    """A sample for each of the model's signals that has usable rows in `table`."""
    names = (model.response, *model.covariates)
    finite = np.logical_and.reduce([np.isfinite(numbers(table, name)) for name in names])
    samples = {}
    for signal, rows in model.split(table).items():
        if only in (None, signal) and finite[rows].any():
            rows = np.arange(len(table))[rows][finite[rows]]
            part = table if len(rows) == len(table) else table.iloc[rows]
            samples[signal] = Sample(model.only(signal), signal, part, rows)
    if not samples:
        raise InputError(
            f"The table has no row of {only or ' or '.join(model.surfaces)} with all of {', '.join(names)}. "
            "Give errors from the receiver that the model is of."
        )
    return samples


def sample_of(model: ErrorModel, table: pd.DataFrame | Sample, signal: str | None = None) -> Sample:
    """The sample of `signal`; by default, of the signal with the most rows. Any diagnostic takes it for `table`."""
    if isinstance(table, Sample):
        if table.surface not in model.surfaces.values() or signal not in (None, table.signal):
            raise InputError(f"The sample is of {table.signal} and the model that it was made with. Give the table.")
        return table
    if signal is not None:
        model.surface(signal)
    return max(signal_samples(model, table, signal).values(), key=lambda sample: len(sample.rows))
