"""The fit against the paper's method in Pyro and the same plain model in NumPyro; its scaling; and `predict`.

A peer's settings are tried from the cheapest up. The first that covers 95% of the rows, with RMS errors within 25% of
ours for all three parameters, gives its time. The search stops after five minutes.
"""

import itertools
import os
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from bench.common import best_seconds, in_new_process, show, timed
from gnssjax.simulate.study import study_accuracy, synthetic_study

ROWS = 1_000_000
SEARCH_S = 300
GRID = sorted(
    itertools.product((1500, 3000, 4500, 13_500), (5000, 20_000), (0.03, 0.1)),  # steps, batch, first learning rate
    key=lambda setting: setting[0] * (setting[1] + 5000),
)
RATE_DECAY = 0.01  # over the whole run


def ours(rows, repeats):
    """Seconds for the imports and a first fit with an empty compilation cache, for a warm fit, and for `predict`."""
    table = synthetic_study(rows, seed=0)
    with tempfile.TemporaryDirectory() as os.environ["JAX_COMPILATION_CACHE_DIR"]:
        began = time.perf_counter()
        from gnssjax.regression import fit

        model = fit(table, key=0)
        first_s = time.perf_counter() - began
        warm_s = best_seconds(fit, table, key=0, repeats=repeats)
    table = table[:ROWS]
    return first_s, warm_s, best_seconds(model.predict, table), study_accuracy(table, model.predict(table)), model


def families():
    from gnssjax.regression import fit

    table = synthetic_study(ROWS, seed=0)
    rows = []
    for family in ("student_t", "normal", "skew_t", "wrapped_t"):
        own = table.assign(error_m=table["error_m"] / 2 % 1) if family == "wrapped_t" else table
        first_s = timed(fit, own, family=family, key=0)[1]
        rows.append({"family": family, "first_s": first_s, "warm_s": best_seconds(fit, own, family=family, key=0)})
    return [row | {"warm / student_t": row["warm_s"] / rows[0]["warm_s"]} for row in rows]


def dense_problem(table, surface):
    """The dense basis on our knots, and the response standardised as we do."""
    from scipy.interpolate import BSpline

    first, second = (
        BSpline.design_matrix(a.position(table[a.name].to_numpy()), np.arange(-3.0, a.cells + 4), 3)
        .astype(np.float32)
        .toarray()
        for a in surface.axes
    )
    y = (table["error_m"].to_numpy() - surface.centre) / surface.spread
    return (first[:, :, None] * second[:, None, :]).reshape(len(y), -1), y.astype(np.float32)


def in_pyro(basis, y, prior, steps, batch, rate):
    import pyro
    import pyro.distributions as dist
    import torch
    from pyro.infer.autoguide import AutoLowRankMultivariateNormal, init_to_value

    pyro.clear_param_store()
    pyro.set_rng_seed(0)
    pyro.enable_validation(False)
    basis, y = torch.from_numpy(basis), torch.from_numpy(y)
    operator, means, shapes = (torch.tensor(array, dtype=torch.float32) for array in prior)
    size = len(operator)

    def model(rows):
        tau_squared = pyro.sample("tau_squared", dist.Gamma(shapes, 0.5).to_event(1))
        weights = pyro.sample("weights", dist.Normal(torch.zeros(3, size), 1.0).to_event(2).mask(False))
        white = (weights - means[:, None]) @ operator
        pyro.factor("field", (size * tau_squared.log() - tau_squared * (white**2).sum(1)).sum() / 2)
        loc, log_scale, log_df = weights @ basis[rows].T
        likelihood = dist.StudentT(log_df.exp(), loc, log_scale.exp()).log_prob(y[rows]).sum()
        pyro.factor("y", likelihood * len(y) / len(rows))

    start = init_to_value(values={"tau_squared": torch.full((3,), 5.0), "weights": means[:, None].repeat(1, size)})
    guide = AutoLowRankMultivariateNormal(model, init_loc_fn=start)
    optimiser = pyro.optim.ClippedAdam({"lr": rate, "lrd": RATE_DECAY ** (1 / steps), "clip_norm": np.inf})
    svi = pyro.infer.SVI(model, guide, optimiser, pyro.infer.Trace_ELBO())
    for _ in range(steps):
        svi.step(torch.randint(len(y), (batch,)))
    posterior = guide.get_posterior()
    return posterior.mean.detach().numpy()[3:], posterior.covariance_matrix.detach().numpy()[3:, 3:]


