"""A grid of streets, its buildings, and a vehicle that drives through it. Coordinates are east, north and up."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from gnssjax.gnss.frames import Floats

_HEADINGS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_STEP_M, _STEP_S = 0.5, 0.1
_ACCELERATION_MPS2, _CORNER_MPS = 1.2, 4.0
_LANE_M, _CORNER_ROUNDING_M, _STOP_LINE_M = 2.0, 4.0, 15.0


@dataclass(frozen=True)
class City:
    """Square blocks of four lots each.

    Attributes:
        height_m: median height of a building above the antenna.
        built: the share of lots that have a building.
        street_m: least distance between facing buildings.
        block_m: distance between crossings.
        speed_mps: cruising speed.
        stop_chance: the chance of a wait of 5 to 40 s at a crossing.
    """

    height_m: float = 25.0
    built: float = 0.85
    street_m: float = 24.0
    block_m: float = 120.0
    speed_mps: float = 12.0
    stop_chance: float = 0.25


CITIES = {
    "open_sky": City(built=0.0, block_m=600.0, speed_mps=25.0),
    "suburb": City(height_m=6.0, built=0.6, street_m=28.0, speed_mps=14.0, stop_chance=0.15),
    "urban": City(),
    "canyon": City(height_m=55.0, built=0.95, speed_mps=10.0, stop_chance=0.35),
}


def _turn(points_m: Floats, angle_rad: float) -> Floats:
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return points_m @ np.array([[cos, sin], [-sin, cos]])


def drive_through(city: City, time_s: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Positions and velocities [epoch, 3] at seconds since the start, and the walls along the way."""
    route_rng, building_rng = rng.spawn(2)
    blocks = int(time_s[-1] * city.speed_mps / city.block_m) + 3
    turns = route_rng.choice([0, 1, -1], blocks, p=[0.7, 0.15, 0.15])
    crossings = np.vstack([[0, 0], np.cumsum(_HEADINGS[np.cumsum(turns) % 4], axis=0)])
    grid_s = np.arange(-1, time_s[-1] + 1, _STEP_S)
    bearing_rad = route_rng.uniform(0, 2 * np.pi)
    plane_m = _turn(_motion(city, crossings, turns, grid_s, route_rng), bearing_rad)
    waves, phases = route_rng.normal(0, 1 / 400, (2, 3)), route_rng.uniform(0, 2 * np.pi, 3)
    hills_m = 3 * (np.sin(plane_m @ waves + phases) - np.sin(phases)).sum(axis=1)
    path = CubicSpline(grid_s, np.column_stack([plane_m, hills_m]))
    walls = _buildings(city, crossings, building_rng)
    walls[:, :4] = _turn(walls[:, :4].reshape(-1, 2), bearing_rad).reshape(-1, 4)
    return path(time_s), path(time_s, 1), walls


def _motion(city: City, crossings: Floats, turns: Floats, time_s: Floats, rng: np.random.Generator) -> Floats:
    crossing_m = city.block_m * np.arange(len(crossings))
    along_m = np.arange(0, crossing_m[-1], _STEP_M)
    line_m = np.column_stack([np.interp(along_m, crossing_m, city.block_m * axis) for axis in crossings.T])
    line_m = gaussian_filter1d(line_m, _CORNER_ROUNDING_M / _STEP_M, axis=0, mode="nearest")
    ahead = np.gradient(line_m, axis=0)
    line_m += _LANE_M * _turn(ahead / np.hypot(*ahead.T)[:, None], -np.pi / 2)

    limit_mps = city.speed_mps * rng.uniform(0.7, 1, len(turns))[(along_m // city.block_m).astype(int)]
    limit_mps[(crossing_m[:-1][turns != 0] / _STEP_M).astype(int)] = _CORNER_MPS
    waits_m = crossing_m[1:][rng.random(len(turns)) < city.stop_chance] - _STOP_LINE_M
    stops = np.r_[0, (waits_m / _STEP_M).astype(int)]
    limit_mps[stops] = 0
    # v² changes by at most 2a a metre, so the speed is the lower envelope of cones set on the limits.
    gain = 2 * _ACCELERATION_MPS2 * along_m
    speeding_up = np.minimum.accumulate(limit_mps**2 - gain) + gain
    braking = np.minimum.accumulate((limit_mps**2 + gain)[::-1])[::-1] - gain
    speed_mps = np.sqrt(np.maximum(np.minimum(speeding_up, braking), 0))

    wait_s = np.zeros(len(along_m))
    wait_s[stops] = rng.uniform(5, 40, len(stops))
    leave_s = np.r_[0, np.cumsum(2 * _STEP_M / (speed_mps[1:] + speed_mps[:-1]))] + np.cumsum(wait_s)
    knots_s = np.column_stack([leave_s - wait_s, leave_s]).ravel()
    plane_m = np.column_stack([np.interp(time_s, knots_s, axis.repeat(2)) for axis in line_m.T])
    return gaussian_filter1d(plane_m, 0.6 / _STEP_S, axis=0, mode="nearest")


def _buildings(city: City, crossings: Floats, rng: np.random.Generator) -> Floats:
    """Four walls for each building within two blocks of the route."""
    around = np.mgrid[-2:2, -2:2].reshape(2, -1).T
    blocks = np.unique((crossings[:, None] + around).reshape(-1, 2), axis=0)
    lot_m = (city.block_m - city.street_m) / 2
    corner_m = blocks[:, None] * city.block_m + city.street_m / 2 + lot_m * np.mgrid[:2, :2].reshape(2, -1).T
    corner_m = corner_m.reshape(-1, 2)[rng.random(4 * len(blocks)) < city.built]
    west, south = (corner_m + lot_m * rng.uniform(0, 0.1, corner_m.shape)).T
    east, north = (corner_m + lot_m * rng.uniform(0.9, 1, corner_m.shape)).T
    height_m = city.height_m * rng.lognormal(0, 0.5, len(corner_m))
    ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return np.vstack([np.column_stack([*ring[side], *ring[side + 1], height_m]) for side in range(4)])
