"""Figures of the errors' distribution against the model's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnssjax.regression import diagnostics
from gnssjax.regression.diagnostics import Comparison, Sample
from gnssjax.regression.model import ErrorModel
from gnssjax.report import figures
from gnssjax.report.figures import BLUE, GREY, INK, LIGHT_BLUE, ORANGE, PALE, label, panels, tidy

_RESIDUAL = "normalised quantile residual"


def draw_qq(panel: Axes, comparison: Comparison) -> None:
    """A detrended q-q plot. Points outside the band are orange, and those off the panel are triangles on its edge."""
    qq = comparison.detrended_qq()
    reach = np.quantile(np.maximum(-qq["low"], qq["high"]), 0.75) * 1.5
    reach = max(reach, 1.2 * qq["deviation"].abs().quantile(0.85))
    panel.fill_between(qq["quantile"], qq["low"], qq["high"], color=LIGHT_BLUE, alpha=0.6, linewidth=0)
    panel.axhline(0, color=BLUE, linewidth=0.8)
    x, y = qq["quantile"].to_numpy(), qq["deviation"].to_numpy()
    colours = np.where(qq["deviation"].between(qq["low"], qq["high"]), INK, ORANGE)
    for marker, size, shown in ((".", 16, np.abs(y) <= reach), ("^", 22, y > reach), ("v", 22, y < -reach)):
        if shown.any():
            panel.scatter(x[shown], y[shown].clip(-reach, reach), size, colours[shown], marker=marker, linewidths=0)
    panel.set_ylim(-1.06 * reach, 1.06 * reach)


def _draw_histogram(panel: Axes, comparison: Comparison, name: str, normal: Comparison | None = None) -> None:
    bars = comparison.histogram()
    edges = np.append(bars["from"], bars["to"].iloc[-1])
    x = np.linspace(edges[0], edges[-1], 300)
    panel.stairs(bars["observed"], edges, fill=True, facecolor=PALE, edgecolor=GREY, linewidth=0.6, label="observed")
    panel.plot(x, comparison.density(x), color=BLUE, label=name)
    if normal:
        panel.plot(x, normal.density(x), "--", color=ORANGE, label="fitted normal")
    panel.legend(frameon=False, fontsize=9, loc="upper right", handlelength=1.2)
    panel.set_ylim(0, 1.2 * panel.get_ylim()[1])


def _draw_folded(panel: Axes, comparison: Comparison, normal: Comparison | None = None) -> None:
    folded = comparison.folded_cdf()
    floor = folded["observed"].min() / 3
    panel.plot(folded["error"], np.log10(folded["observed"]), ".", color=INK, markersize=3)
    tails = np.geomspace(floor, 0.5, 60)
    for each, style, colour in ((comparison, "-", BLUE), (normal, "--", ORANGE)):
        if each:
            x = each.family.quantile(np.concatenate([tails, 1 - tails[::-1]]), *each.parameters)
            panel.plot(x, np.log10([*tails, *tails[::-1]]), style, color=colour, linewidth=1.2)
    least, most = folded["error"].iloc[[0, -1]]
    if most > least:
        panel.set_xlim(least - (most - least) / 10, most + (most - least) / 10)
    powers = np.arange(0, np.log10(floor), -1)
    panel.set_yticks(powers, [f"{10**power:g}" if power > -4 else f"1e{power:.0f}" for power in powers])


def plot_residuals(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Figure:
    """All normalised quantile residuals against the standard normal: histogram, folded CDF and detrended q-q."""
    comparison = diagnostics.residual_distribution(model, table, signal=signal)
    figure, ((left, middle, right),) = panels(1, 3, 3)
    _draw_histogram(tidy(left, title="Histogram", xlabel=_RESIDUAL, ylabel="density"), comparison, "N(0, 1)")
    _draw_folded(tidy(middle, title="Folded CDF", xlabel=_RESIDUAL, ylabel="tail probability"), comparison)
    draw_qq(tidy(right, title="Detrended q–q", xlabel="normal quantile", ylabel="observed − normal"), comparison)
    return figure


def _qq_labels(response: str) -> dict[str, str]:
    return {"xlabel": label("model quantile", response), "ylabel": label("observed − model", response)}


def plot_distribution(
    model: ErrorModel,
    table: pd.DataFrame | Sample,
    *,
    at: Mapping[str, float] | None = None,
    signal: str | None = None,
) -> Figure:
    """The errors near the covariates `at`, against the model and against a normal."""
    local = diagnostics.local_distribution(model, table, at=at, signal=signal)
    normal, error, name = local.against_normal(), label(model.response), figures.literal(model.family.name)
    figure, grid = panels(2, 2, 2.8)
    _draw_histogram(tidy(grid[0, 0], title="Histogram", xlabel=error, ylabel="density"), local, name, normal)
    _draw_folded(tidy(grid[0, 1], title="Folded CDF", xlabel=error, ylabel="tail probability"), local, normal)
    draw_qq(tidy(grid[1, 0], title=f"Detrended q–q, {name} model", **_qq_labels(model.response)), local)
    draw_qq(tidy(grid[1, 1], title="Detrended q–q, fitted normal", **_qq_labels(model.response)), normal)
    figure.suptitle(f"{len(local.scores):,} rows near {figures.place(local.centre)}", fontsize=10, color=GREY)
    return figure


def plot_qq(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Figure:
    """Detrended q-q plots, with 95% bands, at the 0.1, 0.5 and 0.9 quantiles of the first two covariates."""
    regions = diagnostics.local_distributions(model, table, signal=signal)
    figure, grid = panels(len(regions) // 3, 3, 2.3 if len(regions) > 3 else 3)
    for panel, region in zip(grid[::-1].flat, regions, strict=True):
        draw_qq(tidy(panel), region)
        panel.set_title(figures.place(dict(list(region.centre.items())[:2])), loc="left", fontsize=9, y=1)
    labels = _qq_labels(model.response)
    figure.supxlabel(labels["xlabel"], fontsize=10)
    figure.supylabel(labels["ylabel"], fontsize=10)
    return figure
