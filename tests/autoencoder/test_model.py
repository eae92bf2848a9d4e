from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gnssjax
from gnssjax import InputError, autoencoder
from gnssjax.autoencoder import FEATURES, RECIPES, Recipe, join_stations
from gnssjax.autoencoder.fitting import reconstruction_loss
from gnssjax.autoencoder.generalisation import CATEGORIES, training_sets
from gnssjax.autoencoder.network import network_of
from gnssjax.autoencoder.novelty import calibration_of
from gnssjax.report.figures import png
from gnssjax.report.latent import plot_decoder, plot_generalisation, plot_latent
from gnssjax.training import init_state, train_step

QUICK = Recipe(width=24, depth=2, samples=4096, steps=800, batch=128)


def sheet(seed, rows=2000, gap_db=8.0, noise=0.02):
    """Samples on a curved surface, which two coordinates describe and a plane does not."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, rows))
    cn0 = 40 + 8 * u + noise * rng.normal(size=rows)
    values = [cn0, cn0 - gap_db * (1 + v**2), v, 0.5 * u**2 + noise * rng.normal(size=rows)]
    return pd.DataFrame(dict(zip(FEATURES, values, strict=True))).assign(
        arc=np.arange(rows) // 20, elevation_deg=45 + 40 * u
    )


@pytest.fixture(scope="module")
def model():
    return autoencoder.fit(sheet(0), key=0, recipe=QUICK)


def test_it_beats_pca_and_reconstructs_in_the_tables_units(model):
    table = sheet(1).set_index(np.arange(2000)[::-1])
    assert model.error(table).mean() < 0.4 * autoencoder.fit_pca(sheet(0), key=0).error(table).mean()
    gap = (model.reconstruct(table) - table[list(FEATURES)]).abs()
    assert gap["cn0_1_dbhz"].mean() < 0.5
    np.testing.assert_allclose(
        (gap / model.normalisation.spread).mean(axis=1)[table.index], model.error(table), atol=1e-4
    )


def test_rows_are_independent_and_gaps_stay_gaps(model):
    table = sheet(2, rows=5000)
    table.loc[[3, 4], "cmc_1_m"] = [np.nan, np.inf]
    latent = model.encode(table)
    assert list(latent.index[latent.isna().any(axis=1)]) == [3, 4]
    np.testing.assert_allclose(model.encode(table[4990:]), latent[4990:], atol=1e-5)
    assert model.reconstruct(table[:0]).shape == (0, 4)


def test_saving_and_jax_transformations_keep_the_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, table = gnssjax.load(tmp_path / "model"), sheet(3)
    pd.testing.assert_frame_equal(loaded.reconstruct(table), model.reconstruct(table))
    assert loaded.novelty(table) == model.novelty(table)
    values = model.normalisation.apply(table[list(FEATURES)].to_numpy())
    latent = jax.jit(jax.vmap(lambda model, x: model.to_latent(x), (None, 0)))(loaded, values)
    np.testing.assert_allclose(latent, model.encode(table), atol=1e-4)


def test_any_columns_serve_and_a_key_repeats_the_fit(caplog):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"]).assign(c=7.0)
    table.loc[0, "a"] = np.nan
    recipe = replace(QUICK, steps=5)
    first, second = (autoencoder.fit(table, ["a", "b", "c"], key=k, recipe=recipe) for k in (1, jax.random.key(1)))
    pd.testing.assert_frame_equal(first.encode(table), second.encode(table))
    assert np.isfinite(first.reconstruct(table[1:]).to_numpy()).all()
    assert "Left out 1 rows" in caplog.text


@pytest.mark.parametrize(
    "table, options, message",
    [
        (sheet(0).drop(columns="cmc_2_m"), {}, "cmc_2_m.*sample_table"),
        (sheet(0).assign(cmc_2_m="x"), {}, "'cmc_2_m' holds 'x' at row 0"),
        (sheet(0)[:10], {}, "Only 10 rows"),
        (sheet(0)[:0], {}, "Only 0 rows"),
        (sheet(0), {"features": ["cmc_1_m"]}, "two or more"),
        (sheet(0), {"recipe": "best"}, "default or paper"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        autoencoder.fit(table, key=0, **options)


def test_the_papers_recipe_takes_the_same_steps_as_pytorch():
    torch = pytest.importorskip("torch")
    from bench.autoencoder_peer import torch_network

    recipe, rng = RECIPES["paper"], np.random.default_rng(0)
    assert (recipe.width, recipe.depth, recipe.steps * recipe.batch) == (256, 5, 100 * 2_000_000)
    network, peer = network_of(recipe, 4), torch_network(recipe, 4)
    params, batch = network.initial_params(rng), rng.normal(size=(64, 4)).astype("f4")
    for coder, own in zip(peer, params.values(), strict=True):
        layers = {"up": coder.up, "down": coder.down} | {f"layer_{n}": coder.layers[2 * n] for n in range(5)}
        for name, layer in layers.items():
            layer.weight.data, layer.bias.data = torch.tensor(own[name]["kernel"].T), torch.tensor(own[name]["bias"])
    adam, rows = torch.optim.Adam(peer.parameters(), 1e-4, weight_decay=1e-3), torch.tensor(batch)
    step = jax.jit(
        lambda s: train_step(
            s, batch, jax.random.key(0), loss=reconstruction_loss(network, recipe.knee), optimizer=recipe.optimiser()
        )
    )
    state = init_state(params, recipe.optimiser())
    for _ in range(4):
        adam.zero_grad()
        expected = torch.nn.functional.mse_loss(peer(rows), rows)
        expected.backward()
        adam.step()
        state, loss = step(state)
        assert float(loss) == pytest.approx(expected.item(), rel=2e-3)


def test_pca_matches_the_singular_value_decomposition():
    table = sheet(4, gap_db=1)
    pca = autoencoder.fit_pca(table, key=0)
    values = stats.zscore(table[list(FEATURES)].to_numpy())
    least = np.sum(np.linalg.svd(values, compute_uv=False)[2:] ** 2) / values.size
    assert np.mean(pca.residuals(table[list(FEATURES)].to_numpy()) ** 2) == pytest.approx(least, rel=0.05)


def test_novelty_is_uniform_for_familiar_samples_and_flags_others(model):
    assert stats.kstest(model.sample_novelty(sheet(5)), "uniform").statistic < 0.1
    assert not model.novelty(sheet(5)).novel
    assert model.novelty(sheet(5, gap_db=0)).novel


def test_p_values_of_familiar_sites_are_uniform():
    groups = np.random.default_rng(0).lognormal(-2, 0.3, (1000, 6))
    judged = [calibration_of(each[1:], each[1:]).judge(each[:1]) for each in groups]
    assert stats.kstest([each.p_value for each in judged], "uniform").pvalue > 0.01
    assert all(each.novel == (each.error > each.limit) for each in judged)


def test_smoothness_tells_a_pattern_from_what_only_an_arc_shares(model):
    table = sheet(6)
    assert autoencoder.smoothness(model, table, "elevation_deg", key=0) > 0.95
    clumps = table[:200].loc[np.repeat(range(200), 30)].assign(arc=np.repeat(range(200), 30))
    clumps["label"] = np.repeat(np.random.default_rng(0).normal(size=200), 30)
    assert autoencoder.smoothness(model, clumps, "label", key=0) < 0.05


def test_overlap_and_alignment_match_closed_forms():
    rng = np.random.default_rng(0)
    first, second = (pd.DataFrame(rng.normal((x, 0), 1, (40_000, 2)), columns=["a", "b"]) for x in (0, 1))
    pca = autoencoder.fit_pca(pd.concat([first, second]), ["a", "b"], key=0)
    shared = autoencoder.overlap(pca, {"first": first, "second": second})
    assert shared.loc["first", "second"] == pytest.approx(2 * stats.norm.cdf(-0.5), abs=0.02)
    other = autoencoder.fit_pca(first * [3, 0.2] + 5, ["a", "b"], key=0)
    alignment = autoencoder.align(other, pca, first)
    assert alignment.agreement == pytest.approx(1)
    np.testing.assert_allclose(alignment.apply(other.encode(second)), pca.encode(second), atol=1e-3)


def test_training_sets_follow_table_1():
    profiles = {f"{kind}{n}": f"{kind}_CN0" for kind in ("EQ", "DIF") for n in range(5)}
    sets = training_sets(profiles, 5, np.random.default_rng(0))
    assert len({tuple(names) for _, names in sets}) == 35
    for category, names in sets:
        assert tuple(sum(name.startswith(kind) for name in names) for kind in ("EQ", "DIF")) == CATEGORIES[category]


def test_mixing_profiles_generalises_and_the_figures_draw(caplog):
    stations = {f"{kind}{n}": sheet(n, 600, gap) for kind, gap in (("eq", 0), ("dif", 8)) for n in range(2)}
    study = autoencoder.study_generalisation(
        stations, {"bad": sheet(9, noise=1)}, key=0, models_per_category=1, recipe=QUICK
    )
    assert "No MIX_8_AE models" in caplog.text
    means = study.summary().xs("mean", axis=1, level=1)
    assert means.loc["MIX_2_AE", "DIF_CN0"] < means.loc["EQ_CN0_AE", "DIF_CN0"] / 2
    assert means.loc["MIX_2_AE", "EQ_CN0"] < means.loc["DIF_CN0_AE", "EQ_CN0"]
    assert (means["HIGH_DEGR"] > 2 * means["training"]).all()
    mixed, table = study.models[-1], join_stations(stations)
    latent = plot_latent(mixed, table, ["station", "elevation_deg"])
    assert [panel.get_title("left") for panel in latent.axes[:2]] == ["station", "elevation (°)"]
    assert all(png(figure, 30) for figure in (latent, plot_decoder(mixed), plot_generalisation(study)))


def test_a_rows_own_error_never_reaches_its_covariates(model):
    samples = sheet(7, rows=100).assign(gps_time_s=30.0 * np.arange(100), satellite="G01").drop(index=50)
    parts = [
        samples.assign(signal=signal, cn0_dbhz=samples[f"cn0_{n}_dbhz"], error_m=samples[f"cmc_{n}_m"])
        for n, signal in ((1, "1C"), (2, "2W"))
    ]
    errors = pd.concat(parts).drop(columns=list(FEATURES))
    changed = errors.assign(error_m=errors["error_m"] + (errors["gps_time_s"] == 300))
    before, after = (autoencoder.with_latent_covariates(each, model)["latent_1"] for each in (errors, changed))
    assert set(before.index[before.isna()]) == {0, 20, 40, 51, 60, 80}
    assert set(before.index[(before - after).abs() > 0]) == {11}
