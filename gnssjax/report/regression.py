"""The page of an error model's diagnostics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.gnss.time import seconds_to_datetime
from gnssjax.io.columns import numbers
from gnssjax.io.files import PathLike
from gnssjax.regression import diagnostics
from gnssjax.regression.diagnostics import Sample
from gnssjax.regression.diagnostics.sample import signal_samples
from gnssjax.regression.model import ErrorModel
from gnssjax.report import distributions, figures, maps, series, surfaces
from gnssjax.report.findings import Finding, number, percent, signal_table, verdict
from gnssjax.report.page import Image, Section, Table, embed, write_page
from gnssjax.report.sky import draw_sky, sky_panels, sky_rms

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

_REFITTED_ROWS = 100_000
_REFITTED_WEIGHTS = 1500  # larger models take too long to refit for a page
_LATEST_TIME_S = 1e10


def _subtitle(model: ErrorModel, table: pd.DataFrame, findings: Sequence[Finding]) -> str:
    parts = [f"{model.family.name} distribution of {model.response} given {', '.join(model.covariates)}"]
    parts.append(f"{sum(each.fit.rows for each in findings):,} rows")
    if "gps_time_s" in table:
        time = numbers(table, "gps_time_s")
        if len(time := time[np.abs(time) < _LATEST_TIME_S]):
            ends = pd.DatetimeIndex(seconds_to_datetime([time.min(), time.max()])).strftime("%Y-%m-%d %H:%M")
            parts.append(f"{ends[0]} to {ends[1].removeprefix(ends[0][:11])} GPS time")
    return " · ".join(parts + ([str(table.attrs["method"])] if "method" in table.attrs else []))


def _sky(findings: Sequence[Finding]) -> list[Image]:
    samples, names = [each.sample for each in findings], ("azimuth_deg", "elevation_deg")
    if not set(names) <= set(samples[0].table.columns):
        return []
    azimuth, elevation = (np.concatenate([numbers(sample.table, name) for sample in samples]) for name in names)
    errors = np.concatenate([sample.response for sample in samples])
    residuals = np.concatenate([np.where(sample.supported, sample.residuals, np.nan) for sample in samples])
    figure, (left, right) = sky_panels(2)
    draw_sky(left, sky_rms(azimuth, elevation, errors), f"RMS {figures.label(samples[0].model.response)}")
    draw_sky(right, sky_rms(azimuth, elevation, residuals), "RMS normalised residual", cmap="coolwarm", vmax=2)
    caption = (
        "All signals together. On the left is the size of the errors from each direction. On the right is what the "
        "model leaves unexplained: 1 is right, and a patch well above it suggests a reflector or an obstruction."
    )
    return [embed(figure, "Sky map", caption)]


def _fit_section(finding: Finding) -> list[str | Image]:
    model, sample = finding.sample.model, finding.sample
    return [
        "A normalised quantile residual is an error passed through the model's CDF and then the inverse normal CDF. "
        "If the model is right, the residuals are standard normal everywhere. Rows that a model was fitted to flatter "
        "it, so check it on another recording before relying on its tails.",
        embed(
            distributions.plot_residuals(model, sample),
            "Residuals",
            "Points should follow the line in the folded CDF, and mostly stay inside the 95% band of the q–q plot.",
        ),
        embed(
            maps.draw_fit_map(finding.fit),
            "Fit across the covariates",
            "A bin is good if the shape (Shapiro–Wilk on 40 subsamples of 500 rows), the mean and the standard "
            "deviation of its residuals all pass at p > 0.05. It is sparse with under 500 rows, or under 25 "
            "independent ones.",
        ),
    ]


def _distribution_section(sample: Sample) -> list[Image]:
    return [
        embed(
            distributions.plot_distribution(sample.model, sample),
            "At typical covariates",
            "The model against a normal distribution fitted to the same errors. Tails heavier than the normal's bend "
            "its q–q plot down on the left and up on the right.",
        ),
        embed(
            distributions.plot_qq(sample.model, sample),
            "From low to high covariates",
            "Detrended q–q plots with 95% bands. An offset means a wrong location, a slope a wrong scale, a U skew, "
            "and an S wrong tails. Triangles mark points beyond the panel.",
        ),
    ]


def _model_section(sample: Sample) -> list[Image | Section]:
    model = sample.model
    return [
        embed(
            surfaces.plot_surfaces(model, sample),
            "Parameters",
            "Posterior medians with 99% credible intervals, over the region that holds 99.9% of the rows.",
        ),
        embed(maps.plot_density(model, sample), "Where the rows lie", "The intervals are widest where rows are few."),
        Section("The spline basis", [embed(surfaces.plot_basis(model), "B-splines")]),
    ]


def _time_section(sample: Sample) -> list[str | Image]:
    drift = embed(
        series.plot_quantiles_over_time(sample.model, sample),
        "Quantiles over time",
        "If the covariates explain how the errors swell and shrink, the residuals stay level.",
    )
    if sample.sequence is None:
        return ["The table has no arc column, so its rows are taken as independent.", drift]
    found = diagnostics.autocorrelation(sample.model, sample)
    faded, units = found.index[found["residual"] < 0.1], str(found.index.name).removeprefix("lag_")
    if len(found) == 1:
        return ["The arcs are too short to measure the correlation along them.", drift]
    fading = f"falls below 0.1 by {faded[0]:g}" if len(faded) else f"is still above 0.1 at {found.index[-1]:g}"
    picture = series.draw_autocorrelation(found, sample.model.response)
    return [embed(picture, "Autocorrelation", f"The residuals' correlation {fading} {units}."), drift]


def _prior_section(sample: Sample, key: "PRNGKeyArray | int") -> list[str | Image | Table]:
    if sample.surface.mean.size > _REFITTED_WEIGHTS:
        return ["This model is too large to refit for a page. Call gnssjax.report.plot_prior_sensitivity."]
    try:
        found = diagnostics.prior_sensitivity(sample.model, sample, key=key, most_rows=_REFITTED_ROWS)
    except (InputError, ConvergenceError) as error:
        return [f"The model could not be refitted to these rows. {error}"]
    rows = []
    for parameter, (mean, largest, share) in zip(sample.model.family.parameters, found.summary.to_numpy(), strict=True):
        units = figures.unit(sample.model.response) if parameter.name == "loc" else ""
        texts = [f"{each:.2%}" if parameter.positive else f"{number(each)} {units}" for each in (mean, largest)]
        headings = ("Parameter", "Change: mean", "Change: largest", "Change: mean, of the 99% interval's width")
        rows.append(dict(zip(headings, (figures.words(parameter.name), *texts, f"{share:.1%}"), strict=True)))
    some = f" The refits use {found.rows:,} of the rows, which overstates the change." * (found.rows < len(sample.rows))
    return [
        "How far the parameters move when the prior mean of the smoothing precision τ² is changed by ±50%." + some,
        Table(rows),
        embed(maps.draw_sensitivity(sample, found), "Change in each parameter"),
    ]


def _along_rows(sample: Sample) -> pd.DataFrame:
    """Median predictions in bins of the first covariate. Unlike a slice, it lets the others move as the rows do."""
    rows = sample.table.iloc[np.flatnonzero(sample.supported)[:: -(-len(sample.rows) // 5000)]]
    axis = sample.surface.axes[0]
    position = axis.position(numbers(rows, axis.name))
    predicted = sample.model.predict(rows).assign(**{axis.name: axis.value(position), "inside": True})
    return predicted.groupby(np.rint(2 * position)).median().astype({"inside": bool})


def _plot_signal(finding: Finding) -> Figure:
    """One signal at a glance. Its layout is fixed, which halves the time to draw it."""
    sample, figure = finding.sample, figures.Picture(figsize=(figures.WIDTH, 2.7))
    margins = {"left": 0.065, "right": 0.99, "bottom": 0.18, "top": 0.84, "wspace": 0.27}
    left, middle, right = figure.subplots(1, 3, gridspec_kw=margins)
    axis, scale = sample.surface.axes[0], figures.parameter_label("scale", sample.model.response)
    figures.tidy(left, title="Typical scale, with its 99% interval", ylabel=scale)
    surfaces.draw_slice(left, axis, _along_rows(sample), "scale")
    figures.tidy(middle, title="Detrended q–q of residuals", xlabel="normal quantile", ylabel="observed − normal")
    distributions.draw_qq(middle, finding.residuals)
    maps.draw_grades(right, finding.fit)
    return figure


def _folded_signal(finding: Finding) -> Section:
    shares = ", ".join(f"{percent(share)} {grade}" for grade, share in finding.fit.shares.items())
    return Section(finding.name, [embed(_plot_signal(finding), finding.name)], shares)


def _left_out(model: ErrorModel, table: pd.DataFrame) -> list[Section]:
    rows = [
        {"Reason": str(reason), "Left out of": stage, "Rows": f"{count:,}"}
        for stage, counts in (("the table", table.attrs.get("left_out", {})), ("the fit", model.left_out))
        for reason, count in counts.items()
    ]
    return [Section("Rows left out", [Table(rows)])] if rows else []


def regression_page(
    model: ErrorModel, table: pd.DataFrame, path: PathLike, *, key: "PRNGKeyArray | int", signal: str | None = None
) -> None:
    """Write the diagnostics of `model` on `table` to one self-contained HTML page.

    Every signal is tested and summarised. One, by default that with the most rows, is shown in full.
    """
    findings = [
        Finding(sample, diagnostics.fit_map(model, sample, key=key), diagnostics.residual_distribution(model, sample))
        for sample in signal_samples(model, table).values()
        if sample.supported.any()
    ]
    candidates = [each for each in findings if signal in (None, each.sample.signal)]
    if not candidates:
        model.surface(signal)
        raise InputError(f"No row of {signal or 'the table'} lies where the model has data. Check the covariates.")
    shown = max(candidates, key=lambda each: each.fit.rows)
    sample, several = shown.sample, len(findings) > 1
    note = shown.name if several else ""
    sections = [
        Section("Multipath by signal", [signal_table(findings), *_sky(findings)]),
        *([Section("Each signal at a glance", [_folded_signal(each) for each in findings])] if several else []),
        Section("The model", _model_section(sample), note),
        Section("Goodness of fit", _fit_section(shown), note),
        Section("Distribution", _distribution_section(sample), note),
        Section("Time", _time_section(sample), note),
        Section("Prior", _prior_section(sample, key), note),
        *_left_out(model, table),
    ]
    write_page(path, "Error model diagnostics", _subtitle(model, table, findings), verdict(findings), sections)
