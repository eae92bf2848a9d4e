import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

from bench.nuts import against_nuts
from bench.stations import left_out_rows, station_errors
from gnssjax import ConvergenceError, InputError, load
from gnssjax.regression import Lattice, arc_folds, compare, fit, likelihood, svi
from gnssjax.regression.fitting import default_covariates
from gnssjax.regression.tiles import make_tiles
from gnssjax.simulate.study import study_accuracy, synthetic_study
from gnssjax.workflows.errors import error_table


def receiver(rows, df=4.0, seed=0):
    """C/N0 in whole dB, and a scale that falls with it."""
    rng = np.random.default_rng(seed)
    cn0 = np.round(rng.uniform(30, 50, rows))
    scale = 0.1 * 10 ** ((50 - cn0) / 20)
    return pd.DataFrame({"cn0_dbhz": cn0, "error_m": scale * rng.standard_t(df, rows), "true_scale": scale})


def scale_error(model, table):
    return np.abs(np.log(model.predict(table)["scale"] / table["true_scale"])).mean()


def test_a_million_rows_of_the_study():
    table = synthetic_study(seed=0)
    accuracy = study_accuracy(table, fit(table, key=jax.random.key(0)).predict(table))
    assert (accuracy["median_width"] <= [0.005, 0.0033, 3.4]).all()
    assert (accuracy["covered_percent"] >= 97).all()


def test_posterior_matches_nuts():
    table = receiver(3000)
    gaps, ratios = against_nuts(table, fit(table, key=0), draws=2000)
    assert (np.mean(gaps < 0.25, axis=1) >= 0.9).all()
    assert (np.mean(np.abs(ratios - 1) < 0.2, axis=1) >= 0.9).all()


def test_correlated_errors_widen_the_intervals_and_independent_ones_do_not():
    def accuracy(correlation, seed, drop=()):
        table = synthetic_study(60_000, seed=seed, arc_rows=300, correlation=correlation)
        return study_accuracy(table, fit(table.drop(columns=list(drop)), key=seed).predict(table))

    assert (sum(accuracy(0.9, seed)["covered_percent"] for seed in range(3)) / 3 >= 95).all()
    assert accuracy(0.9, 0, ["arc"])["covered_percent"]["loc"] < 80
    assert (accuracy(0.0, 0)["median_width"] <= 1.15 * accuracy(0.0, 0, ["arc"])["median_width"]).all()


def test_design_effect_is_that_of_ar1_in_any_row_order():
    table = synthetic_study(60_000, seed=0, arc_rows=300, correlation=0.8)
    shuffled = table.assign(gps_time_s=np.arange(60_000) % 300, arc=table["arc"].astype(str)).sample(
        frac=1, random_state=0
    )
    surface = fit(shuffled, key=0).surface()
    assert surface.rows / surface.effective_rows == pytest.approx(1.8 / 0.2, rel=0.2)


def test_millimetres_give_the_same_answer(study, model):
    scaled = fit(study.assign(error_m=1000 * study["error_m"] + 5e6), key=0).predict(study)
    expected = model.predict(study)
    np.testing.assert_allclose((scaled["loc_low"] - 5e6) / 1000, expected["loc_low"], atol=1e-4)
    np.testing.assert_allclose(scaled["scale_high"] / 1000, expected["scale_high"], rtol=1e-3)
    np.testing.assert_allclose(scaled["df"], expected["df"], rtol=1e-2)


def test_no_size_of_table_compiles_again(model):
    before = likelihood._tile_sums._cache_size(), svi._run_round._cache_size()
    fit(synthetic_study(777, seed=5), key=1)
    assert (likelihood._tile_sums._cache_size(), svi._run_round._cache_size()) == before


@pytest.mark.parametrize(("df", "low", "high"), [(0.6, 0.5, 0.7), (1.0, 0.9, 1.1), (1e9, 40, np.inf)])
def test_tails_from_wild_to_gaussian(df, low, high):
    table = receiver(20_000, df)
    model = fit(table, key=0)
    assert scale_error(model, table) < 0.05
    assert low < model.predict(table)["df"].median() < high


def test_a_short_gaussian_log_settles_quickly_on_one_answer():
    table = synthetic_study(800, seed=0)
    table["error_m"] = np.random.default_rng(1).normal(size=len(table))
    surfaces = [fit(table, key=seed).surface() for seed in range(4)]
    assert max(surface.steps for surface in surfaces) <= 200
    df = np.array([surface.typical[2] for surface in surfaces])
    assert df.max() < 1.5 * df.min()


