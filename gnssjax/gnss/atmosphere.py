"""Delays in the ionosphere and the troposphere."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.rows import Floats
from gnssjax.gnss.time import DAY_S

KLOBUCHAR_FREQUENCY_HZ = 1575.42e6
# What GPS broadcast on 2004-01-01, at middling solar activity. RTKLIB falls back on the same set.
DEFAULT_KLOBUCHAR = (1.118e-8, -7.451e-9, -5.961e-8, 1.192e-7, 1.167e5, -2.294e5, -1.311e5, 1.049e6)


def klobuchar_m(
    coefficients: ArrayLike,
    time_s: ArrayLike,
    lat_deg: ArrayLike,
    lon_deg: ArrayLike,
    elevation_deg: ArrayLike,
    azimuth_deg: ArrayLike,
) -> Floats:
    """Slant ionospheric delay at L1 (IS-GPS-200, 20.3.3.5.2.5). It scales with the inverse square of frequency.

    `coefficients` is α0…α3, β0…β3: one set, or a set for each row.
    """
    alpha, beta = np.split(np.moveaxis(np.asarray(coefficients, np.float64), -1, 0), 2)
    elevation, azimuth = np.maximum(elevation_deg, 0) / 180, np.radians(azimuth_deg)  # semicircles, radians
    earth_angle = 0.0137 / (elevation + 0.11) - 0.022
    pierce_lat = np.clip(np.divide(lat_deg, 180) + earth_angle * np.cos(azimuth), -0.416, 0.416)
    pierce_lon = np.divide(lon_deg, 180) + earth_angle * np.sin(azimuth) / np.cos(np.pi * pierce_lat)
    magnetic_lat = pierce_lat + 0.064 * np.cos(np.pi * (pierce_lon - 1.617))
    days = pierce_lon / 2 + np.divide(time_s, DAY_S)
    local_time_s = (days - np.floor(days)) * DAY_S
    amplitude_s = np.maximum(polyval(magnetic_lat, alpha, tensor=False), 0)
    period_s = np.maximum(polyval(magnetic_lat, beta, tensor=False), 72_000)
    phase2 = (2 * np.pi * (local_time_s - 50_400) / period_s) ** 2
    daytime_s = np.where(phase2 < 1.57**2, amplitude_s * (1 - phase2 / 2 + phase2**2 / 24), 0)
    slant = 1 + 16 * (0.53 - elevation) ** 2 * (0.53 - elevation)
    return SPEED_OF_LIGHT_MPS * slant * (5e-9 + daytime_s)


def zenith_troposphere_m(lat_deg: ArrayLike, height_m: ArrayLike) -> Floats:
    """Saastamoinen's zenith delay, for a standard atmosphere at 70% relative humidity."""
    height_m = np.clip(height_m, -500, 44_000)
    pressure_hpa = 1013.25 * (1 - 2.2557e-5 * height_m) ** 5.2568
    kelvin = np.maximum(288.15 - 6.5e-3 * height_m, 216.65)
    vapour_hpa = 0.7 * 6.108 * np.exp((17.15 * kelvin - 4684) / (kelvin - 38.45))
    gravity = 1 - 0.00266 * np.cos(2 * np.radians(lat_deg)) - 2.8e-7 * height_m
    return 0.0022768 * pressure_hpa / gravity + 0.002277 * (1255 / kelvin + 0.05) * vapour_hpa


def troposphere_mapping(elevation_deg: ArrayLike) -> Floats:
    """Slant delay over zenith delay, by Black and Eisner's function, which stays finite at the horizon."""
    return 1.001 / np.sqrt(0.002001 + np.sin(np.radians(np.maximum(elevation_deg, 0))) ** 2)


def troposphere_m(lat_deg: ArrayLike, height_m: ArrayLike, elevation_deg: ArrayLike) -> Floats:
    """Slant tropospheric delay."""
    return zenith_troposphere_m(lat_deg, height_m) * troposphere_mapping(elevation_deg)
