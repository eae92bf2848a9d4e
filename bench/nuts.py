"""The variational posterior against NUTS on the same NumPyro model."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import potential_energy

from bench.common import show
from gnssjax.regression import bspline_basis, fit, spline_model, tensor_basis
from gnssjax.simulate.study import synthetic_study


def against_nuts(table, model, draws):
    """For each parameter and row: the gap between the means in NUTS's standard deviations, and the ratio of those."""
    surface = model.surface()
    basis = tensor_basis([bspline_basis(table[a.name].to_numpy(), a.low, a.high, a.knots) for a in surface.axes])
    y = jnp.asarray((table[model.response].to_numpy() - surface.centre) / surface.spread)
    count, size = surface.mean.shape
    shift, units = np.zeros((count, 1)), np.ones((count, 1))
    shift[:2, 0], units[0] = (surface.centre, np.log(surface.spread)), surface.spread

    # NUTS moves in linearly transformed coordinates, which changes its speed and not its target.
    start = np.append((surface.mean - shift) / units, np.log(surface.tau_squared))
    root = np.linalg.cholesky(surface.covariance) / np.repeat(units, size)[:, None]
    root = scipy.linalg.block_diag(root, np.eye(count) * (size / 2) ** -0.5)

    def energy(white):
        point = start + jnp.dot(root, white)
        sites = {"weights": point[:-count].reshape(count, size), "tau_squared": point[-count:]}
        return potential_energy(spline_model, (model.family, surface.lattice, basis, y), {}, sites)

    sampler = NUTS(potential_fn=energy, adapt_mass_matrix=False, max_tree_depth=6)
    mcmc = MCMC(sampler, num_warmup=draws // 10, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(1), init_params=jax.random.normal(jax.random.key(2), start.shape))
    weights = (start + np.asarray(mcmc.get_samples()) @ root.T)[:, :-count].reshape(draws, count, size) * units + shift
    predictors = weights @ np.asarray(basis)[:: max(len(table) // 2000, 1)].T
    (_, mean, high), supported = model.predictors(table[:: max(len(table) // 2000, 1)], 0.682689492)
    sd = predictors.std(axis=0)
    return (np.abs(mean - predictors.mean(axis=0)) / sd)[:, supported], ((high - mean) / sd)[:, supported]


def main():
    table = synthetic_study(20_000, seed=0)
    model = fit(table, key=0)
    gaps, ratios = against_nuts(table, model, draws=3000)
    rows = [
        {
            "predictor": parameter.name,
            "mean within 0.25 sd, %": 100 * np.mean(gap < 0.25),
            "sd within 20%, %": 100 * np.mean(np.abs(ratio - 1) < 0.2),
            "median gap, sd": np.median(gap),
            "median sd ratio": np.median(ratio),
        }
        for parameter, gap, ratio in zip(model.family.parameters, gaps, ratios, strict=True)
    ]
    show("Against NUTS, 20,000 rows", rows)


if __name__ == "__main__":
    main()
