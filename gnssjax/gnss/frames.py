"""Coordinate frames: ECEF, WGS 84 geodetic and local east-north-up. Vectors lie along the last axis."""

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from gnssjax.gnss.constants import EARTH_ROTATION_RADPS
from gnssjax.gnss.rows import Floats


def geodetic_to_ecef(lat_deg: ArrayLike, lon_deg: ArrayLike, height_m: ArrayLike) -> Floats:
    """ECEF metres from latitude, longitude and ellipsoidal height."""
    parts = np.broadcast_arrays(*(np.asarray(part, np.float64) for part in (lat_deg, lon_deg, height_m)))
    return np.stack(pymap3d.geodetic2ecef(*parts), axis=-1)


def ecef_to_geodetic(position_m: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Latitude and longitude in degrees and ellipsoidal height in metres. NaN stays NaN."""
    position_m = np.asarray(position_m, np.float64)
    parts = pymap3d.ecef2geodetic(*position_m.reshape(-1, 3).T)
    lat_deg, lon_deg, height_m = (np.reshape(part, position_m.shape[:-1]) for part in parts)
    return lat_deg, lon_deg, height_m


def enu_axes(lat_deg: ArrayLike, lon_deg: ArrayLike) -> Floats:
    """Matrices [..., 3, 3] whose rows are the east, north and up unit vectors in ECEF."""
    lat, lon = np.broadcast_arrays(np.radians(lat_deg), np.radians(lon_deg))
    east = np.stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)], axis=-1)
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    return np.stack([east, np.cross(up, east), up], axis=-2)


def look_angles(axes: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """Elevation, and azimuth clockwise from north, in degrees, of ECEF vectors of any length seen in `enu_axes`."""
    east, north, up = np.einsum("...ij,...j->i...", axes, direction)
    azimuth_deg = np.degrees(np.arctan2(east, north))
    return np.degrees(np.arctan2(up, np.sqrt(east**2 + north**2))), azimuth_deg + 360 * (azimuth_deg < 0)


def rotate_earth(vector: Floats, seconds: ArrayLike) -> Floats:
    """ECEF vectors, expressed in the ECEF frame of `seconds` later."""
    angle = EARTH_ROTATION_RADPS * np.asarray(seconds)
    cos, sin = np.cos(angle), np.sin(angle)
    x, y, z = np.moveaxis(vector, -1, 0)
    return np.stack(np.broadcast_arrays(cos * x + sin * y, cos * y - sin * x, z), axis=-1)


def dot(a: Floats, b: Floats) -> Floats:
    """Scalar products of vectors."""
    return np.einsum("...i,...i->...", a, b)


def length(vector: Floats) -> Floats:
    """Lengths of vectors; several times faster than `np.linalg.norm` on many short ones."""
    return np.sqrt(dot(vector, vector))


def east_north_m(lat_deg: ArrayLike, lon_deg: ArrayLike, origin_deg: tuple[float, float]) -> Floats:
    """[east and north, point] about an origin's latitude and longitude, for a map. Heights play no part."""
    level_m = geodetic_to_ecef(np.asarray(lat_deg), np.asarray(lon_deg), np.zeros(np.shape(lat_deg)))
    return enu_axes(*origin_deg)[:2] @ (level_m - geodetic_to_ecef(*origin_deg, 0.0)).T
