"""From one signal's rows to its `Surface`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from gnssjax.exceptions import InputError
from gnssjax.regression.axes import Axis, lattice_of, thinned
from gnssjax.regression.correlation import Sequences, design_effects, order_arcs
from gnssjax.regression.families import Family
from gnssjax.regression.hierarchy import prior_means, prior_shapes
from gnssjax.regression.lattice import Floats
from gnssjax.regression.mode import Mode, Problem, find_mode
from gnssjax.regression.surface import Surface, conservative, covered_cells
from gnssjax.regression.svi import run_svi
from gnssjax.regression.tiles import make_tiles

_FARTHEST = 1e6  # spreads from the centre; a response beyond is held here, where float32 can still square it twice
_ROUGH_TILES = 4  # a cell, for the first climb
_FIRST_TAU_SQUARED = 5.0


def standardisation(y: Floats) -> tuple[float, float]:
    """The median, and the median absolute deviation as a normal's standard deviation."""
    sample = thinned(y)
    centre = float(np.median(sample))
    spread = float(np.median(np.abs(sample - centre)) / special.ndtri(0.75))
    if spread <= 1e-14 * abs(centre):
        raise InputError(f"More than half of the responses equal {centre:g}, so they have no spread. Check the column.")
    return centre, spread


def _discount(problem: Problem, mode: Mode, tiled_rows: np.ndarray, arcs: Sequences) -> tuple[Problem, Mode]:
    """Weigh the rows down by their correlation. A smoother fit shows more of it, so repeat until it settles."""
    for _ in range(5):
        mode = find_mode(problem, mode.expansion.weights + mode.step, mode.tau_squared, rough=True)
        scores = np.empty((len(mode.step), problem.tiles.count.sum()), np.float32)
        tiled = np.concatenate(mode.expansion.scores)[: len(tiled_rows)]
        real = np.arange(tiled_rows.shape[1]) < problem.tiles.count[:, None]
        scores[:, tiled_rows[real]] = tiled.swapaxes(0, 1)[:, real]
        effects = design_effects(arcs, scores, mode.freedom)
        row_weights = np.minimum(1 / np.array([effects.max(), effects[1:].max()]), problem.row_weights)
        if np.all(row_weights > 0.9 * np.array(problem.row_weights)):
            break
        problem = problem._replace(row_weights=tuple(row_weights.tolist()))
    return problem, mode


def fit_surface(
    family: Family,
    axes: tuple[Axis, ...],
    covariates: Sequence[Floats],
    y: Floats,
    *,
    arc: np.ndarray | None,
    time: Floats | None,
    prior_factors: Floats,
    rng: np.random.Generator,
) -> Surface:
    """Fit finite rows that lie on the axes. `arc` holds small whole numbers."""
    lattice = lattice_of(axes)
    y = family.unwrap(y)
    centre, spread = standardisation(y)
    positions = [axis.position(x) for axis, x in zip(axes, covariates, strict=True)]
    tiles, tiled_rows = make_tiles(lattice, positions, np.clip((y - centre) / spread, -_FARTHEST, _FARTHEST))
    arcs = None if arc is None else order_arcs(lattice, positions, arc, time)
    del positions

    problem = Problem(family, lattice, spread, tiles, prior_shapes(family) * prior_factors)
    flat = np.repeat(prior_means(family)[:, None], lattice.size, axis=1)
    few = problem._replace(tiles=tiles.thinned(_ROUGH_TILES))
    mode = find_mode(few, flat, np.full(len(flat), _FIRST_TAU_SQUARED), rough=True)
    if arcs is not None:
        problem, mode = _discount(problem, mode, tiled_rows, arcs)
    mode = find_mode(problem, mode.expansion.weights + mode.step, mode.tau_squared)
    posterior = run_svi(problem, mode, rng)

    # The splines sum to one, so the response's units can be put back into the weights.
    mean, units = posterior.mean.copy(), np.ones(posterior.mean.shape)
    mean[0], mean[1], units[0] = centre + spread * mean[0], mean[1] + np.log(spread), spread
    rows_in_cell = np.bincount(tiles.cell, tiles.count, np.prod(lattice.cells))
    everywhere = Surface(
        axes=axes,
        mean=mean,
        covariance=posterior.covariance * units.reshape(-1, 1) * units.reshape(1, -1),
        support=np.ones(lattice.cells, bool),
        fallback=np.zeros((3, len(mean))),
        tau_squared=posterior.tau_squared,
        centre=centre,
        spread=spread,
        rows=len(y),
        effective_rows=len(y) * problem.row_weights[0],
        typical=np.zeros(len(mean)),
        steps=posterior.steps,
    )
    support = covered_cells(lattice, rows_in_cell)
    # A few rows of every cell stand for all the places where the model will be used.
    first_tiles = np.unique(tiles.cell, return_index=True)[1]
    first_tiles = first_tiles[support.ravel()[tiles.cell[first_tiles]] | ~support.any()]
    seen = tiled_rows[first_tiles, ::8].ravel()
    bands, _ = everywhere.predictors([x[seen] for x in covariates], 0.99)
    middle, _ = everywhere.predictors([np.median(thinned(x), keepdims=True) for x in covariates], None)
    typical = np.ravel(family.natural(middle[0]))
    return replace(everywhere, support=support, fallback=conservative(family, bands), typical=typical)
