import json
import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import special, stats

import gnssjax
from gnssjax.io.model_file import read_model_file
from gnssjax.regression import fit, parameter_function, propagate, propagate_by_sampling
from gnssjax.simulate.study import synthetic_study


@pytest.fixture(scope="module")
def unsure():
    """A model of so few rows that its own uncertainty matters, and some of them."""
    table = synthetic_study(1500, seed=2)
    model = fit(table, key=0)
    return model, table[model.predict(table)["supported"]][:6]


def test_distribution_methods_are_scipys_t(model, study):
    rows = study[1000:3000]
    predicted = model.predict(rows)
    t = stats.t(predicted["df"], predicted["loc"], predicted["scale"])
    assert predicted.index.equals(rows.index)
    np.testing.assert_allclose(model.log_prob(rows), t.logpdf(rows["error_m"]), atol=1e-7)
    np.testing.assert_allclose(model.cdf(rows), t.cdf(rows["error_m"]))
    np.testing.assert_allclose(model.quantile(rows, [[0.01], [0.7]]), t.ppf([[0.01], [0.7]]))
    assert stats.kstest(t.cdf(model.sample(rows, key=0, draws=3)).ravel(), "uniform").pvalue > 0.01


def test_rows_outside_the_data_are_conservative(model, study):
    rows = pd.DataFrame({"cn0_dbhz": [5, 90, 45, np.nan, 63], "window_consistency_m": [0.4, 0.4, np.inf, 0.4, 0.75]})
    outside, inside = model.predict(rows), model.predict(study)
    assert not outside["supported"].any()
    assert inside["supported"].mean() > 0.999
    covered = study[inside["supported"]]
    for probability, sign in ((1e-4, -1), (0.05, -1), (0.95, 1), (1 - 1e-4, 1)):
        assert (sign * model.quantile(rows, probability)).min() > (sign * model.quantile(covered, probability)).max()


def test_no_rows_give_no_predictions(model, study):
    assert model.predict(study[:0]).shape == (0, 10)


def test_saved_model_is_whole(model, study, tmp_path):
    model.save(tmp_path / "m")
    loaded = gnssjax.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.predict(study), model.predict(study))
    np.testing.assert_allclose(loaded.surface().covariance, model.surface().covariance, rtol=1e-12)
    assert repr(loaded) == repr(model)


def test_damaged_and_newer_files_are_refused_by_name(model, tmp_path):
    path = tmp_path / "site.model"
    model.save(path)
    good, arrays = path.read_bytes(), read_model_file(path).arrays
    flipped = good[:-9000] + bytes([good[-9000] ^ 1]) + good[-8999:]
    for content in (b"", b"a,b\n1,2\n", good[:5000], flipped, good.replace(b"student_t", b"studint_t")):
        path.write_bytes(content)
        with pytest.raises(gnssjax.InputError, match=r"site\.model: is damaged"):
            gnssjax.load(path)
    safetensors.numpy.save_file(arrays, path, {"gnssjax_format": "3"})
    with pytest.raises(gnssjax.InputError, match=r"site\.model: has format 3"):
        gnssjax.load(path)


def test_jupyter_summary_keeps_names_as_text(study):
    page = fit(study[:500].rename(columns={"error_m": "<b>x"}), "<b>x", key=0)._repr_html_()
    assert "&lt;b&gt;x" in page
    assert "<table" in page


def test_intervals_are_those_of_draws_of_the_weights(unsure):
    model, rows = unsure
    draws = propagate_by_sampling(model, rows, lambda p: p["scale"], key=0, draws=4000).draws
    expected = model.predict(rows, 0.9)[["scale_low", "scale_high"]].T
    np.testing.assert_allclose(np.quantile(draws, [0.05, 0.95], axis=0), expected, rtol=0.02)


def test_linear_and_sampled_propagation_agree_on_a_position_bound(model, study):
    directions = np.random.default_rng(0).normal(size=(8, 3))
    design = np.column_stack([directions / np.linalg.norm(directions, axis=1, keepdims=True), np.ones(8)])

    def bound_m(p):
        variance = p["scale"] ** 2 * p["df"] / (p["df"] - 2)
        return 2.45 * jnp.sqrt(jnp.diag(jnp.linalg.inv(design.T / variance @ design))[:2])

    linear = propagate(model, study[:8], bound_m)
    sampled = propagate_by_sampling(model, study[:8], bound_m, key=0, draws=4000)
    np.testing.assert_allclose(linear.value, sampled.value, rtol=0.003)
    np.testing.assert_allclose(linear.covariance, sampled.covariance, rtol=0.1)
    np.testing.assert_allclose(parameter_function(model, study[:8])({})["df"], model.predict(study[:8])["df"], 1e-5)


