"""Figures of the fitted splines."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from gnssjax.regression.axes import Axis
from gnssjax.regression.diagnostics.sample import Sample, sample_of
from gnssjax.regression.diagnostics.shapes import basis, surfaces
from gnssjax.regression.model import ErrorModel
from gnssjax.report import figures
from gnssjax.report.figures import BLUE, LIGHT_BLUE, ORANGE, covariate_axis, label, tidy

Truth = Callable[[pd.DataFrame], pd.DataFrame]
_POINTS = 31


def _spans_decades(grid: pd.DataFrame, name: str) -> bool:
    least, most = grid[f"{name}_low"][grid["inside"]].min(), grid[f"{name}_high"][grid["inside"]].max()
    return bool(name != "loc" and 0 < 30 * least < most)


def _lattice_panel(panel: Any, axes: Sequence[Axis]) -> list[np.ndarray]:
    """Label a 3D panel whose floor is measured in cells, and return the floor's grid."""
    for ruler, axis in zip((panel.xaxis, panel.yaxis), axes, strict=False):
        ticks = np.array(figures.round_values(axis))
        ticks = ticks[:: 2 if len(ticks) > 4 else 1]
        ruler.set_ticks(ticks * axis.cells / axis.high if axis.periodic else axis.position(ticks))
        ruler.set_ticklabels([f"{tick:g}" for tick in ticks])
    panel.set_xlabel(label(axes[0].name), fontsize=8.5, labelpad=-3)
    panel.set_ylabel(label(axes[1].name), fontsize=8.5, labelpad=-3)
    panel.zaxis.set_major_locator(MaxNLocator(5))
    panel.tick_params(labelsize=8, pad=-1)
    panel.tick_params(axis="z", pad=2)
    panel.view_init(26, -48)
    panel.set_box_aspect((1, 1, 0.75), zoom=0.9)
    for ruler in (panel.xaxis, panel.yaxis, panel.zaxis):
        ruler.set_pane_color("#f1f3f6")
        ruler.line.set_color(figures.GREY)
    panel.grid(False)
    return list(np.meshgrid(*(np.linspace(0, axis.cells, _POINTS) for axis in axes[:2]), indexing="ij"))


def _draw_surface(panel: Any, axes: Sequence[Axis], grid: pd.DataFrame, name: str, middle: pd.Series) -> None:
    floor, inside = _lattice_panel(panel, axes), grid["inside"].to_numpy().reshape(_POINTS, _POINTS)
    whole = inside[1:, 1:] & inside[1:, :-1] & inside[:-1, 1:] & inside[:-1, :-1]
    if not whole.any():
        panel.text2D(0.5, 0.5, "the rows cover no area", ha="center", transform=panel.transAxes)
        return
    corner = np.arange(_POINTS**2).reshape(_POINTS, _POINTS)[:-1, :-1][whole][:, None]
    triangles = np.concatenate([corner + np.array([0, side, _POINTS + 1]) for side in (1, _POINTS)])
    band, solid = {"color": LIGHT_BLUE, "alpha": 0.35, "shade": False}, {"cmap": "viridis", "antialiased": False}
    layers = [(grid[f"{name}_low"], band), (middle, solid), (grid[f"{name}_high"], band)]
    if _spans_decades(grid, name):  # 3D panels have no logarithmic scale
        layers = [(np.log10(values), look) for values, look in layers]
        panel.zaxis.set_major_locator(MaxNLocator(5, integer=True))
        panel.zaxis.set_major_formatter(lambda power, _: f"{10**power:.4g}")
    for order, (values, look) in enumerate(layers, start=3):
        height = values.where(grid["inside"], values[grid["inside"]].median()).to_numpy()
        x, y = (side.ravel() for side in floor)
        panel.plot_trisurf(x, y, height, triangles=triangles, linewidth=0, zorder=order, **look)


