"""Rays from satellites to an antenna among vertical walls: direct, bent over a roof edge, or reflected once.

A wall is a row `east1, north1, east2, north2, height` in metres, the height counted from the antenna.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnssjax.gnss.frames import Floats

_WALLS_IN_VIEW = 48
_EPOCHS_AT_ONCE = 64
_TOUCHING_M = 1e-3


class Rays(NamedTuple):
    """Two rays for each [epoch, satellite]. Directions [..., 3] are unit vectors from the antenna along a ray."""

    detour_m: Floats  # extra length over the roof edge that blocks most; 0 with a line of sight
    direct: Floats
    echo_m: Floats  # extra length of the shortest clear reflection; inf if there is none
    echo: Floats
    wall: NDArray[np.intp]  # the row of the wall that reflects it; -1 if there is none


def cast(walls: Floats, antenna_m: Floats, direction: Floats) -> Rays:
    """Trace rays from antennas [epoch, 3] towards satellites [epoch, satellite, 3], in east, north and up."""
    if not len(walls):
        shape = direction.shape[:2]
        return Rays(np.zeros(shape), direction, np.full(shape, np.inf), direction, np.full(shape, -1))
    chunks = [slice(start, start + _EPOCHS_AT_ONCE) for start in range(0, len(antenna_m), _EPOCHS_AT_ONCE)]
    parts = [_cast(walls, antenna_m[chunk], direction[chunk]) for chunk in chunks]
    return Rays(*map(np.concatenate, zip(*parts, strict=True)))


def _cross(a: Floats, b: Floats) -> Floats:
    """Plane vectors are complex numbers here."""
    return a.real * b.imag - a.imag * b.real


def _reach(start: Floats, span: Floats, heading: Floats) -> Floats:
    """How far a ray from the origin goes over the ground before it crosses each wall's footprint; NaN if never."""
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = 1 / _cross(heading, span)
        reach_m, share = _cross(start, span) * inverse, _cross(start, heading) * inverse
    return np.where((reach_m > _TOUCHING_M) & (share >= 0) & (share <= 1), reach_m, np.nan)


def _vectors(heading: Floats, elevation: Floats) -> Floats:
    return np.stack([heading.real * np.cos(elevation), heading.imag * np.cos(elevation), np.sin(elevation)], axis=-1)


def _cast(walls: Floats, antenna_m: Floats, direction: Floats) -> Rays:
    first, last = walls[:, 0] + 1j * walls[:, 1], walls[:, 2] + 1j * walls[:, 3]
    start, span = first - (antenna_m[:, :1] + 1j * antenna_m[:, 1:2]), last - first
    # Keep the walls that rise highest in each epoch's sky.
    distance_m = np.abs(start + span * np.clip(-(start / span).real, 0, 1))
    count = min(_WALLS_IN_VIEW, len(walls))
    near = np.argpartition(distance_m / walls[:, 4], count - 1, axis=1)[:, :count]
    start, span, height_m = np.take_along_axis(start, near, 1)[:, None], span[near][:, None], walls[near, 4][:, None]

    heading = np.exp(1j * np.arctan2(direction[..., 1], direction[..., 0]))
    elevation = np.arcsin(np.clip(direction[..., 2], -1, 1))
    slope = np.tan(elevation)[..., None]

    reach_m = _reach(start, span, heading[..., None])
    steepness = np.where(reach_m * slope < height_m, height_m / reach_m, -np.inf)
    top = steepness.argmax(axis=-1)[..., None]
    steepest, edge_m = (np.take_along_axis(part, top, -1)[..., 0] for part in (steepness, np.nan_to_num(reach_m)))
    edge = np.maximum(np.arctan(steepest), elevation)
    detour_m = edge_m / np.cos(edge) * (1 - np.cos(edge - elevation))

    # A reflection arrives from the satellite's mirror image in the wall.
    mirrored = heading.conj()[..., None] * (span / np.abs(span)) ** 2
    reach_m = _reach(start, span, mirrored)
    epoch, satellite, wall = hit = np.nonzero((reach_m * slope < height_m) & (slope > 0))
    ray, reach_m, mirrored = (epoch, satellite), reach_m[hit][:, None], mirrored[hit][:, None]
    start, span, height_m, slope = start[epoch, 0], span[epoch, 0], height_m[epoch, 0], slope[ray]
    inward_m = _reach(start, span, mirrored)
    outward_m = _reach(start - reach_m * mirrored, span, heading[ray][:, None])
    hidden = (inward_m < reach_m - _TOUCHING_M) & (inward_m * slope < height_m)
    hidden |= (reach_m + outward_m) * slope < height_m
    extra_m = reach_m[:, 0] * np.cos(elevation[ray]) * (1 - (mirrored[:, 0] * heading[ray].conj()).real)
    extra_m[hidden.any(axis=1)] = np.inf

    echo_m, echo, reflector = np.full(heading.shape, np.inf), heading.copy(), np.full(heading.shape, -1)
    np.minimum.at(echo_m, ray, extra_m)
    best = np.isfinite(extra_m) & (extra_m == echo_m[ray])
    ray = (epoch[best], satellite[best])
    echo[ray], reflector[ray] = mirrored[best, 0], near[epoch[best], wall[best]]
    return Rays(detour_m, _vectors(heading, edge), echo_m, _vectors(echo, elevation), reflector)
