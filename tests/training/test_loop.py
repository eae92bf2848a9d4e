import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.training import join_hosts, train

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
Y = X @ np.float32([1, -2, 3]) + np.random.default_rng(1).normal(0, 0.1, 200).astype(np.float32)


def squares(params, calls, batch, keys, axis_name):
    return jnp.mean((batch[0] @ params - batch[1]) ** 2), calls + 1


def fit(y=Y, rate=0.05, **options):
    options = {"key": jax.random.key(0), "steps": 250, "batch_size": 16, "mutable": np.float32(0)} | options
    return train(squares, optax.adam(optax.cosine_decay_schedule(rate, 250)), np.zeros(3, "f"), (X, y), **options)


def test_reaches_least_squares_and_reports_each_round():
    rounds = []
    run = fit(rate=0.2, progress=rounds.append)
    np.testing.assert_allclose(run.params, np.linalg.lstsq(X, Y)[0], atol=0.02)
    assert [r.step for r in rounds] == [100, 200, 250]
    assert run.mutable == run.best_step == 250


def test_keeps_the_best_weights_and_never_a_nan_score():
    scores, seen = iter([np.nan, 2.0, 1.0, np.nan]), []
    run = fit(validate=lambda params, _: (seen.append(params), next(scores))[1])
    assert (run.best_step, run.best_validation, run.mutable) == (200, 1, 200)
    np.testing.assert_array_equal(run.params, seen[2])


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_passes_over_batches_that_are_not_finite(bad, caplog):
    run = fit(np.where(np.arange(200) == 7, np.float32(bad), Y), rate=0.2)
    assert 0 < run.state.skipped == 250 - run.mutable
    assert np.isfinite(run.losses[1:]).all()
    assert "passed over" in caplog.text
    np.testing.assert_allclose(run.params, [1, -2, 3], atol=0.05)


def test_fails_if_no_batch_is_finite():
    with pytest.raises(ConvergenceError):
        fit(Y * np.nan)


def test_members_learn_and_keep_their_best_apart():
    scores = iter([[3, 3], [1, 2], [2, 1]])
    data = np.stack([X, X]), np.stack([Y, -Y])
    options = {"key": jax.random.key(0), "steps": 200, "batch_size": 16, "mutable": np.zeros(2, "f"), "members": True}
    run = train(squares, optax.sgd(0.05), np.zeros((2, 3), "f"), data, validate=lambda *_: next(scores), **options)
    np.testing.assert_allclose(run.params, [[1, -2, 3], [-1, 2, -3]], atol=0.05)
    assert run.best_step.tolist() == run.mutable.tolist() == [100, 200]


def test_resumes_exactly_and_refuses_another_run(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    options = {"checkpoint": tmp_path / "run", "validate": lambda params, _: abs(params[0] - 0.5)}
    with pytest.raises(KeyboardInterrupt):
        fit(progress=interrupt, **options)
    rounds = []
    resumed = fit(progress=rounds.append, **options)
    assert [r.step for r in rounds] == [200, 250]
    jax.tree.map(np.testing.assert_array_equal, resumed, fit(validate=options["validate"]))
    for other in {"y": -Y}, {"steps": 300}, {"key": jax.random.key(1)}, {"description": "other"}:
        with pytest.raises(InputError, match="other data or settings"):
            fit(**options, **other)


def test_refuses_bad_options():
    with pytest.raises(InputError, match="at least 1"):
        fit(steps=0)
    with pytest.raises(InputError, match="ADDRESS:PORT"):
        join_hosts("no-port", 2, 0)
