import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import BSpline

from gnssjax.regression import Lattice, bspline_basis, gmrf_precision, tensor_basis
from gnssjax.regression.gmrf import GMRF
from gnssjax.regression.lattice import outer, sextics
from gnssjax.regression.surface import evaluate

LATTICES = [Lattice((7,), (False,)), Lattice((6, 5), (True, False)), Lattice((4, 5, 6), (False, True, False))]


def scipy_basis(position, knots, periodic):
    cells = knots if periodic else knots - 3
    basis = BSpline.design_matrix(position, np.arange(-3.0, cells + 4), 3).toarray()
    if periodic:
        basis[:, :3] += basis[:, knots:]
    return basis[:, :knots]


def dense_precision(knots, periodic, tau_squared, kappa):
    laplacian = 0
    for axis, (n, ring) in enumerate(zip(knots, periodic, strict=True)):
        edges = np.eye(n, k=1) + (np.eye(n, k=1 - n) if ring else 0)
        line = np.diag((edges + edges.T).sum(axis=1)) - edges - edges.T
        before, after = np.eye(int(np.prod(knots[:axis]))), np.eye(int(np.prod(knots[axis + 1 :])))
        laplacian = laplacian + np.kron(np.kron(before, line), after)
    operator = kappa**2 * np.eye(len(laplacian)) + laplacian
    return tau_squared * operator.T @ operator


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("knots", [4, 13])
def test_basis_matches_scipy_under_jit(knots, periodic):
    x = np.append(np.random.default_rng(0).uniform(20, 50, 200), [20, 50])
    with jax.numpy_rank_promotion("raise"):
        ours = jax.jit(lambda x: bspline_basis(x, 20.0, 50.0, knots, periodic))(x)
    expected = scipy_basis((x - 20) / 30 * (knots if periodic else knots - 3), knots, periodic)
    np.testing.assert_allclose(ours, expected, atol=3e-6)


def test_tensor_basis_is_the_row_wise_kronecker_product():
    marginals = [np.random.default_rng(n).random((9, n)) for n in (4, 5, 6)]
    expected = np.einsum("ra,rb,rc->rabc", *marginals).reshape(9, -1)
    np.testing.assert_allclose(jax.jit(tensor_basis)(marginals), expected, rtol=1e-6)


def test_basis_has_the_derivative_of_scipys():
    slope = jax.jacfwd(lambda x: bspline_basis(x[None], 0.0, 10.0)[0])(3.3)
    np.testing.assert_allclose(slope, BSpline(np.arange(-3.0, 14), np.eye(13), 3)(3.3, nu=1), atol=1e-6)


@pytest.mark.parametrize("lattice", [*LATTICES, Lattice((13, 13), (False, False))])
def test_precision_matches_the_dense_matrix_under_jit(lattice):
    sparse = jax.jit(lambda t: gmrf_precision(lattice.knots, t, periodic=lattice.periodic))(2.5)
    expected = dense_precision(lattice.knots, lattice.periodic, 2.5, 0.1)
    np.testing.assert_allclose(sparse.todense(), expected, rtol=1e-6)
    assert sparse.nse == np.count_nonzero(expected)


@pytest.mark.parametrize(("lattice", "kappa"), list(zip(LATTICES, (0.3, 0.1, 0.1), strict=True)))
def test_field_is_the_multivariate_normal(lattice, kappa):
    field = GMRF(lattice, jnp.array([1.5]), jnp.array([3.0]))
    precision = dense_precision(lattice.knots, lattice.periodic, 3.0, kappa)
    draws = np.asarray(field.sample(jax.random.key(0), (2000,)))[:, 0]
    normal = stats.multivariate_normal(np.full(lattice.size, 1.5), np.linalg.inv(precision))
    np.testing.assert_allclose(field.log_prob(draws[:5, None])[:, 0], normal.logpdf(draws[:5]), rtol=1e-3, atol=1e-3)
    assert np.mean(np.sum((draws - 1.5) @ precision * (draws - 1.5), axis=1)) == pytest.approx(lattice.size, rel=0.05)


@pytest.mark.parametrize("lattice", LATTICES)
def test_polynomial_shortcuts_equal_the_dense_products(lattice):
    rng = np.random.default_rng(0)
    positions = [rng.uniform(0, cells, 300) for cells in lattice.cells]
    basis = outer([scipy_basis(*each).T for each in zip(positions, lattice.knots, lattice.periodic, strict=True)]).T
    cell, fractions = lattice.locate(positions)
    w, beta, sigma = rng.random(300), rng.random(lattice.size), rng.random((lattice.size, lattice.size))
    moments = np.zeros((1, np.prod(lattice.cells), 7 ** len(positions)))
    np.add.at(moments[0], cell, (outer([sextics(f) for f in fractions]) * w).T)
    np.testing.assert_allclose(lattice.assemble(moments, pairs=False)[0], basis.T @ w, atol=1e-12)
    np.testing.assert_allclose(lattice.assemble(moments, pairs=True)[0], basis.T * w @ basis, atol=1e-12)
    np.testing.assert_allclose(evaluate(lattice.polynomials(beta[None]), cell, fractions)[0], basis @ beta)
    variance = evaluate(lattice.polynomials(sigma[None]), cell, fractions)[0]
    np.testing.assert_allclose(variance, np.diag(basis @ sigma @ basis.T))
