"""The filter and smoother, against textbook forms in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.linalg import block_diag

from gnssjax.positioning.clocks import without_clock, without_group_clocks
from gnssjax.positioning.kalman import Gaussian, Transition, compress, run_filter, run_smoother, whiten


def drive(n_epochs, gaps_s=()):
    """Constant velocity with uneven steps and a control input; six ranges and two rates, a third of them masked."""
    random = np.random.default_rng(0)
    step_s = random.uniform(0.5, 1.5, n_epochs)
    step_s[random.choice(n_epochs, len(gaps_s))] = gaps_s
    matrix = np.array([np.kron([[1, t], [0, 1]], np.eye(3)) for t in step_s])
    noise = np.array([np.kron([[t**3 / 3, t**2 / 2], [t**2 / 2, t]], np.eye(3)) for t in step_s]) * 0.3
    state = random.normal(size=(n_epochs, 6)) * [20, 20, 20, 5, 5, 5]
    control = state - np.einsum("nij,nj->ni", matrix, np.roll(state, 1, 0)) + random.normal(size=state.shape)
    design = random.normal(size=(n_epochs, 8, 6)) * block_diag(np.ones((6, 3)), np.ones((2, 3)))
    sigma = np.r_[[4.0] * 6, 0.05, 0.05]
    value = np.einsum("nij,nj->ni", design, state) + sigma * random.normal(size=(n_epochs, 8))
    weight = (random.random(value.shape) > 0.3) / sigma**2
    weight[n_epochs // 2 : n_epochs // 2 + n_epochs // 60] = 0
    return matrix, control, noise, design, np.where(weight > 0, value, np.nan), weight


def textbook(matrix, control, noise, design, value, weight):
    x, p, filtered, predicted = np.zeros(6), 100 * np.eye(6), [], []
    for f, u, q, h, z, w in zip(matrix, control, noise, design, value, weight, strict=True):
        x, p, h, z, r = f @ x + u, f @ p @ f.T + q, h[w > 0], z[w > 0], np.diag(1 / w[w > 0])
        predicted.append((x, p))
        k = np.linalg.solve(h @ p @ h.T + r, h @ p).T
        x, p = x + k @ (z - h @ x), (np.eye(6) - k @ h) @ p @ (np.eye(6) - k @ h).T + k @ r @ k.T
        filtered.append((x, p))
    smoothed = [filtered[-1]]
    for (x, p), (x1, p1), f in zip(filtered[-2::-1], predicted[:0:-1], matrix[:0:-1], strict=True):
        g = np.linalg.solve(p1, f @ p).T
        smoothed.append((x + g @ (smoothed[-1][0] - x1), p + g @ (smoothed[-1][1] - p1) @ g.T))
    return [[np.array(part) for part in zip(*run, strict=True)] for run in (filtered, smoothed[::-1])]


@jax.jit
def ours(matrix, control, noise, design, value, weight):
    prior = Gaussian(jnp.zeros(6), 10 * jnp.eye(6))
    arguments = prior, Transition(matrix, control, jnp.linalg.cholesky(noise)), whiten(design, value, weight)
    return run_filter(*arguments)[0], run_smoother(*arguments)


def test_float32_matches_float64_over_an_hour_with_gaps():
    problem = drive(3600, gaps_s=[30, 60, 300])
    for found, (mean, covariance) in zip(ours(*problem), textbook(*problem), strict=True):
        sigma = np.sqrt(np.einsum("nii->ni", covariance))
        assert found.mean.dtype == np.float32
        assert np.abs((found.mean - mean) / sigma).max() < 0.005
        assert np.abs((found.covariance - covariance) / (sigma[:, None] * sigma[..., None])).max() < 0.005


def test_gradients_match_finite_differences():
    matrix, control, noise, design, value, weight = drive(12)

    @jax.jit
    def loss(scales):
        smoothed = ours(matrix, control, noise * scales[0], design, value, weight * scales[1])[1]
        return smoothed.mean.sum() + smoothed.covariance.sum()

    with jax.enable_x64():
        check_grads(loss, (np.array([1.3, 0.7]),), order=1, modes=["rev"])


@pytest.mark.parametrize("rows", [0, 1, 2, 8])
def test_compression_keeps_the_information_at_any_rank(rows):
    random = np.random.default_rng(rows)
    evidence = whiten(random.normal(size=(50, 8, 3)), random.normal(size=(50, 8)), (np.arange(8) < rows) * 4.0)
    small = jax.jit(compress)(evidence)
    np.testing.assert_allclose(small.design.mT @ small.design, evidence.design.mT @ evidence.design, atol=0.1)
    found, expected = (np.einsum("nri,nr->ni", *e) for e in (small, evidence))
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_eliminated_clocks_give_the_solution_that_estimates_them():
    """At full size and compiled: XLA fuses large reductions differently, and has got them wrong."""
    random = np.random.default_rng(0)
    design, value, weight = random.normal(size=(1024, 64, 3)), random.normal(size=(1024, 64)), random.random((1024, 64))
    group, slack = np.eye(16)[random.integers(0, 5, 64)], 0.2
    cases = [
        (jax.jit(without_clock)(design, value, weight), 1e-12),
        (jax.jit(without_group_clocks)(design, value, weight, group, slack), slack),
    ]
    for evidence, variance in cases:
        for k in 0, 500, 1023:
            rows = np.c_[design[k], np.ones(64), group * variance**0.5, value[k]] * weight[k, :, None] ** 0.5
            rows = np.r_[rows, np.eye(21)[4:20]]
            expected = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0][:3]
            np.testing.assert_allclose(np.linalg.lstsq(evidence.design[k], evidence.value[k])[0], expected, atol=1e-4)
