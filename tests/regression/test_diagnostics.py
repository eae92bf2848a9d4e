import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.interpolate import BSpline

from bench.diagnostics import planted, skew
from gnssjax.exceptions import InputError
from gnssjax.regression import Normal, SkewT, StudentT, WrappedT, diagnostics, fit
from gnssjax.regression.diagnostics.sample import normal_scores
from gnssjax.regression.diagnostics.statistics import design_effects, shapiro_p, shapiro_w
from gnssjax.simulate.study import study_truth, synthetic_study


@pytest.fixture(scope="module")
def model():
    return fit(synthetic_study(200_000, seed=0), key=0)


@pytest.fixture(scope="module")
def table():
    return synthetic_study(200_000, seed=1)


@pytest.fixture(scope="module")
def correlated():
    return synthetic_study(100_000, seed=2, arc_rows=300, correlation=0.9)


@pytest.mark.parametrize("n", [12, 77, 500])
def test_shapiro_wilk_agrees_with_scipy(n):
    samples = np.random.default_rng(n).standard_t([[3], [10], [100]], (3, n))
    expected = stats.shapiro(samples, axis=1)
    np.testing.assert_allclose(shapiro_w(samples), expected.statistic, rtol=1e-6)
    np.testing.assert_allclose(shapiro_p(shapiro_w(samples), n), expected.pvalue, rtol=1e-3)


def test_design_effect_is_that_of_an_autoregression_whatever_the_groups_means(correlated):
    truth = study_truth(correlated)
    scores = normal_scores(StudentT(), correlated["error_m"].to_numpy(), list(truth.to_numpy().T))
    arc = correlated["arc"].to_numpy()
    effects = design_effects((scores + 5 * (arc % 2))[None], arc % 2, arc, 2)
    np.testing.assert_allclose(effects, (1 + 0.9) / (1 - 0.9), rtol=0.2)


@pytest.mark.parametrize("df", [0.5, 3.0, 30.0, 1e4])
def test_residuals_are_right_in_both_far_tails(df):
    tails = np.geomspace(1e-30, 0.4, 60)
    y = np.concatenate([stats.t.ppf(tails, df), stats.t.isf(tails, df)])
    scores = normal_scores(StudentT(), 1 + 2 * y, [np.full(120, value) for value in (1.0, 2.0, df)])
    np.testing.assert_allclose(scores, np.concatenate([special.ndtri(tails), -special.ndtri(tails)]), atol=0.01)


@pytest.mark.parametrize("family", [Normal(), StudentT(), SkewT(), WrappedT()])
def test_residuals_are_finite(family):
    y = np.array([-1e12, -1e3, -0.5, 0, 0.5, 1e3, 1e12])
    parameters = [np.full(7, value) for value in (0, 0.01, 200, 0.3)[: len(family.parameters)]]
    scores = normal_scores(family, y, parameters)
    assert np.isfinite(scores).all()
    assert family.reach < np.inf or (np.diff(scores) >= 0).all()


def test_residuals_match_scipy_and_keep_the_tables_order(model, table):
    rows = table.head(500).sample(frac=1, random_state=0)
    rows.iloc[3, 0] = np.nan
    loc, scale, df = model.parameters(rows)
    expected = stats.norm.ppf(stats.t.cdf(rows["error_m"], df, loc, scale))
    expected[3] = np.nan
    np.testing.assert_allclose(diagnostics.quantile_residuals(model, rows), expected, atol=1e-9)


def test_a_right_model_passes_on_new_rows(model, table):
    shares = diagnostics.fit_map(model, table, key=0).shares
    assert shares["good"] > 0.96 and shares["poor"] < 0.02 and shares.sum() == pytest.approx(1)
    coverage = diagnostics.residual_distribution(model, table).coverage()
    np.testing.assert_allclose(1 - coverage, 1 - coverage.index, rtol=0.25)


def test_a_right_model_passes_on_correlated_rows_only_if_arcs_are_known(model, correlated):
    parts = [correlated[start : start + 20_000] for start in range(0, 100_000, 20_000)]

    def poor(change):
        return np.mean([diagnostics.fit_map(model, change(part), key=0).shares["poor"] for part in parts])

    assert poor(lambda part: part) < 0.04
    assert poor(lambda part: part.assign(arc=0)) < 0.06
    assert poor(lambda part: part.drop(columns="arc")) > 0.15


@pytest.mark.parametrize("arcs", [False, True])
@pytest.mark.parametrize(
    ("fault", "test"),
    [(skew, "shape"), (lambda z: 1.3 * z, "scale"), (lambda z: 0.75 * z, "scale"), (lambda z: z + 0.5, "shift")],
)
def test_planted_faults_are_found_where_they_are(model, table, correlated, fault, test, arcs):
    goodness = diagnostics.goodness_of_fit(model, planted(correlated if arcs else table, fault), key=0)
    bins = goodness.maps["all"].table.query("grade != 'sparse'")
    inside, outside = bins.query("cn0_dbhz_to <= 41"), bins.query("cn0_dbhz_from >= 41")
    assert np.average(inside[f"p_{test}"] <= 0.05, weights=inside["rows"]) > (0.7 if arcs else 0.95)
    assert np.average(outside["grade"] == "poor", weights=outside["rows"]) < 0.04
    if test == "shape":
        assert inside["skewness"].median() > 0.5 > 5 * abs(outside["skewness"].median())
    new = pd.DataFrame({"cn0_dbhz": [37.5, 47, 95, np.nan], "window_consistency_m": 0.4}, index=[9, 7, 5, 3])
    assert goodness.grade(new).to_dict() == {9: "poor", 7: "good", 5: "sparse", 3: "sparse"}
    assert goodness.mask(new).tolist() == [False, True, False, False]


