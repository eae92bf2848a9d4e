import html
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gnssjax import report
from gnssjax.exceptions import InputError
from gnssjax.regression import WrappedT, diagnostics, fit
from gnssjax.regression.diagnostics.sample import signal_samples
from gnssjax.report.findings import Finding, signal_table, verdict
from gnssjax.simulate.study import study_truth, synthetic_study


@pytest.fixture(scope="module")
def study():
    table = synthetic_study(50_000, seed=0)
    return fit(table, key=0), table


def findings(model, table):
    return [
        Finding(sample, diagnostics.fit_map(model, sample, key=0), diagnostics.residual_distribution(model, sample))
        for sample in signal_samples(model, table).values()
    ]


def station(rows=12_000, df=8):
    """Two signals, with whole-dB C/N0, a long-tailed covariate, and errors that depend on azimuth."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gps_time_s": 1.3e9 + 30 * (np.arange(rows) % 200),
            "arc": np.arange(rows) // 200,
            "satellite": np.where(np.arange(rows) < rows * 0.7, "G05", "E11"),
            "signal": "1C",
            "cn0_dbhz": rng.normal(42, 3, rows).round(),
            "azimuth_deg": rng.uniform(-180, 180, rows),
            "elevation_deg": rng.uniform(0, 90, rows),
            "jitter_m": rng.lognormal(0, 1.5, rows),
        }
    )
    return table.assign(error_m=0.03 * np.sin(np.radians(table["azimuth_deg"])) + 0.04 * rng.standard_t(df, rows))


def test_verdicts(study):
    model, table = study
    loc, y = study_truth(table)["loc"], table["error_m"]
    z = y - loc

    def judged(error_m, rows=None):
        found = verdict(findings(model, table.assign(error_m=error_m).iloc[:rows]))
        return found.tone, " ".join([found.headline, *found.points])

    assert judged(y)[0] == "good"
    for (tone, text), expected in [
        (judged(loc + 0.8 * z), ("poor", "bins, the scale is off")),
        (judged(loc + z * np.where(z > 0, 1.3, 0.7) - 0.04), ("poor", "try the skew_t family")),
        (judged(y + 3 * (table.index % 400 == 0)), ("poor", "Large errors are more common")),
        (judged(y, rows=300), ("fair", "too few independent rows")),
    ]:
        assert tone == expected[0] and expected[1] in text


def test_the_table_gives_the_errors_size(study):
    model, table = study
    (row,) = signal_table(findings(model, table)).rows
    assert float(row["Error (m): RMS"]) == pytest.approx(np.sqrt(np.mean(table["error_m"] ** 2)), abs=5e-4)
    assert float(row["Error (m): 95%"]) == pytest.approx(table["error_m"].abs().quantile(0.95), abs=5e-4)


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    name = r"<script>$\x$_m"
    table = station().rename(columns={"error_m": name, "cn0_dbhz": "<i>$^$"})
    table.attrs["left_out"] = {"<b>why": 3}
    report.regression_page(fit(table, name, "<i>$^$", key=0), table, tmp_path / "page.html", key=0, signal="E1C")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]
    assert not re.search("<script|<i>|<b>why|url\\(|@import", page) and html.escape(name) in page
    assert all(link.startswith(("data:image/png", "#")) for link in re.findall('(?:src|href)="([^"]*)', page))
    order = ["The model fits", "GPS 1C", "Sky map", "Parameters", "Residuals", "Autocorrelation", "Change in each"]
    assert sorted(order, key=page.index) == order and re.search("Goodness of fit <[^>]*>Galileo 1C", page)


@pytest.mark.parametrize(
    ("family", "covariates"),
    [
        ("normal", ["cn0_dbhz", "azimuth_deg", "jitter_m"]),
        ("wrapped_t", ["azimuth_deg"]),
        ("skew_t", ["jitter_m", "azimuth_deg"]),
    ],
)
def test_any_family_and_axes_pass_and_draw(family, covariates):
    table = station(8000, df=1e6 if family == "normal" else 8).drop(columns="satellite")
    if family == "wrapped_t":  # its period is 25 scales, so the t's fit serves, and spares a compilation
        model = replace(fit(table, covariates=covariates, key=0), family=WrappedT())
    else:
        model = fit(table, covariates=covariates, family=family, knots=5, key=0)
    sample = diagnostics.sample_of(model, table)
    assert diagnostics.fit_map(model, sample, key=0).shares["good"] > 0.7
    drawn = [plot(model, sample) for plot in (report.plot_surfaces, report.plot_density, report.plot_distribution)]
    fitted = report.plot_fit_map(model, sample, key=0)
    for figure in [*drawn, fitted, report.plot_basis(model)]:
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_slices_show_the_model_and_the_truth(study):
    model, table = study
    figure = report.plot_surfaces(model, table.drop(columns="error_m"), truth=study_truth)
    estimate, truth = next(panel for panel in figure.axes if panel.lines).lines
    x, y = truth.get_xydata()[np.isfinite(truth.get_ydata())].T
    np.testing.assert_allclose(y, 0.03 * (x - 45), atol=1e-9)
    np.testing.assert_allclose(estimate.get_ydata(), truth.get_ydata(), atol=0.05)


def test_the_sky_has_north_up_and_east_right():
    azimuth, elevation = np.repeat([[92, -268, 0], [31, 34, 90]], 5, axis=1)
    values = np.repeat([3.0, -4, 1], 5)
    rms = report.sky_rms(azimuth, elevation, values)
    assert (rms[6, 18], rms[17, 0], np.isfinite(rms).sum()) == (pytest.approx(12.5**0.5), 1, 2)
    to_pixels = report.plot_sky(azimuth, elevation, {"error": values}).axes[0].transData.transform
    zenith, north, east = to_pixels([(0, 0), (0, 90), (np.pi / 2, 90)])
    assert north[1] > zenith[1] + 50 and east[0] > zenith[0] + 50


def test_a_table_that_the_model_does_not_cover_writes_nothing(study, tmp_path):
    model, table = study
    with pytest.raises(InputError, match="where the model has data"):
        report.regression_page(model, table.assign(cn0_dbhz=500), tmp_path / "page.html", key=0)
    assert not list(tmp_path.iterdir())


def test_drawing_imports_neither_pyplot_nor_jax():
    code = "import sys; import gnssjax.report.regression; assert not {'matplotlib.pyplot', 'jax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
