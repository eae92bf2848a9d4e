"""Tracks out: a table, GPX or a Kaggle submission."""

from pathlib import Path

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.time import UNIX_AT_GPS_EPOCH_S, gps_to_utc, seconds_to_datetime
from gnssjax.io.files import PathLike, atomic_path
from gnssjax.io.tables import ENDINGS, write_table

_POSITION = ["gps_time_s", "lat_deg", "lon_deg"]
_GPX = """<?xml version="1.0" encoding="UTF-8"?>
<gpx version="1.1" creator="gnssjax" xmlns="http://www.topografix.com/GPX/1/1">
<trk><trkseg>
{}</trkseg></trk>
</gpx>
"""


def check_track_name(path: PathLike, *, trip_id: str | None = None) -> None:
    """Refuse a name that `write_track` has no format for, so that a command can fail before its work."""
    endings = (*ENDINGS, ".gpx") if trip_id is None else ENDINGS
    if not Path(path).name.lower().endswith(endings):
        raise InputError(f"{path}: the name gives no format for this track. End it in one of {', '.join(endings)}.")


def write_track(track: pd.DataFrame, path: PathLike, *, trip_id: str | None = None) -> None:
    """Write a track as `.csv`, `.csv.gz`, `.parquet` or `.gpx`.

    With `trip_id`, the table is a submission to Kaggle's Smartphone Decimeter Challenge of 2022 or 2023.
    GPX and submissions hold only the epochs that have a position.
    """
    check_track_name(path, trip_id=trip_id)
    if absent := [name for name in _POSITION if name not in track]:
        raise InputError(f"{path}: the track has no column {', '.join(absent)}. Give {', '.join(_POSITION)}.")
    solved = track[np.isfinite(track[_POSITION]).all(axis=1)]
    if trip_id is not None:
        write_table(_submission(solved, trip_id), path)
    elif Path(path).suffix.lower() == ".gpx":
        with atomic_path(path) as scratch:
            scratch.write_text(_gpx(solved), encoding="utf-8")
    else:
        write_table(track, path)


def _submission(track: pd.DataFrame, trip_id: str) -> pd.DataFrame:
    # Google's stamps are cut down to the millisecond; the 1 µs guards against float64's steps.
    utc_ms = np.floor(gps_to_utc(track["gps_time_s"]) * 1000 + 1e-3).astype(np.int64)
    return pd.DataFrame(
        {
            "tripId": trip_id,
            "UnixTimeMillis": utc_ms + 1000 * UNIX_AT_GPS_EPOCH_S,
            "LatitudeDegrees": track["lat_deg"],
            "LongitudeDegrees": track["lon_deg"],
        }
    )


def _gpx(track: pd.DataFrame) -> str:
    times = np.datetime_as_string(seconds_to_datetime(np.round(gps_to_utc(track["gps_time_s"]), 3)), "ms")
    heights_m = track.reindex(columns=["height_m"])["height_m"]
    heights = [f"<ele>{height_m:.3f}</ele>" if np.isfinite(height_m) else "" for height_m in heights_m]
    point = '<trkpt lat="{:.9f}" lon="{:.9f}">{}<time>{}Z</time></trkpt>\n'.format
    return _GPX.format("".join(map(point, track["lat_deg"], (track["lon_deg"] + 180) % 360 - 180, heights, times)))