def test_sampled_tiles_hold_every_row_equally_often():
    rows, rng = np.arange(300.0), np.random.default_rng(0)
    tiles, _ = make_tiles(Lattice((5,), (False,)), [(rows >= 40) + rows / 300], rows)
    drawn = tiles.sampled(np.repeat([0, 1, 2], 2000), 64, rng)
    real = np.arange(64) < drawn.count[:, None]
    weight = np.broadcast_to((np.repeat(tiles.count, 2000) / drawn.count)[:, None], real.shape)
    np.testing.assert_allclose(np.bincount(drawn.y[real].astype(int), weight[real]) / 2000, 1, atol=0.15)
    np.testing.assert_allclose(drawn.fractions[:, 0], drawn.y / 300, atol=1e-6)


def test_stations_that_reuse_arc_labels_keep_their_arcs_apart():
    table = pd.DataFrame({"station": list("aabb"), "satellite": "G01", "arc": 0})
    assert arc_folds(table, 2, key=0).tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])


def test_gross_outliers_barely_move_the_scale():
    table = receiver(20_000)
    table.loc[:9, "error_m"] = [299_792.458, -2e7, 1e30, 500, 1e3, 1e4, -1e4, 3e5, 1e5, 77]
    model = fit(table, key=0)
    assert scale_error(model, table) < 0.1
    assert np.isfinite(model.log_prob(table)).all()


@pytest.mark.parametrize("seed", range(6))
def test_small_tables(seed):
    table = receiver([50, 300][seed % 2], [1.0, 3.0, 1e9][seed % 3], seed)
    table["elevation_deg"] = np.random.default_rng(seed).uniform(0, 90, len(table))
    for covariates in (["cn0_dbhz"], ["cn0_dbhz", "elevation_deg"]):
        predicted = fit(table, covariates=covariates, key=seed).predict(table)
        assert np.isfinite(predicted.astype(float)).all(axis=None)
        if len(table) == 300:
            assert predicted["supported"].mean() > 0.9
            assert table["true_scale"].between(predicted["scale_low"], predicted["scale_high"]).mean() > 0.9


def test_a_long_tailed_covariate_keeps_its_resolution():
    rng = np.random.default_rng(0)
    x = rng.lognormal(-1, 1.2, 30_000)
    table = pd.DataFrame({"x": x, "true_scale": 0.1 + x, "error_m": (0.1 + x) * rng.standard_t(5, len(x))})
    table.loc[0, "x"] = 1e12
    model = fit(table, covariates="x", key=0)
    assert scale_error(model, table[1:]) < 0.04
    assert model.left_out == {"a covariate far from all others": 1}


def test_three_covariates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((30_000, 3)), columns=["a", "b", "c"])
    table["true_scale"] = np.exp(table["a"] * table["b"] - table["c"])
    table["error_m"] = table["true_scale"] * rng.standard_t(5, len(table))
    model = fit(table, covariates=["a", "b", "c"], key=0)
    assert scale_error(model, table) < 0.04
    assert model.surface().covariance.nbytes < 10e6


def test_azimuth_joins_up_at_north():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"azimuth_deg": rng.uniform(-180, 180, 20_000), "elevation_deg": rng.uniform(0, 90, 20_000)})
    delay = 0.3 * np.sin(np.radians(table["azimuth_deg"]) + 1) * np.cos(np.radians(table["elevation_deg"]))
    table["error_m"] = delay + 0.1 * rng.standard_t(5, len(table))
    model = fit(table, covariates=["azimuth_deg", "elevation_deg"], knots=(12, 7), key=0)
    assert np.abs(model.predict(table)["loc"] - delay).mean() < 0.01
    north = model.predict(pd.DataFrame({"azimuth_deg": [-1e-9, 0, 359.999999, 720], "elevation_deg": 30}))
    assert north["supported"].all()
    assert np.ptp(north["loc"]) < 1e-6