def test_grading_the_same_rows_gives_the_shares(model, table):
    faulty = planted(table, skew)
    goodness = diagnostics.goodness_of_fit(model, faulty, key=0)
    assert goodness.grade(faulty).value_counts(normalize=True).to_dict() == pytest.approx(
        goodness.shares.loc["all"].to_dict()
    )


def test_qq_bands_are_those_of_order_statistics(model, table):
    local = diagnostics.local_distribution(model, table, at={"cn0_dbhz": 48})
    qq, (loc, scale, df) = local.detrended_qq(0.9), local.parameters
    expected = stats.t.ppf(stats.beta.ppf([[0.05], [0.95]], qq["rank"], 5001 - qq["rank"]), df, loc, scale)
    np.testing.assert_allclose((qq[["low", "high"]].T + qq["quantile"]), expected, atol=1e-8)
    assert loc == pytest.approx(0.09, abs=0.01)
    bars, folded = local.histogram(), local.folded_cdf()
    assert np.abs(bars["observed"] - bars["model"]).max() < 0.15 * bars["model"].max()
    np.testing.assert_allclose(folded["observed"], folded["model"], atol=0.025)


def test_qq_bands_hold_right_models_and_not_wrong_ones(model, table, correlated):
    def held(rows):
        plots = [region.detrended_qq() for region in diagnostics.local_distributions(model, rows)]
        return np.array([qq["deviation"].between(qq["low"], qq["high"]).mean() for qq in plots])

    assert 0.85 < held(table).mean() < 0.995
    assert held(correlated).mean() > 0.9 > 0.75 > held(correlated.drop(columns="arc")).mean()
    assert held(planted(table, lambda z: 1.3 * z))[::3].max() < 0.5


def test_autocorrelation_follows_time_through_gaps_and_shuffles(model, correlated):
    gappy = correlated.assign(gps_time_s=30.0 * (correlated.index % 300)).sample(frac=0.6, random_state=0)
    for rows, step in ((correlated, 1), (gappy, 30)):
        found = diagnostics.autocorrelation(model, rows, most_lag=40)
        np.testing.assert_allclose(found["residual"], 0.9 ** (found.index / step), atol=0.03)
    assert found.index.name == "lag_s"


def test_quantiles_over_time_show_a_drift(model, table):
    late = table.assign(gps_time_s=-table.index, error_m=table["error_m"] + 0.1 * (table.index < 100_000))
    found = diagnostics.quantiles_over_time(model, late)
    np.testing.assert_allclose(found["residual"][:25], np.tile(special.ndtri([0.1, 0.5, 0.9]), (25, 1)), atol=0.1)
    np.testing.assert_allclose(found["response", 0.5], np.repeat([0, 0.1], 25), atol=0.025)


def test_the_dense_region_is_the_normal_covariates_ellipse(model, table):
    grid = diagnostics.surfaces(model, table).surface
    radius = np.hypot((grid["cn0_dbhz"] - 45) / 5, (grid["window_consistency_m"] - 0.4) / 0.1)
    edge = stats.chi.ppf(0.999, 2)
    assert grid["inside"][radius < edge - 0.3].all() and not grid["inside"][radius > edge + 0.3].any()


def test_basis_agrees_with_scipy(model):
    axis = model.surface().axes[0]
    found = diagnostics.basis(model)[axis.name]
    knots = axis.low + np.arange(-3, 14) * (axis.high - axis.low) / 10
    np.testing.assert_allclose(found, BSpline(knots, np.eye(13), 3)(found.index), atol=1e-12)


def test_whole_decibels_leave_no_empty_stripes(model, table):
    rounded = table.round({"cn0_dbhz": 0}).query("34 <= cn0_dbhz <= 56 and 0.1 < window_consistency_m < 0.7")
    counts, bins = diagnostics.covariate_density(model, rounded, bins=80)
    assert counts.sum(axis=1).tolist() == rounded["cn0_dbhz"].value_counts().sort_index().tolist()
    assert (bins.edges[0][1:-1] % 1 == 0.5).all()


def test_the_prior_matters_more_when_changed_more(model, table):
    same, little, much = (
        diagnostics.prior_sensitivity(model, table, key=0, factors=[factor], most_rows=5000)
        for factor in (1, 1.5, [1, 300, 1])
    )
    assert same.rows == 5000 and (same.summary["largest"] == 0).all()
    assert 0 < little.summary.loc["scale", "mean"] < much.summary.loc["scale", "mean"] / 5


def test_bad_input_is_named(model, table):
    rows = table.head(1000)
    for call, message in [
        (lambda: diagnostics.autocorrelation(model, rows), "no column 'arc'"),
        (lambda: diagnostics.fit_map(model, rows, key=0, signal="G1C"), "no signal 'G1C'"),
        (lambda: diagnostics.fit_map(model, rows.assign(error_m=np.nan), key=0), "no row"),
        (lambda: diagnostics.local_distribution(model, rows, at={"snr": 3}), "cn0_dbhz"),
        (lambda: diagnostics.local_distribution(model, rows.assign(cn0_dbhz=500)), "where the model has data"),
        (lambda: diagnostics.prior_sensitivity(model, rows, key=0, factors=[[1, 2]]), "loc, scale, df"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
