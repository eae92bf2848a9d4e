import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import gnssjax
from gnssjax.regression import Family, Normal, SkewT, StudentT, WrappedT, fit

Y = np.linspace(-0.45, 0.45, 19)
PROBABILITIES = np.array([1e-6, 0.01, 0.3, 0.5, 0.8, 0.999])


class Logistic(Family):
    name = "logistic"
    parameters = Normal.parameters

    def log_prob(self, y, loc, scale):
        return jax.scipy.stats.logistic.logpdf(y, loc, scale)

    def cdf(self, y, loc, scale):
        return special.expit((y - loc) / scale)

    def quantile(self, probability, loc, scale):
        return loc + scale * special.logit(probability)


@pytest.mark.parametrize(
    ("family", "parameters", "frozen"),
    [(Normal(), (0.1, 0.2), stats.norm(0.1, 0.2))]
    + [(StudentT(), (0.1, 0.2, df), stats.t(df, 0.1, 0.2)) for df in (0.3, 1.0, 4.5, 1e3, 1e12)]
    + [(SkewT(), (0.1, 0.2, 3.0, 0.0), stats.t(3, 0.1, 0.2))],
)
def test_agrees_with_scipy(family, parameters, frozen):
    np.testing.assert_allclose(family.log_prob(Y, *parameters), frozen.logpdf(Y), atol=1e-7)
    np.testing.assert_allclose(family.log_prob(jnp.array(Y), *jnp.array(parameters)), frozen.logpdf(Y), atol=1e-5)
    np.testing.assert_allclose(family.cdf(Y, *parameters), frozen.cdf(Y), rtol=1e-9)
    np.testing.assert_allclose(family.quantile(PROBABILITIES, *parameters), frozen.ppf(PROBABILITIES), rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "parameters", "ends"),
    [(SkewT(), (0.1, 0.2, df, skew), (-np.inf, np.inf)) for df, skew in ((1.5, 0.7), (30.0, -0.4))]
    + [
        (WrappedT(), (0.0, s, df), (-0.5, 0.5))
        for s, df in ((0.02, 1.0), (0.1, 0.7), (0.2, 4.0), (0.5, 2.0), (0.3, 1e6))
    ],
)
def test_agrees_with_quadrature(family, parameters, ends):
    def mass(y):
        return integrate.quad(lambda y: np.exp(family.log_prob(y, *parameters)), ends[0], y)[0]

    assert mass(ends[1]) == pytest.approx(1, abs=2e-4)
    np.testing.assert_allclose(family.cdf(Y, *parameters), [mass(y) for y in Y], atol=2e-4)
    quantiles = family.quantile(PROBABILITIES, *parameters)
    np.testing.assert_allclose(family.cdf(quantiles, *parameters), PROBABILITIES, rtol=1e-6)


@pytest.mark.parametrize("scale", [0.01, 0.1, 0.4])
def test_wrapped_cauchy_has_its_closed_form(scale):
    expected = 2 * np.pi * stats.wrapcauchy(np.exp(-2 * np.pi * scale)).pdf(2 * np.pi * ((Y - 0.3) % 1))
    np.testing.assert_allclose(np.exp(WrappedT().log_prob(Y, 0.3, scale, 1.0)), expected, rtol=3e-4)


@pytest.mark.parametrize("family", [Normal(), StudentT(), SkewT(), WrappedT(), Logistic()], ids=lambda f: f.name)
def test_recovers_known_curves(family, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 40_000)
    truth = [0.45 + 0.1 * np.sin(3 * x), 0.04 + 0.08 * x, 3 + 2 * x, 0.6 * x - 0.1][: len(family.parameters)]
    if family.name == "wrapped_t":  # the location crosses the end of the period
        y = (truth[0] + truth[1] * rng.standard_t(truth[2]) + 0.5) % 1 - 0.5
    else:
        y = family.quantile(rng.random(len(x)), *truth)
    table = pd.DataFrame({"x": x, "y": y})
    fit(table, "y", "x", family, key=0).save(tmp_path / "m")
    predicted = gnssjax.load(tmp_path / "m").predict(table)
    if family.name == "wrapped_t":
        truth[0] += np.round(predicted["loc"] - truth[0])
    for name, values, width in zip(family.names, truth, (0.03, 0.02, 2.5, 0.2), strict=False):
        assert np.mean((predicted[f"{name}_low"] <= values) & (values <= predicted[f"{name}_high"])) > 0.9
        assert (predicted[f"{name}_high"] - predicted[f"{name}_low"]).median() < width


def test_wrapped_family_refuses_other_units():
    table = pd.DataFrame({"x": np.arange(100.0), "radians": np.linspace(-3, 3, 100)})
    with pytest.raises(gnssjax.InputError, match="more than the period"):
        fit(table, "radians", "x", "wrapped_t", key=0)
