"""Batched least squares, against SciPy."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from gnssjax.gnss.frames import dot, enu_axes, geodetic_to_ecef, length
from gnssjax.gnss.snapshot import solve_position, solve_velocity

EPOCHS = 60


def scene(seed, satellites=14):
    """Receivers all over the globe, with rows in no order and three clocks an epoch."""
    generator = np.random.default_rng(seed)
    lat, lon = generator.uniform((-90, -180), (90, 180), (EPOCHS, 2)).T
    order = generator.permutation(EPOCHS * satellites)
    epoch, group = order // satellites, order % satellites % 3
    elevation, azimuth = generator.uniform((0.1, 0), (1.5, 2 * np.pi), (len(epoch), 2)).T
    local = np.column_stack(
        [np.cos(elevation) * np.sin(azimuth), np.cos(elevation) * np.cos(azimuth), np.sin(elevation)]
    )
    direction, truth_m = np.einsum("ni,nij->nj", local, enu_axes(lat, lon)[epoch]), geodetic_to_ecef(lat, lon, 100)
    distance_m, sigma_m = generator.uniform((2e7, 1), (3.8e7, 3), (len(epoch), 2)).T
    range_m = distance_m + 3e5 + 2000 * group + generator.normal(0, sigma_m)
    return epoch, group, truth_m, truth_m[epoch] + direction * distance_m[:, None], range_m, sigma_m


def test_plain_solution_is_scipys():
    epoch, group, truth_m, satellite_m, range_m, sigma_m = scene(0)
    solution = solve_position(epoch, EPOCHS, satellite_m, range_m, sigma_m, group, robust=False)

    def misfit(x, rows, origin_m):
        modelled_m = length(satellite_m[rows] - origin_m - 1e3 * x[:3]) + 1e3 * x[3:][group[rows]]
        return (range_m[rows] - modelled_m) / sigma_m[rows]

    for index in range(0, EPOCHS, 6):
        rows = epoch == index
        fit = least_squares(misfit, np.zeros(6), "3-point", args=(rows, truth_m[index]), xtol=1e-14, ftol=1e-14)
        np.testing.assert_allclose(solution.vector[index] - truth_m[index], 1e3 * fit.x[:3], atol=1e-3)
        assert solution.clock[index] == pytest.approx(1e3 * fit.x[3], abs=1e-3)
        np.testing.assert_allclose(solution.residual[rows], fit.fun * sigma_m[rows], atol=1e-3)


@pytest.mark.parametrize("blunder_m", [150, 299_792, 6e6])
def test_blunders_are_shed_from_a_cold_start(blunder_m):
    epoch, group, truth_m, satellite_m, range_m, sigma_m = scene(1, satellites=18)
    range_m[np.unique(epoch, return_index=True)[1]] += blunder_m
    robust, plain = (
        length(solve_position(epoch, EPOCHS, satellite_m, range_m, sigma_m, group, robust=robust).vector - truth_m)
        for robust in (True, False)
    )
    assert np.mean(robust < 8) > 0.95
    assert np.mean(plain < 8) < 0.1


def test_an_epoch_depends_on_no_other_and_too_few_rows_give_nan():
    epoch, group, _, satellite_m, range_m, sigma_m = scene(2)
    whole = solve_position(epoch, EPOCHS, satellite_m, range_m, sigma_m, group)
    range_m[np.flatnonzero(epoch == 3)[3:]] = np.nan
    satellite_m[epoch == 4] = satellite_m[epoch == 4][0]
    rows = epoch < 20
    part = solve_position(epoch[rows], 21, satellite_m[rows], range_m[rows], sigma_m[rows], group[rows])
    expected = whole.vector[:21].copy()
    expected[[3, 4, 20]] = np.nan
    np.testing.assert_array_equal(part.vector, expected)
    assert np.isnan(solve_position(epoch[:0], 2, satellite_m[:0], range_m[:0], 1.0).vector).all()


def test_velocity():
    epoch, _, truth_m, satellite_m, _, _ = scene(3)
    generator, line_m = np.random.default_rng(3), satellite_m - truth_m[epoch]
    direction, velocity_mps = line_m / length(line_m)[:, None], generator.normal(0, 20, (EPOCHS, 3))
    satellite_mps = generator.normal(0, 2000, direction.shape)
    rate_mps = dot(satellite_mps - velocity_mps[epoch], direction) + 55
    exact = solve_velocity(epoch, EPOCHS, direction, satellite_mps, rate_mps, 0.1, robust=False)
    np.testing.assert_allclose(exact.vector, velocity_mps, atol=1e-9)
    np.testing.assert_allclose(exact.clock, 55)
    rate_mps[np.unique(epoch, return_index=True)[1]] += 30
    robust = solve_velocity(epoch, EPOCHS, direction, satellite_mps, rate_mps, 0.1)
    assert np.mean(length(robust.vector - velocity_mps) < 0.05) > 0.9