def in_numpyro(basis, y, prior, steps, batch, rate):
    import jax
    import optax
    from numpyro.infer import SVI, Trace_ELBO, init_to_value
    from numpyro.infer.autoguide import AutoLowRankMultivariateNormal

    from gnssjax.regression import Lattice, StudentT, spline_model

    def model(basis, y, rows=len(y)):  # noqa: B008
        spline_model(StudentT(), Lattice((13, 13), (False, False)), basis, y, rows / batch)

    start = {"tau_squared": np.full(3, 5.0), "weights": np.repeat(prior[1][:, None], basis.shape[1], axis=1)}
    guide = AutoLowRankMultivariateNormal(model, init_loc_fn=init_to_value(values=start))
    svi = SVI(model, guide, optax.adam(optax.exponential_decay(rate, steps, RATE_DECAY)), Trace_ELBO())

    @jax.jit
    def run(basis, y):
        def step(state, key):
            rows = jax.random.randint(key, (batch,), 0, len(y))
            return svi.stable_update(state, basis[rows], y[rows])

        state = svi.init(jax.random.key(0), basis[:batch], y[:batch])
        params = svi.get_params(jax.lax.scan(step, state, jax.random.split(jax.random.key(1), steps))[0])
        posterior = guide.get_posterior(params)
        return posterior.mean[3:], posterior.covariance_matrix[3:, 3:]

    return jax.device_get(run(basis, y))


def peer(name, model, prior, target):
    """Each setting tried, and the seconds that the peer's imports took."""
    from dataclasses import replace
    from importlib import import_module

    table, surface = synthetic_study(ROWS, seed=0), model.surface()
    import_s = timed(import_module, name.lower())[1]
    (basis, y), basis_s = timed(dense_problem, table, surface)
    tried, units = [], np.repeat([surface.spread, 1, 1], basis.shape[1])
    for setting in GRID:
        (mean, covariance), seconds = timed({"Pyro": in_pyro, "NumPyro": in_numpyro}[name], basis, y, prior, *setting)
        mean = (mean * units).reshape(3, -1) + np.array([[surface.centre], [np.log(surface.spread)], [0]])
        theirs = replace(surface, mean=mean, covariance=covariance * np.outer(units, units))
        accuracy = study_accuracy(table, replace(model, surfaces={"all": theirs}).predict(table))
        covered, error = accuracy["covered_percent"].min(), (accuracy["rms_error"] / target["rms_error"]).max()
        tried.append(
            dict(zip(("steps", "batch", "rate"), setting, strict=True))
            | {"seconds": basis_s + seconds, "least covered, %": covered, "worst error / ours": error}
            | {"good": covered >= 95 and error <= 1.25}
        )
        print(name, tried[-1], file=sys.stderr, flush=True)
        if tried[-1]["good"] or sum(row["seconds"] for row in tried) > SEARCH_S:
            break
    return pd.DataFrame(tried), import_s


def main():
    from gnssjax.regression.gmrf import gmrf_operator
    from gnssjax.regression.hierarchy import prior_means, prior_shapes

    sizes = {rows: in_new_process(ours, rows, 2 if rows > ROWS else 5) for rows in (300, 20_000, ROWS, 10 * ROWS)}
    (first_s, warm_s, predict_s, accuracy, model), _ = sizes[ROWS]
    show(
        "gnssjax.regression.fit",
        [
            {"rows": rows, "imports and first_s": r[0], "warm_s": r[1], "warm / 10⁶": r[1] / warm_s, "peak_mb": peak}
            for rows, (r, peak) in sizes.items()
        ],
    )
    print(f"\npredict: {ROWS / predict_s / 1e6:.1f} million rows a second")
    show("Families, 1,000,000 rows", in_new_process(families)[0])
    if "--no-peers" in sys.argv:
        return
    prior = gmrf_operator(model.surface().lattice).toarray(), prior_means(model.family), prior_shapes(model.family)
    for name in ("Pyro", "NumPyro"):
        (tried, import_s), peak = in_new_process(peer, name, model, prior, accuracy)
        show(f"{name}, 1,000,000 rows, peak {peak:.0f} MB", tried)
        seconds, bound = tried["seconds"].iloc[-1], "" if tried["good"].any() else "at least "
        print(
            f"We are {bound}{seconds / warm_s:.1f} times faster warm, and {(seconds + import_s) / first_s:.1f} at first"
        )


if __name__ == "__main__":
    main()
