import numpy as np
import pytest

from gnssjax.simulate.rays import cast

EAST_WALL = [10, -1e4, 10, 1e4, 20]


def toward(azimuth_deg, elevation_deg):
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.sin(azimuth) * np.cos(elevation), np.cos(azimuth) * np.cos(elevation), np.sin(elevation)], -1)


def test_one_wall_against_closed_forms():
    rng = np.random.default_rng(0)
    direction = toward(rng.uniform(0, 360, 500), rng.uniform(3, 89, 500))
    rays = cast(np.array([EAST_WALL], float), np.zeros((1, 3)), direction[None])
    east, _, up = direction.T
    below_the_top = 10 * up < 20 * np.abs(east)
    np.testing.assert_array_equal(rays.detour_m[0] > 0, below_the_top & (east > 0))
    reflects = below_the_top & (east < 0)
    np.testing.assert_allclose(rays.echo_m[0], np.where(reflects, -2 * 10 * east, np.inf))
    np.testing.assert_allclose(rays.echo[0, reflects], direction[reflects] * [-1, 1, 1], atol=1e-12)


def test_detour_over_an_edge():
    direction = toward(90, 30)
    rays = cast(np.array([EAST_WALL], float), np.zeros((1, 3)), direction[None, None])
    assert rays.detour_m.item() == pytest.approx(np.hypot(10, 20) - direction @ [10, 0, 20])


@pytest.mark.parametrize(
    ("other", "echo_m"),
    [
        ([-10, -99, -10, 99, 29], 20 * np.sqrt(0.5)),  # the incoming ray passes at a height of 30 m
        ([-10, -99, -10, 99, 31], np.inf),
        ([5, -1, 5, 1, 6], np.inf),  # in the way of the reflected ray, and shaded itself
    ],
)
def test_other_walls_hide_a_reflection(other, echo_m):
    walls = np.array([EAST_WALL, other, [-2, -99, -2, 99, 15]], float)
    assert cast(walls, np.zeros((1, 3)), toward(270, 45)[None, None]).echo_m.item() == pytest.approx(echo_m)


def test_turning_and_moving_the_scene_changes_nothing():
    rng = np.random.default_rng(1)
    walls = np.column_stack([rng.uniform(-60, 60, (8, 4)), rng.uniform(5, 30, 8)])
    antenna_m, direction = rng.uniform(-20, 20, (70, 3)), toward(*rng.uniform([0, 5], [360, 80], (70, 9, 2)).T.mT)
    turn, shift_m = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]]), np.array([500, -300, 0])
    moved = np.column_stack([(walls[:, :4].reshape(-1, 2) @ turn[:2, :2] + shift_m[:2]).reshape(-1, 4), walls[:, 4]])
    before, after = cast(walls, antenna_m, direction), cast(moved, antenna_m @ turn + shift_m, direction @ turn)
    assert np.isfinite(before.echo_m).sum() > 50
    np.testing.assert_allclose([after.echo_m, after.detour_m], [before.echo_m, before.detour_m], atol=1e-8)
