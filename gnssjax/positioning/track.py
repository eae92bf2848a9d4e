"""From measurements to a track, by any method."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.gnss.frames import ecef_to_geodetic
from gnssjax.positioning.bounds import bound_columns, check_levels

METHODS = ("wls", "kalman", "robust", "learned")
_NAMING = ["gps_time_s", "satellite", "signal", "elevation_deg", "azimuth_deg", "cn0_dbhz"]


class Solution(NamedTuple):
    """A track, and the weights that its method gave each measurement; `wls` reports none."""

    track: pd.DataFrame
    weights: pd.DataFrame | None = None


def check_method(method: str, with_noise: bool = False, levels: Iterable[float] = ()) -> None:
    """Refuse an unknown method, or a noise model or bounds for a method that has no use for them."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
    if with_noise and method not in ("robust", "learned"):
        raise InputError(f"The method {method} takes no noise model. Choose robust or learned, or leave the model out.")
    if levels and method != "learned":
        raise InputError(f"The method {method} gives no bounds. Choose learned, or leave the levels out.")
    check_levels(levels)


def _fill_gaps(fixes: pd.DataFrame, forward_only: bool) -> NDArray[np.float64]:
    position = fixes.set_index("gps_time_s")[["x_m", "y_m", "z_m"]]
    if missing := int(position["x_m"].isna().sum()):
        filling = "repeat the last fix" if forward_only else "are interpolated"
        logging.getLogger(__name__).warning(f"{missing:,} of {len(fixes):,} epochs have no fix; their rows {filling}.")
    return (position.ffill() if forward_only else position.interpolate("index")).bfill().to_numpy()


def _weight_table(measurements: pd.DataFrame, weight: NDArray, delay_m: NDArray | None) -> pd.DataFrame:
    best = pd.Series(weight[:, 0]).groupby(measurements["epoch"].to_numpy()).transform("max").to_numpy()
    return measurements.reindex(columns=_NAMING).assign(
        trust=weight[:, 0] / np.where(best > 0, best, 1),
        bias_m=np.float32(0) if delay_m is None else delay_m,
        range_weight_per_m2=weight[:, 0],
        rate_weight_s2_per_m2=weight[:, 1],
        carrier_weight_per_m2=weight[:, 2],
    )


def solve(
    measurements: pd.DataFrame,
    fixes: pd.DataFrame,
    method: str = "learned",
    *,
    forward_only: bool = False,
    model: Any = None,
    levels: Iterable[float] = (),
    noise: pd.DataFrame | None = None,
    settings: Any = None,
) -> Solution:
    """The track and the weights, from the two tables that `measure` returns.

    Args:
        method: "wls", "kalman", "robust" or "learned". The last adds bounds, covariances and rows in outages.
        forward_only: from the first fix on, use no later epoch for any row.
        model: a `LearnedModel` in place of the one that ships.
        levels: of bounds besides `bound95_m`; 0.99 adds `bound99_m`.
        noise: a regression model's prediction for each measurement (`loc`, `scale`, `df`, `supported`).
        settings: in place of the tuned ones of "kalman" or "robust".
    """
    check_method(method, noise is not None, levels := tuple(levels))
    if (settings if method == "learned" else model) is not None:
        raise InputError("Give `model` only with the method learned, and `settings` only with kalman or robust.")
    if fixes["x_m"].isna().all():
        raise InputError("No epoch has enough satellites for a fix. Check that the orbits cover the log's satellites.")
    if method == "wls":
        return Solution(as_track(_fill_gaps(fixes, forward_only), fixes, measurements))
    # Imported here because `wls` has no need of JAX.
    from gnssjax.positioning.epochs import local_axes, reference_track
    from gnssjax.positioning.learned.model import load_pretrained, solve_epochs
    from gnssjax.positioning.pieces import count_satellites, fill_outages, solve_in_pieces
    from gnssjax.positioning.settings import solve_classical, tuned_settings

    if noise is not None:
        usable = noise.reindex(columns=["loc", "scale", "df"]).where(noise["supported"]).to_numpy(np.float64)
        # A Gaussian model's infinite df would switch off the defence against gross errors.
        measurements = measurements.assign(
            model_loc_m=usable[:, 0], model_scale_m=usable[:, 1], model_df=np.fmin(usable[:, 2], 30)
        )
    if not measurements["epoch"].is_monotonic_increasing:
        measurements = measurements.sort_values("epoch", kind="stable")
    if method == "learned":
        measurements, fixes = fill_outages(measurements, fixes)
        parameters = (model or load_pretrained()).parameters(forward_only)
        solver = partial(solve_epochs, parameters, forward_only=forward_only)
    else:
        settings = settings or tuned_settings(method, forward_only=forward_only)
        solver = partial(solve_classical, settings, forward_only=forward_only)
    reference_m, time_s = reference_track(fixes), fixes["gps_time_s"].to_numpy()
    result = solve_in_pieces(solver, measurements, time_s, reference_m, forward_only=forward_only)
    if not all(np.isfinite(part).all() for part in result if part is not None):
        raise ConvergenceError(f"The {method} filter found no finite track. Try the method wls.")
    position_m = reference_m + np.einsum("nij,ni->nj", local_axes(reference_m), result.offset_m)
    track = as_track(position_m, fixes, measurements)
    if method == "learned":
        satellites = count_satellites(measurements, len(track))
        bounds = bound_columns(
            parameters.calibration, result.covariance_m2, result.signs, check_levels(levels), satellites
        )
        track = track.assign(**bounds, signals=np.bincount(measurements["epoch"], minlength=len(track)))
    return Solution(track, _weight_table(measurements, result.weight, result.delay_m))


def solve_track(
    measurements: pd.DataFrame, fixes: pd.DataFrame, method: str = "learned", **options: Any
) -> pd.DataFrame:
    """`gps_time_s`, `lat_deg`, `lon_deg`, `height_m` and any bounds at every epoch. The `options` are `solve`'s."""
    return solve(measurements, fixes, method, **options).track


def as_track(position_m: NDArray[np.float64], fixes: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    """The table of a track, from an ECEF position for each row of `fixes`."""
    columns = dict(zip(("lat_deg", "lon_deg", "height_m"), ecef_to_geodetic(position_m), strict=True))
    track = pd.DataFrame({"gps_time_s": fixes["gps_time_s"].to_numpy(), **columns})
    track.attrs["left_out"] = dict(measurements.attrs.get("left_out", {}))
    return track
