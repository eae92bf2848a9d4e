"""What the diagnostics of each signal come to: a table, and a verdict in plain words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gnssjax.io.columns import numbers
from gnssjax.regression.columns import ALL_ROWS
from gnssjax.regression.diagnostics import Comparison, FitMap, Sample
from gnssjax.regression.diagnostics.goodness import GRADES, LEAST_P, SUBSAMPLE_ROWS, TESTS
from gnssjax.report import figures
from gnssjax.report.maps import GRADE_COLOURS
from gnssjax.report.page import Bar, Flagged, Table, Verdict

_MOST_POOR, _HALF = 0.1, 0.5  # shares of rows
_TAIL_LEVEL = 0.999
_LOW_ELEVATION_DEG = 30
_SKEWED = 0.2
_FAULTS = {"shape": "the shape is wrong", "shift": "the location is off", "scale": "the scale is off"}
_SYMBOLS = {"loc": "μ", "scale": "σ", "df": "ν"}


class Finding(NamedTuple):
    """One signal's results."""

    sample: Sample
    fit: FitMap
    residuals: Comparison

    @property
    def name(self) -> str:
        return "all rows" if self.sample.signal == ALL_ROWS else figures.signal_name(self.sample.signal)

    @property
    def worth(self) -> float:
        """The number of independent rows that would tell as much."""
        return self.fit.rows * self.sample.surface.effective_rows / self.sample.surface.rows

    def outside(self, level: float) -> int:
        """The number of errors outside the model's central interval."""
        return round((1 - self.residuals.coverage([level]).item()) * len(self.residuals.scores))

    @property
    def light_tails(self) -> bool:
        """Whether twice too many errors, and more than chance explains, lie outside the 99.9% interval."""
        expected = (1 - _TAIL_LEVEL) * len(self.residuals.scores)
        return self.outside(_TAIL_LEVEL) > 2 * expected + 1 + 3 * math.sqrt(expected * self.residuals.design_effect)

    @property
    def poor(self) -> bool:
        return bool(self.fit.shares["poor"] > _MOST_POOR)


def number(value: float) -> str:
    """Three significant digits, without an exponent at everyday sizes."""
    if not np.isfinite(value):
        return "–"
    return (f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}").replace("-", "−")


def percent(share: float) -> str:
    """A whole percentage that never rounds some to none or to all."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _shape(value: float) -> str:
    return ">1,000" if value > 1000 else f"{value:z.2f}".replace("-", "−") if abs(value) < 10 else number(value)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else math.nan


def signal_table(findings: Sequence[Finding]) -> Table:
    """The size of each signal's errors, its typical parameters, and how well its model fits."""
    model = findings[0].sample.model
    units = f" ({figures.unit(model.response)})" if figures.unit(model.response) else ""
    # One number of decimals, so that columns line up.
    places = max(2 - math.floor(math.log10(np.median([each.sample.surface.spread for each in findings]))), 0)

    def size(value: float) -> str:
        return f"{value:z,.{places}f}".replace("-", "−") if np.isfinite(value) else "–"

    rows = []
    for each in findings:
        sample, shares, held = each.sample, each.fit.shares, each.residuals.coverage([0.95, _TAIL_LEVEL])
        y, surface = sample.response, sample.surface
        sizes = {"RMS": _rms(y), "95%": np.quantile(np.abs(y), 0.95)}
        if "elevation_deg" in sample.table:
            elevation = numbers(sample.table, "elevation_deg")
            sizes[f"<{_LOW_ELEVATION_DEG}°"] = _rms(y[elevation < _LOW_ELEVATION_DEG])
            sizes[f"≥{_LOW_ELEVATION_DEG}°"] = _rms(y[elevation >= _LOW_ELEVATION_DEG])
        row: dict[str, str | Bar | Flagged] = {"Signal": each.name, "Rows: all": f"{len(y):,}"}
        row["Rows: worth"] = f"{each.worth:,.0f}"
        row |= {f"Error{units}: {name}": size(value) for name, value in sizes.items()}
        for name, value in zip(model.family.names, surface.typical, strict=True):
            row[f"Typical: {_SYMBOLS.get(name, name)}"] = size(value) if name in ("loc", "scale") else _shape(value)
        row["Fit: share"] = Bar(list(zip(GRADE_COLOURS, shares.tolist(), strict=True)))
        row |= {f"Fit: {grade}": percent(shares[grade]) for grade in GRADES}
        row |= {"Inside interval: 95%": f"{held[0.95]:.1%}", "Inside interval: 99.9%": f"{held[_TAIL_LEVEL]:.2%}"}
        for heading, flagged in (("Fit: poor", each.poor), ("Inside interval: 99.9%", each.light_tails)):
            row[heading] = Flagged(str(row[heading])) if flagged else row[heading]
        rows.append(row)
    by_elevation = f", and their RMS below and above {_LOW_ELEVATION_DEG}° of elevation" * (len(sizes) > 2)
    return Table(
        rows,
        f"Worth: the number of independent rows that would tell as much. Error: the RMS and the 95th percentile of the "
        f"absolute errors{by_elevation}. Typical: the model at the median covariates. Fit: the rows in bins that pass "
        "the tests, fail them, or hold too few rows to test.",
    )


