"""From measurements to a track, by any of the classical methods."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.gnss.frames import ecef_to_geodetic

METHODS = ("wls", "kalman", "robust")


def check_method(method: str, with_model: bool) -> None:
    """Refuse an unknown method, or a noise model for a method that would not use it."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
    if with_model and method != "robust":
        raise InputError(f"The method {method} takes no noise model. Choose robust, or leave the model out.")


def _fill_gaps(fixes: pd.DataFrame, forward_only: bool) -> NDArray[np.float64]:
    position = fixes.set_index("gps_time_s")[["x_m", "y_m", "z_m"]]
    if missing := int(position["x_m"].isna().sum()):
        filling = "repeat the last fix" if forward_only else "are interpolated"
        logging.getLogger(__name__).warning(f"{missing:,} of {len(fixes):,} epochs have no fix; their rows {filling}.")
    return (position.ffill() if forward_only else position.interpolate("index")).bfill().to_numpy()


def _filter(
    measurements: pd.DataFrame, fixes: pd.DataFrame, method: str, forward_only: bool, settings: Any
) -> NDArray[np.float64]:
    # Imported here because `wls` has no need of JAX.
    from gnssjax.positioning.epochs import lay_out, local_axes, reference_track
    from gnssjax.positioning.settings import solve_offsets, tuned_settings

    reference_m = reference_track(fixes)
    epochs, _ = lay_out(measurements, fixes["gps_time_s"].to_numpy(), reference_m)
    settings = settings or tuned_settings(method, forward_only=forward_only)
    offset_m = np.asarray(solve_offsets(settings, epochs, forward_only=forward_only))[: len(fixes)]
    if not np.isfinite(offset_m).all():
        raise ConvergenceError(f"The {method} filter found no finite track. Try the method wls.")
    return reference_m + np.einsum("nij,ni->nj", local_axes(reference_m), offset_m)


def solve_track(
    measurements: pd.DataFrame,
    fixes: pd.DataFrame,
    method: str = "robust",
    *,
    forward_only: bool = False,
    noise: pd.DataFrame | None = None,
    settings: Any = None,
) -> pd.DataFrame:
    """`gps_time_s`, `lat_deg`, `lon_deg` and `height_m` at every epoch, from the two tables that `measure` returns.

    `noise` is a regression model's prediction for each measurement (`loc`, `scale`, `df`, `supported`), and
    `settings` replace the method's tuned ones. With `forward_only`, no row from the first fix on uses a later epoch.
    """
    check_method(method, noise is not None)
    if fixes["x_m"].isna().all():
        raise InputError("No epoch has enough satellites for a fix. Check that the orbits cover the log's satellites.")
    if noise is not None:
        usable = noise.reindex(columns=["loc", "scale", "df"]).where(noise["supported"]).to_numpy(np.float64)
        # A Gaussian model's infinite df would switch off the defence against gross errors.
        measurements = measurements.assign(
            model_loc_m=usable[:, 0], model_scale_m=usable[:, 1], model_df=np.fmin(usable[:, 2], 30)
        )
    if method == "wls":
        position_m = _fill_gaps(fixes, forward_only)
    else:
        position_m = _filter(measurements, fixes, method, forward_only, settings)
    return as_track(position_m, fixes, measurements)


def as_track(position_m: NDArray[np.float64], fixes: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    """The table of a track, from an ECEF position for each row of `fixes`."""
    columns = dict(zip(("lat_deg", "lon_deg", "height_m"), ecef_to_geodetic(position_m), strict=True))
    track = pd.DataFrame({"gps_time_s": fixes["gps_time_s"].to_numpy(), **columns})
    track.attrs["left_out"] = dict(measurements.attrs.get("left_out", {}))
    return track
