"""Figures over covariate space: where the rows are, where the model fits, and where the prior matters."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gnssjax.regression import diagnostics
from gnssjax.regression.diagnostics import Bins, FitMap, Sample, Sensitivity
from gnssjax.regression.diagnostics.bins import make_bins
from gnssjax.regression.diagnostics.goodness import GRADES
from gnssjax.regression.model import ErrorModel
from gnssjax.report import figures
from gnssjax.report.figures import BLUE, GREY, ORANGE, covariate_axis, panels, tidy

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

GRADE_COLOURS = ("#5a9bd4", ORANGE, "#d5d9de")
# Title, colour map, its ends, and the ideal value. p-values are drawn as logarithms.
_MAPS = {
    "p_shape": ("Shapiro–Wilk, log₁₀ of median p", "viridis", -4, 0, np.log10(0.05)),
    "skewness": ("Skewness of residuals", "coolwarm", -0.6, 0.6, 0),
    "mean": ("Mean of residuals", "coolwarm", -0.3, 0.3, 0),
    "spread": ("Standard deviation of residuals", "coolwarm", 0.8, 1.2, 1),
}


def _draw_bins(panel: Axes, bins: Bins, values: np.ndarray, colours: ScalarMappable, base: float = 0) -> None:
    """Values as colours over two covariates, or as bars from `base` along one."""
    if len(bins.axes) == 1:
        edges = bins.edges[0]
        panel.bar(edges[:-1], values - base, np.diff(edges), base, align="edge", color=colours.to_rgba(values))
        panel.axhline(base, color=GREY, linewidth=0.8)
        panel.set_xlim(edges[0], edges[-1])
    else:
        panel.pcolormesh(*bins.edges, values.T, cmap=colours.cmap, norm=colours.norm)  # type: ignore[arg-type]
    for side, axis in zip("xy", bins.axes, strict=False):
        covariate_axis(panel, side, axis)


def _part(bins: Bins, kept: tuple[int, ...]) -> Bins:
    return Bins(tuple(bins.axes[k] for k in kept), tuple(bins.edges[k] for k in kept))


def plot_density(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Figure:
    """The number of rows along each covariate, and over each pair of them."""
    counts, bins = diagnostics.covariate_density(model, table, signal=signal)
    every = range(counts.ndim)
    views = [*itertools.combinations(every, 2), *itertools.combinations(every, 1)]
    figure, grid = panels(-(-len(views) // 3), min(len(views), 3), 3)
    for panel, kept in zip(grid.flat, views, strict=True):
        summed = counts.sum(axis=tuple(k for k in every if k not in kept))
        if len(kept) == 1:
            tidy(panel, title="Rows in bin").stairs(summed, bins.edges[kept[0]], fill=True, color=BLUE)
            covariate_axis(panel, "x", bins.axes[kept[0]])
        else:
            colours = ScalarMappable(LogNorm(1, max(summed.max(), 10)), "viridis")
            _draw_bins(
                tidy(panel, title="Rows in bin"), _part(bins, kept), np.where(summed > 0, summed, np.nan), colours
            )
            figure.colorbar(colours, ax=panel, format="{x:,.0f}")
    return figure


def _layers(fitted: FitMap) -> tuple[Bins, list[str]]:
    """The bins of the first two covariates, and a name for each bin of the third."""
    if len(fitted.bins.axes) < 3:
        return fitted.bins, [""]
    name = figures.label(fitted.bins.axes[2].name)
    ranges = itertools.pairwise(fitted.bins.edges[2])
    return _part(fitted.bins, (0, 1)), [f"\n{name} {low:.3g} to {high:.3g}" for low, high in ranges]


def draw_grades(panel: Axes, fitted: FitMap, layer: int | None = None) -> None:
    """Colour the bins by grade. With three covariates, `layer` is a bin of the third; by default the fullest."""
    bins, names = _layers(fitted)
    rows = fitted.values("rows").reshape(*bins.shape, -1)
    layer = int(rows.reshape(-1, len(names)).sum(axis=0).argmax()) if layer is None else layer
    rows, codes = rows[..., layer], fitted.table["grade"].cat.codes.to_numpy().reshape(rows.shape)[..., layer]
    colours = ScalarMappable(Normalize(-0.5, 2.5), ListedColormap(GRADE_COLOURS))
    tidy(panel, title="Grade" + names[layer])
    if rows.ndim == 1:
        edges = bins.edges[0]
        panel.bar(edges[:-1], rows, np.diff(edges), align="edge", color=colours.to_rgba(codes), edgecolor="white")
        covariate_axis(tidy(panel, ylabel="rows in bin"), "x", bins.axes[0])
    else:
        _draw_bins(panel, bins, np.where(rows > 0, codes, np.nan), colours)


def draw_fit_map(fitted: FitMap) -> Figure:
    """The figure of `plot_fit_map`, from a map already made."""
    bins, names = _layers(fitted)
    layered = len(names) > 1
    figure, grid = panels(5, len(names), 2.7) if layered else panels(2, 3, 3)
    for layer, name in enumerate(names):
        first, *others = grid[:, layer] if layered else grid.flat
        draw_grades(first, fitted, layer)
        for panel, (column, (title, cmap, low, high, ideal)) in zip(others, _MAPS.items(), strict=False):
            values = fitted.values(column).reshape(*bins.shape, -1)[..., layer]
            values = np.log10(np.maximum(values, 10.0**low)) if column == "p_shape" else values
            colours = ScalarMappable(Normalize(low, high), cmap)
            _draw_bins(tidy(panel, title=title + name), bins, values, colours, ideal)
            if len(bins.axes) == 1:
                panel.update_datalim([(bins.edges[0][0], low), (bins.edges[0][0], high)])
                panel.autoscale(axis="y")
            elif layer == len(names) - 1:
                figure.colorbar(colours, ax=panel).ax.axhline(ideal, color=figures.INK)
    keys = [
        Patch(color=colour, label=f"{grade}: {fitted.shares[grade]:.1%} of rows")
        for grade, colour in zip(GRADES, GRADE_COLOURS, strict=True)
    ]
    if layered:
        figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    else:
        grid[-1, -1].set_axis_off()
        grid[-1, -1].legend(handles=keys, loc="center", frameon=False, fontsize=12)
    return figure


def plot_fit_map(
    model: ErrorModel, table: pd.DataFrame | Sample, *, key: "PRNGKeyArray | int", signal: str | None = None
) -> Figure:
    """Each bin's grade, and its residuals' Shapiro-Wilk p-value, skewness, mean and standard deviation."""
    return draw_fit_map(diagnostics.fit_map(model, table, key=key, signal=signal))


def draw_sensitivity(sample: Sample, sensitivity: Sensitivity) -> Figure:
    """The figure of `plot_prior_sensitivity`, from refits already made."""
    model, changes, axes = sample.model, sensitivity.changes, sample.surface.axes[:2]
    columns = [changes[axis.name].to_numpy() for axis in axes]
    bins = make_bins(axes, columns, [24] * len(axes))
    group, rows = bins.locate(columns), bins.count(columns)
    figure, grid = panels(1, len(model.family.parameters), 3)
    for panel, parameter in zip(grid.flat, model.family.parameters, strict=True):
        mean = np.bincount(group, changes[parameter.name], len(rows)) / np.where(rows > 0, rows, np.nan)
        mean = mean.reshape(bins.shape) * (100 if parameter.positive else 1)
        colours = ScalarMappable(Normalize(0, np.nanmax(mean) or 1), "viridis")
        name = figures.words(parameter.name) + " (%)"
        name = name if parameter.positive else figures.parameter_label(parameter.name, model.response)
        _draw_bins(tidy(panel, title=f"Change in {name}"), bins, mean, colours)
        if len(axes) > 1:
            figure.colorbar(colours, ax=panel)
    return figure


def plot_prior_sensitivity(
    model: ErrorModel,
    table: pd.DataFrame | Sample,
    *,
    key: "PRNGKeyArray | int",
    signal: str | None = None,
    **options: Any,
) -> Figure:
    """How far each parameter moves when the prior changes. `options` go to `prior_sensitivity`."""
    sample = diagnostics.sample_of(model, table, signal)
    return draw_sensitivity(sample, diagnostics.prior_sensitivity(model, sample, key=key, **options))
