"""Figures of errors over time."""

import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from gnssjax.regression import diagnostics
from gnssjax.regression.diagnostics import Sample
from gnssjax.regression.model import ErrorModel
from gnssjax.report import figures
from gnssjax.report.figures import BLUE, GREY, LIGHT_BLUE, ORANGE, panels, tidy


def draw_autocorrelation(found: pd.DataFrame, response: str) -> Figure:
    """The figure of `plot_autocorrelation`, from correlations already found."""
    figure = figures.new_figure(2.8)
    panel = tidy(figure.subplots(), title="Autocorrelation along arcs", ylabel="correlation")
    panel.axhspan(-0.1, 0.1, color=figures.PALE)
    panel.plot(found.index, found["response"], ".-", color=ORANGE, label=figures.literal(figures.words(response)))
    panel.plot(found.index, found["residual"], ".-", color=BLUE, label="normalised quantile residual")
    panel.set_xscale("symlog", linthresh=found.index[1] if len(found) > 1 else 1, linscale=0.3)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.set(xlim=(0, None), xlabel="lag (s)" if found.index.name == "lag_s" else "lag (rows)")
    panel.legend(frameon=False, loc="upper right")
    return figure


def plot_autocorrelation(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Figure:
    """The autocorrelation along arcs of the errors and of their residuals."""
    return draw_autocorrelation(diagnostics.autocorrelation(model, table, signal=signal), model.response)


def plot_quantiles_over_time(model: ErrorModel, table: pd.DataFrame | Sample, *, signal: str | None = None) -> Figure:
    """The 0.1, 0.5 and 0.9 quantiles of the errors and of their residuals, in 50 runs of rows."""
    found = diagnostics.quantiles_over_time(model, table, signal=signal)
    x, xlabel = found.index.to_numpy(), "row"
    if found.index.name == "gps_time_s":
        seconds, units = (3600, "hours") if x[-1] - x[0] > 3 * 3600 else (60, "minutes")
        x, xlabel = (x - x[0]) / seconds, f"time ({units})"
    figure, ((left, right),) = panels(1, 2, 2.8)
    tidy(left, title="Errors: 0.1, 0.5 and 0.9 quantiles", ylabel=figures.label(model.response), xlabel=xlabel)
    tidy(right, title="Residuals, against a right model (dashed)", ylabel="normalised residual", xlabel=xlabel)
    for panel, name in ((left, "response"), (right, "residual")):
        panel.fill_between(x, found[name, 0.1], found[name, 0.9], color=LIGHT_BLUE, alpha=0.4, linewidth=0)
        panel.plot(x, found[name].to_numpy(), color=BLUE, linewidth=1.2)
        panel.xaxis.set_major_formatter("{x:,.10g}")
        panel.locator_params("x", nbins=5)
    for level in found["residual"].columns:
        right.axhline(special.ndtri(level), color=GREY, linestyle="--", linewidth=0.9)
    return figure
