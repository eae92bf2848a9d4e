"""Reference trajectories: GSDC of each year, NMEA, RTKLIB solutions, UrbanNav text and plain tables."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.time import UNIX_AT_GPS_EPOCH_S, utc_to_gps
from gnssjax.io import truth_text
from gnssjax.io.delimited import as_utf8, name_key
from gnssjax.io.files import PARQUET, PathLike, read_bytes
from gnssjax.io.tables import parse_table

COLUMNS = ["gps_time_s", "lat_deg", "lon_deg", "height_m"]
GSDC_2021_HEIGHT_ERROR_M = 61.0

_TEXT_FORMATS: list[tuple[bytes, Callable[[str, PathLike], pd.DataFrame]]] = [
    (rb"\$[A-Z]{2}(GGA|RMC),", truth_text.read_nmea),
    (rb"(?m)^%\s+(GPST|UTC|JST)[\s,]", truth_text.read_pos),
    (rb"(?i)GPSTime\s+Latitude\s+Longitude\s+H-Ell", truth_text.read_urbannav),
]
_WEEK_AND_SECONDS = rb'(?m)^[ "]*[12]\d{3}(\.0*)?[ "]*[,;\t][ "]*\d{1,6}\b'


def read_truth(path: PathLike) -> pd.DataFrame:
    """A reference trajectory as `gps_time_s`, `lat_deg`, `lon_deg` and ellipsoidal `height_m`, in order of time.

    The format is told from the content. `height_m` is NaN where the file has none.
    """
    content = read_bytes(path)
    if content.startswith(PARQUET):
        return _checked(_read_plain(content, path), path)
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    head = text[:65536].encode()
    for pattern, reader in _TEXT_FORMATS:
        if re.search(pattern, head):
            return _checked(reader(text, path), path)
    names = name_key(as_utf8(head, path).decode())
    if "millissincegpsepoch" in names:
        return _checked(_read_gsdc_2021(content, path), path)
    if "unixtimemillis" in names:
        return _checked(_read_gsdc(content, path), path)
    if "lat" not in names and re.search(_WEEK_AND_SECONDS, head):
        return _checked(truth_text.read_week_seconds(text, path), path)
    return _checked(_read_plain(content, path), path)


def _read_columns(content: bytes, path: PathLike, *names: str) -> pd.DataFrame:
    """Time, latitude, longitude and, if it is there, height."""
    table = parse_table(content, path, names[:3], numeric=names[3:])
    return table.reindex(columns=list(names)).set_axis(COLUMNS, axis=1).astype(float)


def _read_plain(content: bytes, path: PathLike) -> pd.DataFrame:
    return _read_columns(content, path, *COLUMNS)


def _read_gsdc_2021(content: bytes, path: PathLike) -> pd.DataFrame:
    table = _read_columns(content, path, "millisSinceGpsEpoch", "latDeg", "lngDeg", "heightAboveWgs84EllipsoidM")
    return table.assign(gps_time_s=table["gps_time_s"] / 1000, height_m=table["height_m"] - GSDC_2021_HEIGHT_ERROR_M)


def _read_gsdc(content: bytes, path: PathLike) -> pd.DataFrame:
    table = _read_columns(content, path, "UnixTimeMillis", "LatitudeDegrees", "LongitudeDegrees", "AltitudeMeters")
    return table.assign(gps_time_s=utc_to_gps((table["gps_time_s"] - 1000 * UNIX_AT_GPS_EPOCH_S) / 1000))


def _checked(table: pd.DataFrame, path: PathLike) -> pd.DataFrame:
    whole = table[np.isfinite(table[COLUMNS[:3]]).all(axis=1)]
    if whole.empty:
        raise InputError(f"{path}: holds no row with a time, a latitude and a longitude. Give a reference trajectory.")
    for name, low, high in (("lat_deg", -90, 90), ("lon_deg", -180, 360), ("gps_time_s", 1e8, 5e9)):
        if len(outside := whole.loc[~whole[name].between(low, high), name]):
            raise InputError(
                f"{path}: {name} is {outside.iloc[0]:.12g}, outside {low:g} to {high:g}. Check the order of the "
                "columns, and give degrees and seconds since 1980-01-06."
            )
    truth = whole[COLUMNS].drop_duplicates("gps_time_s").sort_values("gps_time_s", ignore_index=True)
    counts = {"no time or position": len(table) - len(whole), "repeated time": len(whole) - len(truth)}
    truth.attrs = {"left_out": {why: n for why, n in (table.attrs.get("left_out", {}) | counts).items() if n}}
    return truth