def _names(findings: Sequence[Finding]) -> str:
    return ", ".join(each.name for each in findings[:4]) + (f" and {len(findings) - 4} more" * (len(findings) > 4))


def _why_poor(findings: Sequence[Finding]) -> str:
    bins = pd.concat([each.fit.table for each in findings])
    bins = bins[bins["grade"] == "poor"]

    def share(chosen: pd.Series) -> float:
        return bins["rows"][chosen].sum() / bins["rows"].sum()

    failing = sorted(((share(bins[f"p_{test}"] <= LEAST_P), test) for test in TESTS), reverse=True)
    text = "In the poor bins, " + ", ".join(f"{_FAULTS[test]} for {percent(s)} of rows" for s, test in failing if s)
    skewed = share((bins["p_shape"] <= LEAST_P) & (bins["skewness"].abs() > _SKEWED)) > _HALF
    if skewed and findings[0].sample.model.family.name in ("normal", "student_t"):
        return text + ". The errors there are skewed: try the skew_t family, or mask those rows."
    return text + ". Try another family or other covariates, or mask those rows."


def verdict(findings: Sequence[Finding]) -> Verdict:
    """Whether the model can be trusted, and if not, why."""
    rows = np.array([each.fit.rows for each in findings])
    good, poor, sparse = np.average([each.fit.shares for each in findings], axis=0, weights=rows)
    tested = sum(len(each.residuals.scores) for each in findings)
    held = [1 - sum(each.outside(level) for each in findings) / tested for level in (0.95, _TAIL_LEVEL)]
    misfits, light = [each for each in findings if each.poor], [each for each in findings if each.light_tails]
    worth = sum(each.worth for each in findings)

    points = [
        f"{percent(good)} of rows lie where the fit is good, {percent(poor)} where it is poor, and {percent(sparse)} "
        "where there are too few rows to tell.",
        f"The model's 95% intervals hold {held[0]:.1%} of these errors, and its 99.9% intervals hold {held[1]:.2%}.",
    ]
    if light:
        whose = f" for {_names(light)}" * (len(findings) > 1)
        points.append(f"Large errors are more common than the model says{whose}. Do not rely on its far tails.")
    if misfits:
        points.append(f"The fit is poor for over a tenth of the rows of {_names(misfits)}. " * (len(findings) > 1))
        points[-1] += _why_poor(findings)
    if worth < 0.8 * rows.sum():
        rounded = float(f"{worth:.2g}")
        points.append(
            f"The errors are correlated in time, so the {rows.sum():,} rows are worth about {rounded:,.0f} independent "
            "ones. The tests allow for that, and so see only faults that this many rows can show."
        )

    if poor > _MOST_POOR:
        return Verdict("poor", f"The model does not fit {percent(poor)} of the data.", points)
    if light:
        return Verdict("poor" if len(light) == len(findings) else "fair", "The model understates large errors.", points)
    if good < _HALF:
        return Verdict("fair", "There are too few independent rows to judge the fit.", points)
    if misfits:
        count = f"{len(misfits)} of {len(findings)}"
        return Verdict("fair", f"The model fits most of the data, but {count} signals only in part.", points)
    if max(each.worth for each in findings) < SUBSAMPLE_ROWS:
        return Verdict("fair", "No misfit shows, but there are too few independent rows to be sure.", points)
    return Verdict("good", "The model fits the data.", points)