def draw_slice(panel: Axes, axis: Axis, line: pd.DataFrame, name: str, true: pd.DataFrame | None = None) -> None:
    """One parameter and its interval along a covariate."""
    x = line[axis.name]
    low, middle, high = (line[f"{name}{end}"].where(line["inside"]) for end in ("_low", "", "_high"))
    panel.fill_between(x, low, high, color=LIGHT_BLUE, linewidth=0, label="99% interval")
    panel.plot(x, middle, color=BLUE, label="estimate")
    if true is not None and name in true:
        panel.plot(x, np.where(line["inside"], true[name], np.nan), "--", color=ORANGE, label="truth")
    if _spans_decades(line, name):
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter(LogFormatter())
    covariate_axis(panel, "x", axis)


def plot_surfaces(
    model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None, truth: Truth | None = None
) -> Figure:
    """Each parameter's surface and slices, with 99% intervals, over the region that holds 99.9% of the rows.

    `truth` maps a table of covariates to the true parameters. With it, the coloured surface is the truth.
    """
    if not isinstance(table, Sample) and model.response not in table:
        table = table.assign(**{model.response: 0.0})  # only the covariates matter here
    sample = sample_of(model, table, signal)
    shapes, axes, names = surfaces(model, sample, points=_POINTS), sample.surface.axes, model.family.names
    heights = ([min(3.6, 10.4 / len(names))] if len(axes) > 1 else []) + [2.4] * len(axes)
    figure = figures.new_figure(sum(heights) + 0.4)
    figure.set_layout_engine("constrained", rect=(0, 0, 0.98, 1))  # the layout overlooks the labels of 3D panels
    layout = figure.add_gridspec(len(heights), len(names), height_ratios=heights)

    def true(grid: pd.DataFrame) -> pd.DataFrame | None:
        return None if truth is None else truth(grid[list(model.covariates)])

    def held(*varied: Axis) -> str:
        others = {axis.name: x for axis, x in zip(axes, sample.middle, strict=True) if axis not in varied}
        return f"at {figures.place(others)}".replace(", ", ",\n") if others else ""

    for column, name in enumerate(names):
        title = figures.parameter_label(name, model.response)
        if (grid := shapes.surface) is not None:
            panel = figure.add_subplot(layout[0, column], projection="3d", computed_zorder=False)
            known = true(grid)
            shown = grid[name] if known is None or name not in known else pd.Series(np.asarray(known[name]))
            _draw_surface(panel, axes, grid, name, shown)
            panel.set_anchor((0.2, 1.0))
            panel.set_title(f"{title}\n{held(*axes[:2])}".strip(), fontsize=10.5, y=0.97)
        for row, axis in enumerate(axes, start=len(heights) - len(axes)):
            panel = tidy(figure.add_subplot(layout[row, column]), ylabel=title)
            draw_slice(panel, axis, shapes.slices[axis.name], name, true(shapes.slices[axis.name]))
            panel.set_title(held(axis), loc="left", fontsize=9, color=figures.GREY, y=1)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_basis(model: ErrorModel, *, signal: str | None = None) -> Figure:
    """The B-splines of each covariate, and one of their tensor products."""
    axes, bases = model.surface(signal).axes, basis(model, signal=signal)
    count = len(axes) + (len(axes) > 1)
    figure = figures.new_figure(2.8)
    for place, axis in enumerate(axes, start=1):
        panel, splines = tidy(figure.add_subplot(1, count, place), title=f"{axis.knots} B-splines"), bases[axis.name]
        panel.plot(splines.index, splines.to_numpy(), color=BLUE, linewidth=0.9)
        panel.fill_between(splines.index, splines[axis.knots // 2], color=LIGHT_BLUE)
        covariate_axis(panel, "x", axis)
    if len(axes) > 1:
        solid: Any = figure.add_subplot(1, count, count, projection="3d")
        coarse = basis(model, signal=signal, points=_POINTS)
        product = np.outer(*(coarse[axis.name][axis.knots // 2] for axis in axes[:2]))
        solid.plot_surface(*_lattice_panel(solid, axes), product, cmap="viridis", linewidth=0, antialiased=False)
        solid.set_title("one tensor product", fontsize=10.5)
    return figure
