"""Time scales. The library's own is GPS time, in seconds since 1980-01-06."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

DAY_S = 86_400
WEEK_S = 7 * DAY_S
BEIDOU_BEHIND_GPS_S = 14
GPS_EPOCH = np.datetime64("1980-01-06", "s")
UNIX_AT_GPS_EPOCH_S = int(GPS_EPOCH.astype(np.int64))

# The first UTC day after each leap second since the GPS epoch (IERS Bulletin C).
_LEAP_DAYS = (
    "1981-07 1982-07 1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 "
    "1994-07 1996-01 1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 2017-01"
)
_LEAPS_UTC_S = (np.array(_LEAP_DAYS.split(), "datetime64[s]") - GPS_EPOCH).astype(np.float64)
_LEAPS_GPS_S = _LEAPS_UTC_S + np.arange(1, len(_LEAPS_UTC_S) + 1)


def calendar_to_seconds(
    year: ArrayLike, month: ArrayLike, day: ArrayLike, hour: ArrayLike = 0, minute: ArrayLike = 0, second: ArrayLike = 0
) -> NDArray[np.float64]:
    """Seconds since 1980-01-06 on the date's own time scale: no leap seconds are added."""
    months = (np.asarray(year, np.int64) - 1970) * 12 + np.asarray(month, np.int64) - 1
    month_start_s = (months.astype("datetime64[M]").astype("datetime64[s]") - GPS_EPOCH).astype(np.float64)
    minutes = ((np.asarray(day, np.float64) - 1) * 24 + np.asarray(hour)) * 60 + np.asarray(minute)
    return month_start_s + minutes * 60 + np.asarray(second, np.float64)


def seconds_to_datetime(time_s: ArrayLike) -> NDArray[np.datetime64]:
    """The inverse of `calendar_to_seconds`, to the microsecond."""
    return GPS_EPOCH + np.round(np.asarray(time_s, np.float64) * 1e6).astype("timedelta64[us]")


def utc_to_gps(utc_s: ArrayLike) -> NDArray[np.float64]:
    """GPS time from UTC, both counted from 1980-01-06."""
    utc_s = np.asarray(utc_s, np.float64)
    return utc_s + np.searchsorted(_LEAPS_UTC_S, utc_s, side="right")


def gps_to_utc(gps_time_s: ArrayLike) -> NDArray[np.float64]:
    """UTC from GPS time, both counted from 1980-01-06."""
    gps_time_s = np.asarray(gps_time_s, np.float64)
    return gps_time_s - np.searchsorted(_LEAPS_GPS_S, gps_time_s, side="right")