def test_predictive_is_the_average_over_draws(unsure):
    model, rows = unsure
    draws = propagate_by_sampling(
        model, rows, lambda p: jnp.stack([p["df"], p["loc"], p["scale"]]), key=0, draws=20_000
    )
    t, predictive, y = stats.t(*draws.draws.swapaxes(0, 1)), model.predictive(rows), model.quantile(rows, 0.001)
    assert (t.cdf(y).mean(axis=0) > 0.0011).all()  # the plug-in 0.001 would fail the next check
    np.testing.assert_allclose(predictive.cdf(y), t.cdf(y).mean(axis=0), rtol=0.08)
    np.testing.assert_allclose(np.exp(predictive.log_prob(y)), t.pdf(y).mean(axis=0), rtol=0.05)
    np.testing.assert_allclose(predictive.cdf(predictive.quantile(0.999)), 0.999, atol=1e-8)
    many = model.predictive(pd.concat([rows] * 500))
    assert stats.kstest(many.cdf(many.sample(key=0)), "uniform").pvalue > 0.01


def test_predictive_does_not_understate_the_far_tails(unsure):
    model, rows = unsure
    predictive, white = model.predictive(rows), 2 * np.random.default_rng(0).normal(size=(20_000, 3))
    weights = special.softmax(-3 / 8 * np.sum(white**2, axis=1))
    parameters = model.family.natural(predictive.mean[:, None] + white @ predictive.root)
    true = weights @ model.family.cdf(predictive.quantile(1e-7), *parameters)
    assert ((true > 0.2e-7) & (true < 3e-7)).all()


def test_overbound_holds_in_both_tails_and_is_tight(unsure):
    model, rows = unsure
    rows = pd.concat([rows, rows[:1].assign(cn0_dbhz=0.0)])
    bound, predictive = model.overbound(rows, 1e-5), model.predictive(rows)
    ratios = []
    for z in np.linspace(-special.ndtri(0.25), -special.ndtri(1e-5), 30):
        below, above = (predictive.cdf(bound["mean"] + side * z * bound["sigma"]) for side in (-1, 1))
        ratios.append(np.maximum(below, 1 - above) / special.ndtr(-z))
    np.testing.assert_allclose(np.max(ratios, axis=0), 1, atol=1e-3)


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")
def test_arviz_holds_the_pointwise_log_likelihood(model, study):
    converted = model.to_arviz(study[:200], key=0, draws=300)
    pointwise = converted.log_likelihood["error_m"]
    assert pointwise.shape == (1, 300, 200)
    np.testing.assert_allclose(pointwise.mean(("chain", "draw")), model.log_prob(study[:200]), atol=0.03)
    assert converted.posterior["scale_weights"].shape == (1, 300, 169)


def test_the_documented_code_reproduces_predict_from_the_export(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"azimuth_deg": rng.uniform(0, 250, 5000), "x": rng.lognormal(0, 1, 5000), "signal": "1C"})
    table["error_m"] = table["x"] * rng.standard_t(4, 5000)
    model = fit(table.assign(satellite="G01"), covariates=["azimuth_deg", "x"], key=0)
    assert model.surface().axes[1].width
    model.export(tmp_path / "m.json")
    manual, scope = (Path(__file__).parents[2] / "docs/export.md").read_text(), {}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "def evaluate" in code), scope)
    rows = pd.DataFrame({"azimuth_deg": rng.uniform(-400, 400, 300), "x": rng.lognormal(0, 3, 300)})
    rows.loc[0, "x"] = model.surface().axes[1].high
    exported = json.loads((tmp_path / "m.json").read_text())
    ours = pd.DataFrame([scope["evaluate"](exported, "G1C", row) for _, row in rows.iterrows()])
    assert 0.2 < ours["supported"].mean() < 0.8
    pd.testing.assert_frame_equal(ours, model.predict(rows)[ours.columns], rtol=1e-9)

    model.export(tmp_path / "m.csv", points=9)
    grid = pd.read_csv(tmp_path / "m.csv")
    assert len(grid) == 81
    np.testing.assert_allclose(grid["scale_high"], model.predict(grid)["scale_high"])
