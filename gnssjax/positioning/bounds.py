"""From a filter's covariance, which ignores correlated errors, to a covariance and bounds that hold.

The calibrated covariance is a multiple of the filter's plus a floor. The floor is log-linear in the filter's own sigma
and in some signs of trouble, and both are fitted by quantile regression to the errors of drives left out of training.
The multiple in an outage is fitted to outages cut into those drives.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnssjax.exceptions import InputError

Floats = NDArray[np.floating]

LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999])
_GAUSSIAN_RADIUS = np.sqrt(-np.log(0.05))  # of the 95% circle, in units of the root of the horizontal trace
_LEAST_FACTOR = 0.3
_WIDE_M = 10.0  # Well over this sigma the filter's variance is added once more, so that no bound is under its own.
_FEWEST_SATELLITES = 4  # Fewer are an outage.
_UNTRIED_GAIN = 25.0  # for recordings too short to cut an outage into
_SHRINKAGE = 0.005
_AXES = ("east", "north", "up")


class Calibration(NamedTuple):
    """What turns a filter's covariance into a calibrated one."""

    factor: Floats  # on the filter's sigma
    slopes: Floats  # of the log floor, on 1 and on each sign
    vertical: Floats  # the floor of the height, over that of east or north
    radii: Floats  # the bound at each of `LEVELS`, in units of the root of the horizontal trace
    outage: Floats  # gains on the filter's variance: with no satellite, and with too few for a fix


def check_levels(levels: Iterable[float]) -> list[float]:
    """0.95 and the levels, in order."""
    levels = sorted({0.95, *levels})
    if wrong := [level for level in levels if not LEVELS[0] <= level <= LEVELS[-1]]:
        raise InputError(f"There is no bound of level {wrong[0]:g}. Give a level from 0.5 to 0.999, such as 0.99.")
    return levels


def _floor_m2(slopes: Floats, signs: Floats) -> Floats:
    return np.exp(2 * (slopes[0] + signs @ slopes[1:]))


def _scaled(factor: Floats, covariance_m2: Floats, gain: ArrayLike = 0) -> Floats:
    square = (np.float64(covariance_m2[..., 0, 0] + covariance_m2[..., 1, 1]) / _WIDE_M**2) ** 2
    return (factor**2 + np.maximum(gain, square / (1 + square)))[..., None, None] * covariance_m2


def bound_columns(
    calibration: Calibration,
    covariance_m2: Floats,
    signs: Floats,
    levels: Iterable[float] = (0.95,),
    satellites: ArrayLike = _FEWEST_SATELLITES,
) -> dict[str, Floats]:
    """A track's bounds and covariances, from the filter's [..., 3, 3], the signs and the satellites' count."""
    shape = np.diag([0.5, 0.5, calibration.vertical**2 / 2])
    gain = calibration.outage[np.sign(satellites)] * np.less(satellites, _FEWEST_SATELLITES)
    matrix = (
        _scaled(calibration.factor, covariance_m2, gain) + _floor_m2(calibration.slopes, signs)[..., None, None] * shape
    )
    size_m = np.sqrt(matrix[..., 0, 0] + matrix[..., 1, 1])
    columns = {
        f"bound{100 * level:g}_m": size_m * np.interp(-np.log1p(-level), -np.log1p(-LEVELS), calibration.radii)
        for level in levels
    }
    return columns | {f"cov_{_AXES[i]}_{_AXES[j]}_m2": matrix[..., i, j] for i in range(3) for j in range(i, 3)}


def calibrate(
    covariance_m2: Floats, signs: Floats, error_m: Floats, weight: Floats, *, share: float = 0.95
) -> Calibration:
    """The calibration under which `share` of the errors [epoch, 3] lie within the 95% bound.

    `weight` says how much each epoch counts in shaping the floor. In the coverage, all count alike.
    """
    from scipy.optimize import minimize

    miss_m, centre = np.hypot(*error_m.T[:2]) + 1e-3, signs.mean(0)

    def unpack(free: Floats) -> tuple[Floats, Floats]:
        return _LEAST_FACTOR + np.exp(free[0]), np.r_[free[1] - centre @ free[2:], free[2:]]

    def ratios(factor: Floats, slopes: Floats) -> Floats:
        own_m2 = _scaled(factor, covariance_m2)
        return miss_m / np.sqrt(own_m2[:, 0, 0] + own_m2[:, 1, 1] + _floor_m2(slopes, signs))

    def pinball(free: Floats) -> float:
        excess = np.log(ratios(*unpack(free)) / _GAUSSIAN_RADIUS)
        smooth = 0.05 * np.logaddexp(0, excess / 0.05) - 0.05 * excess
        return float(np.average(smooth, weights=weight) + _SHRINKAGE * np.sum(free[2:] ** 2) + 1e-4 * free[0] ** 2)

    start = np.r_[0, np.log(np.median(miss_m)), np.zeros(len(centre))]
    factor, slopes = unpack(minimize(pinball, start, method="L-BFGS-B").x)
    fitted = ratios(factor, slopes)
    radii = np.quantile(fitted, LEVELS)
    radii *= np.quantile(fitted, share) / radii[LEVELS == 0.95]
    # The covariance takes the scale at which its Gaussian 95% circle is the bound.
    scale = radii[LEVELS == 0.95][0] / _GAUSSIAN_RADIUS
    factor, slopes[0] = factor * scale, slopes[0] + np.log(scale)
    spare_m2 = (error_m[:, 2] / 1.96) ** 2 - _scaled(factor, covariance_m2)[:, 2, 2]
    needed = (2 * spare_m2 / _floor_m2(slopes, signs))[np.isfinite(spare_m2)]
    vertical = np.sqrt(max(np.quantile(needed, 0.95), 1)) if len(needed) else 3.0
    return Calibration(*(np.asarray(x, np.float32) for x in (factor, slopes, vertical, radii / scale, (0, 0))))


def calibrate_outages(
    calibration: Calibration,
    covariance_m2: Floats,
    signs: Floats,
    error_m: Floats,
    satellites: NDArray[np.integer],
    recording: NDArray[np.integer],
) -> Calibration:
    """The calibration with the least gains that put 95% of the errors in each kind of outage within the bound.

    That holds on every recording: turns in a town need many times the gain of a highway, and pooling would hide them.
    """
    spare_m2 = np.sum(error_m[:, :2] ** 2, 1) / _GAUSSIAN_RADIUS**2 - _floor_m2(calibration.slopes, signs)
    needed = spare_m2 / (covariance_m2[:, 0, 0] + covariance_m2[:, 1, 1]) - calibration.factor**2
    kinds = satellites == 0, (satellites > 0) & (satellites < _FEWEST_SATELLITES)
    each = [[np.quantile(needed[kind & (recording == n)], 0.95) for n in np.unique(recording[kind])] for kind in kinds]
    return calibration._replace(outage=np.array([max(1, *x) if x else _UNTRIED_GAIN for x in each], np.float32))
