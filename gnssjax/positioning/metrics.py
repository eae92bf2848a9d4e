"""How far a track is from the truth."""

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.frames import enu_axes, geodetic_to_ecef


def track_errors(track: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """`north_m`, `east_m` and `horizontal_m` of the track, interpolated to each epoch of the truth that it spans.

    The track's `bound95_m` comes too, if it has one.
    """
    start_s, end_s = track["gps_time_s"].min(), track["gps_time_s"].max()
    # Time tags differ from the truth's by the receiver's clock error.
    inside = truth[truth["gps_time_s"].between(start_s - 0.02, end_s + 0.02)].dropna(subset=["lat_deg", "lon_deg"])
    if inside.empty:
        raise InputError(
            f"The truth has no position between GPS times {start_s:.0f} and {end_s:.0f} s, which the track spans. "
            "Give the truth of this recording."
        )
    found, true = (
        geodetic_to_ecef(t["lat_deg"].to_numpy(), t["lon_deg"].to_numpy(), np.zeros(len(t))) for t in (track, inside)
    )
    at = np.stack([np.interp(inside["gps_time_s"], track["gps_time_s"], axis) for axis in found.T], 1)
    axes = enu_axes(inside["lat_deg"].to_numpy(), inside["lon_deg"].to_numpy())
    east, north, _ = np.einsum("nij,nj->in", axes, at - true)
    errors = {"north_m": north, "east_m": east, "horizontal_m": np.hypot(north, east)}
    if "bound95_m" in track:
        errors["bound95_m"] = np.interp(inside["gps_time_s"], track["gps_time_s"], track["bound95_m"])
    return pd.DataFrame({"gps_time_s": inside["gps_time_s"].to_numpy(), **errors})


def summarise(errors: pd.DataFrame) -> pd.DataFrame:
    """The mean, median, minimum and maximum of the absolute north, east and horizontal errors, a row for each."""
    return errors[["north_m", "east_m", "horizontal_m"]].abs().agg(["mean", "median", "min", "max"]).T


def gsdc_score_m(errors: pd.DataFrame) -> float:
    """The Smartphone Decimeter Challenge's score: the mean of the 50th and 95th percentile horizontal errors."""
    return float(np.percentile(errors["horizontal_m"], [50, 95]).mean())


def coverage(errors: pd.DataFrame) -> float:
    """The share of the horizontal errors that are within `bound95_m`."""
    return float((errors["horizontal_m"] <= errors["bound95_m"]).mean())
