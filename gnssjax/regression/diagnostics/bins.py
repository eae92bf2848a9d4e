"""Rectangular bins over the covariates, and the density of rows in them (Dorahy et al., figure 1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gnssjax.regression.axes import Axis, thinned
from gnssjax.regression.diagnostics.sample import Sample, sample_of
from gnssjax.regression.lattice import Floats
from gnssjax.regression.model import ErrorModel


@dataclass(frozen=True, eq=False)
class Bins:
    """The edges on each axis, in the covariate's units. Bins count in C order."""

    axes: tuple[Axis, ...]
    edges: tuple[Floats, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def locate(self, columns: Sequence[Floats]) -> np.ndarray:
        """Each row's bin. Rows beyond the axes fall in the outer ones."""
        places = [
            np.searchsorted(edges[1:-1], _on_ring(axis, x), side="right")
            for axis, edges, x in zip(self.axes, self.edges, columns, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(places, self.shape))

    def count(self, columns: Sequence[Floats]) -> np.ndarray:
        return np.bincount(self.locate(columns), minlength=math.prod(self.shape))

    def frame(self) -> pd.DataFrame:
        """A row for each bin, with `NAME_from` and `NAME_to` for each covariate."""
        places = np.indices(self.shape).reshape(len(self.axes), -1)
        ends = {
            f"{axis.name}_{end}": edges[place + step]
            for axis, edges, place in zip(self.axes, self.edges, places, strict=True)
            for step, end in enumerate(("from", "to"))
        }
        return pd.DataFrame(ends)


def _on_ring(axis: Axis, x: Floats) -> Floats:
    return np.nan_to_num(x) % axis.high if axis.periodic else x


def make_bins(axes: tuple[Axis, ...], columns: Sequence[Floats], counts: Sequence[int]) -> Bins:
    """Up to `counts` bins, as even as the knots. A covariate in whole units gets edges between its values."""
    edges = []
    for axis, x, count in zip(axes, columns, counts, strict=True):
        even, values = axis.value(np.linspace(0, axis.cells, count + 1)), np.unique(_on_ring(axis, thinned(x)))
        if 1 < len(values) < len(x) / 20:
            between = (values[1:] + values[:-1]) / 2
            inner = between[np.abs(between - even[1:-1, None]).argmin(axis=1)]
            even = np.unique(np.clip([axis.low, *inner, axis.high], axis.low, axis.high))
        edges.append(even)
    return Bins(axes, tuple(edges))


def covariate_density(
    model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None, bins: int = 40
) -> tuple[np.ndarray, Bins]:
    """The number of rows in each bin, with a dimension for each covariate, and the bins."""
    sample = sample_of(model, table, signal)
    axes = sample.surface.axes
    on_axes = np.logical_and.reduce([axis.holds(x) for axis, x in zip(axes, sample.columns, strict=True)])
    grid = make_bins(axes, sample.columns, [bins] * len(axes))
    return grid.count([x[on_axes] for x in sample.columns]).reshape(grid.shape), grid