def test_each_signal_has_its_own_surface_and_gaps_are_counted(caplog):
    gps, galileo = receiver(3000).assign(satellite="G05"), receiver(3000, seed=1).assign(satellite="e11")
    galileo[["error_m", "true_scale"]] *= 5
    table = pd.concat([gps, galileo, receiver(7).assign(satellite="R01")], ignore_index=True).assign(signal="1C")
    table.loc[0, "error_m"], table.loc[1, "cn0_dbhz"], table.loc[2, "signal"] = np.nan, np.inf, None
    model = fit(table, key=0)
    assert list(model.surfaces) == ["E1C", "G1C"]
    assert model.left_out == {"a missing value": 3, "a signal with no model": 7}
    assert "No model for R1C" in caplog.text
    assert scale_error(model, table[3:6000].sample(frac=1, random_state=0)) < 0.08
    predicted = model.predict(table)
    assert not predicted["supported"][6000:].any()
    assert predicted["scale"][6000:].min() > predicted["scale"][3:6000].max()
    with pytest.raises(InputError, match="needs the column 'satellite'"):
        model.predict(table[["cn0_dbhz"]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"cn0_dbhz": 45.0}, {}, "'cn0_dbhz' is constant"),
        ({"error_m": 0.0}, {}, "no spread"),
        ({"error_m": np.nan}, {}, "Only 0 rows"),
        ({"cn0_dbhz": "high"}, {}, "holds 'high' at row 0"),
        ({}, {"covariates": ["snr"]}, "no column 'snr'. It has: cn0_dbhz, error_m"),
        ({}, {"covariates": ["error_m"]}, "both the response"),
        ({}, {"covariates": list("abcd")}, "one, two or three"),
        ({}, {"knots": 3}, "4 to 50 knots"),
        ({}, {"covariates": list("abc"), "knots": 30}, "limit is 10,000"),
        ({}, {"family": "gauss"}, "Choose from normal, student_t"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        fit(receiver(200).assign(**change), **options, key=0)


def test_a_degenerate_response_is_an_error_and_not_nan():
    table = receiver(5000)
    table.loc[table["cn0_dbhz"] < 38, "error_m"] = 0.0
    with pytest.raises(ConvergenceError, match="did not converge"):
        fit(table, key=0)


def test_default_covariates_follow_the_rate():
    table = receiver(10).assign(elevation_deg=1.0, window_consistency_m=1.0)
    assert default_covariates(table.assign(gps_time_s=np.arange(10.0))) == ("cn0_dbhz", "window_consistency_m")
    assert default_covariates(table.assign(gps_time_s=np.arange(10.0) * 30)) == ("cn0_dbhz", "elevation_deg")
    assert default_covariates(table.assign(cn0_dbhz=np.nan)) == ("window_consistency_m", "elevation_deg")


def test_compare_finds_the_true_family_and_covariate():
    table = receiver(6000, df=3).assign(arc=np.arange(6000) // 50, noise=np.random.default_rng(9).random(6000))
    assert (pd.Series(arc_folds(table, key=0)).groupby(table["arc"]).nunique() == 1).all()
    ranking = compare(table, covariates=["noise", "cn0_dbhz"], families=["normal", "student_t"], key=0)
    assert ranking.loc[0, ["family", "covariates"]].tolist() == ["student_t", "cn0_dbhz"]
    assert (ranking["behind_best"][1:] > 3 * ranking["standard_error"][1:]).all()


@pytest.mark.parametrize("station", ["ESBC", "POLV", "MOZA"])
def test_beats_the_usual_models_on_left_out_arcs(data, station):
    table = station_errors(data, station)
    table = table[table["satellite"].str.startswith("G") & table["signal"].isin(["1C", "2W"])]
    fold = arc_folds(table, 3, key=0)
    scores = left_out_rows(table[fold != 0], table[fold == 0]).mean()
    assert scores["gnssjax"] > max(scores["constant t"], scores["usual Gaussian"])


def test_four_devices_share_the_passes_and_agree(tmp_path):
    code = (
        "import sys, gnssjax; from gnssjax.regression import likelihood as l; used, sums = set(), l._tile_sums;"
        "l._tile_sums = lambda *a: (out := sums(*a), used.update(out[0].devices()))[0];"
        "gnssjax.regression.fit(gnssjax.simulate.synthetic_study(70_000, seed=0), 'error_m', 'cn0_dbhz', key=0)"
        ".save(sys.argv[1]); assert len(used) == 3"
    )
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "m"], env=env, check=True)
    alone = fit(synthetic_study(70_000, seed=0), covariates="cn0_dbhz", key=0)
    np.testing.assert_allclose(load(tmp_path / "m").surface().mean, alone.surface().mean, atol=1e-3)


def test_nearly_gaussian_rows_from_a_narrow_band_converge():
    # Lighter tails than any t's: the expected information of df then falls far below its true curvature.
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=1500), "b": rng.normal(size=1500), "y": rng.beta(6, 6, 1500)})
    typical = fit(table, "y", ["a", "b"], key=0).predict(table).median()
    assert 30 < typical["df"] < 2000
    assert typical["df_low"] < 50  # so few rows cannot rule out a t


@pytest.mark.parametrize("family", ["student_t", "normal"])
def test_lone_rows_in_a_street_canyon_do_not_take_the_scale_to_zero(data, family):
    drive = data / "drives/train/hongkong-tst-2021"
    table = error_table([*drive.glob("ublox.f9p*"), *drive.glob("hksc*")], drive / "truth.csv.gz")
    table = table.dropna(subset=["cn0_dbhz", "window_consistency_m"])
    table = table[(arc_folds(table, 3, key=0) != 1) & (table["signal"] == "7Q")]
    assert fit(table, family=family, key=0).predict(table)["scale"].min() > 0.1
