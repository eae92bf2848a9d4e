"""Frames and atmospheric delays, against pymap3d and RTKLIB."""

import numpy as np
import pymap3d
import pytest

from bench.orbits import gtime, rtklib
from gnssjax.gnss import frames
from gnssjax.gnss.atmosphere import DEFAULT_KLOBUCHAR, klobuchar_m, troposphere_m

LOW, HIGH = (-89, -180, 0, 1, 0, 1.3e9), (89, 180, 4000, 90, 360, 1.4e9)
CASES = np.random.default_rng(0).uniform(LOW, HIGH, (300, 6))
LAT, LON, HEIGHT, ELEVATION, AZIMUTH, TIME = CASES.T


def c_array(*values):
    array = rtklib.Arr1Ddouble(len(values))
    for index, value in enumerate(values):
        array[index] = value
    return array


def each_case(model):
    return np.array(
        [
            model(gtime(time_s), c_array(*np.radians([lat, lon]), height), c_array(*np.radians([azimuth, elevation])))
            for lat, lon, height, elevation, azimuth, time_s in CASES
        ]
    )


@pytest.mark.usefixtures("needs_pyrtklib")
def test_klobuchar_agrees_with_rtklib():
    expected = each_case(lambda time, *view: rtklib.ionmodel(time, c_array(*DEFAULT_KLOBUCHAR), *view))
    for coefficients in DEFAULT_KLOBUCHAR, np.tile(DEFAULT_KLOBUCHAR, (len(CASES), 1)):
        np.testing.assert_allclose(klobuchar_m(coefficients, TIME, LAT, LON, ELEVATION, AZIMUTH), expected, atol=1e-6)


@pytest.mark.usefixtures("needs_pyrtklib")
def test_troposphere_agrees_with_rtklib_where_its_flat_mapping_holds():
    expected, high = each_case(lambda *view: rtklib.tropmodel(*view, 0.7)), ELEVATION > 30
    np.testing.assert_allclose(troposphere_m(LAT, HEIGHT, ELEVATION)[high], expected[high], atol=0.02)
    assert 24 < troposphere_m(45, 0, 5) < 26
    assert 0 <= troposphere_m(45, 90_000, -5) < 0.5


def test_look_angles_invert_pymap3d():
    target_m = np.column_stack(pymap3d.aer2ecef(AZIMUTH, ELEVATION, 2e7, LAT, LON, HEIGHT))
    angles = frames.look_angles(frames.enu_axes(LAT, LON), target_m - frames.geodetic_to_ecef(LAT, LON, HEIGHT))
    np.testing.assert_allclose(angles, [ELEVATION, AZIMUTH], atol=1e-8)


def test_geodetic_round_trip_keeps_shapes_and_nan():
    for place in (LAT, LON, HEIGHT), (10.0, 20.0, 30.0), ([5.0], [6.0], [7.0]), ([np.nan, 1], [np.nan, 2], [np.nan, 3]):
        back = frames.ecef_to_geodetic(frames.geodetic_to_ecef(*place))
        np.testing.assert_allclose(back, np.array(place), atol=1e-6, strict=True)


def test_a_fixed_star_moves_west():
    np.testing.assert_allclose(frames.rotate_earth(np.array([1.0, 0, 2]), 86_164.1 / 4), [0, -1, 2], atol=1e-6)
