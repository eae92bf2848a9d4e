"""The fitted surfaces and their basis, on grids (Dorahy et al., figures 3 and 5 to 7)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from gnssjax.regression.axes import thinned
from gnssjax.regression.diagnostics.sample import Sample, sample_of
from gnssjax.regression.lattice import Floats, cubics
from gnssjax.regression.model import ErrorModel

_STEPS = 4  # of the density's grid, to a cell of the lattice


class Shapes(NamedTuple):
    """Tables of covariates, the columns of `predict`, and `inside`: whether the point is in the dense region."""

    surface: pd.DataFrame | None  # a square grid over the first two covariates; the second runs fastest
    slices: dict[str, pd.DataFrame]  # along each covariate, with the others at a typical row's values


def _dense_region(sample: Sample, share: float) -> Callable[[Sequence[Floats]], np.ndarray]:
    """A test of whether positions lie where the rows' smoothed density is highest, a region with `share` of them."""
    lattice = sample.surface.lattice
    rows = [thinned(position) for position in sample.positions]
    counts = np.histogramdd(rows, [np.linspace(0, n, n * _STEPS + 1) for n in lattice.cells])[0]
    density = ndimage.gaussian_filter(counts, 1.5, mode=["wrap" if ring else "reflect" for ring in lattice.periodic])

    def at(positions: Sequence[Floats]) -> Floats:
        return ndimage.map_coordinates(density, np.array(positions) * _STEPS - 0.5, order=1, mode="nearest")

    least = np.quantile(at(rows), 1 - share)
    return lambda positions: at(positions) >= least


def surfaces(
    model: ErrorModel,
    table: pd.DataFrame | Sample,
    *,
    signal: str | None = None,
    level: float = 0.99,
    share: float = 0.999,
    points: int = 41,
) -> Shapes:
    """Each parameter and its interval at `level`, marked over the region that holds `share` of the rows."""
    sample = sample_of(model, table, signal)
    axes, dense = sample.surface.axes, _dense_region(sample, share)

    def over(varied: Sequence[int], count: int) -> pd.DataFrame:
        lines = [
            axis.value(np.linspace(0, axis.cells, count)) if k in varied else np.array([sample.middle[k]])
            for k, axis in enumerate(axes)
        ]
        columns = [mesh.ravel() for mesh in np.meshgrid(*lines, indexing="ij")]
        grid = pd.DataFrame(dict(zip(model.covariates, columns, strict=True)))
        predicted = sample.model.predict(grid, level)
        inside = dense([axis.position(x) for axis, x in zip(axes, columns, strict=True)]) & predicted["supported"]
        return pd.concat([grid, predicted], axis=1).assign(inside=inside)

    slices = {axis.name: over([k], 4 * points) for k, axis in enumerate(axes)}
    return Shapes(over([0, 1], points) if len(axes) > 1 else None, slices)


def basis(model: ErrorModel, *, signal: str | None = None, points: int = 201) -> dict[str, pd.DataFrame]:
    """For each covariate, its B-splines (a column each) at values of the covariate (the index)."""
    bases = {}
    for axis in model.surface(signal).axes:
        position = np.linspace(0, axis.cells, points)
        cell = np.minimum(position.astype(int), axis.cells - 1)
        values = np.zeros((points, axis.knots))
        values[np.arange(points), (cell + np.arange(4)[:, None]) % axis.knots] = cubics(position - cell)
        bases[axis.name] = pd.DataFrame(values, pd.Index(axis.value(position), name=axis.name))
    return bases
