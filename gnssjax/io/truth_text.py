"""Trajectories written as lines of text: NMEA 0183, RTKLIB solutions and UrbanNav's two layouts."""

import logging
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pymap3d
from numpy.typing import ArrayLike, NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.residuals import NOT_FIXED
from gnssjax.gnss.time import DAY_S, WEEK_S, calendar_to_seconds, utc_to_gps
from gnssjax.io.delimited import to_numbers
from gnssjax.io.files import PathLike

_GGA_FIXED, _POS_FIXED = 4, 1  # the qualities of an RTK fixed solution
_SENTENCE = re.compile(r"\$([A-Z]{2}(?:GGA|RMC),[^*$\r\n]*)(?:\*([0-9A-Fa-f]{2}))?")
_JAPAN_AHEAD_S = 9 * 3600


def _trajectory(time_s: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, height_m: ArrayLike) -> pd.DataFrame:
    return pd.DataFrame({"gps_time_s": time_s, "lat_deg": lat_deg, "lon_deg": lon_deg, "height_m": height_m})


def _best_epochs(table: pd.DataFrame, quality: ArrayLike, fixed: int, path: PathLike) -> pd.DataFrame:
    """The RTK fixed epochs, or failing those, all that have a solution."""
    kept, reason = np.equal(quality, fixed), NOT_FIXED
    if len(table) and not kept.any():
        logging.getLogger(__name__).warning("%s: has no RTK fixed epoch, so it may be metres off as truth.", path)
        kept, reason = np.greater(quality, 0), "no fix"
    best = table[kept]
    best.attrs["left_out"] = {reason: len(table) - len(best)}
    return best


def _numbers(text: str, path: PathLike, count: int, skip_lines: int = 0) -> NDArray[np.float64]:
    """The first `count` numbers of each line that is not blank or a `%` comment."""
    lines = pd.Series(text.splitlines(), dtype="str").iloc[skip_lines:].str.strip(" \t,\x1a")
    lines = lines[(lines != "") & ~lines.str.startswith("%")]
    if lines.empty:
        return np.empty((0, count))
    cells = lines.str.replace(r"[,/:]", " ", regex=True).str.split(expand=True)
    if len(lines) > 1 and not text.endswith(("\n", "\r")) and cells.iloc[-1].count() < cells.iloc[-2].count():
        logging.getLogger(__name__).warning("%s: is cut off in its last line, which is left out.", path)
        cells = cells.iloc[:-1]
    values = _floats(cells.reindex(columns=range(count)))
    if len(bad := values.index[values.isna().any(axis=1)]):
        raise InputError(f"{path}, line {bad[0] + 1}: does not begin with {count} numbers. Correct or remove it.")
    return values.to_numpy()


def _floats(cells: pd.DataFrame) -> pd.DataFrame:
    """NaN for a cell that is no number, or is too large for any time or position."""
    numbers = {
        name: to_numbers(pa.array(column.astype("str")))[0].to_numpy(zero_copy_only=False)
        for name, column in cells.items()
    }
    return pd.DataFrame(numbers, cells.index).where(lambda values: values.abs() < 1e15)


def _lines_before(text: str, start: str) -> int:
    lines = text.splitlines()
    return next((index for index, line in enumerate(lines) if re.match(start, line.lstrip())), len(lines))


def _degrees(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    """From degrees, minutes and seconds. The sign is that of the degrees, even when they are -0."""
    return np.copysign(np.abs(parts) @ [1, 1 / 60, 1 / 3600], parts[:, 0])


def read_week_seconds(text: str, path: PathLike) -> pd.DataFrame:
    """UrbanNav 2019: week, seconds of week, latitude, longitude and height, with no header."""
    text = (text.replace(",", ".").replace(";", " ") if re.search(r'\d"?;', text) else text).replace('"', "")
    week, seconds, *position = _numbers(text, path, 5, _lines_before(text, r"\d{4}\b")).T
    return _trajectory(week * WEEK_S + seconds, *position)


def read_urbannav(text: str, path: PathLike) -> pd.DataFrame:
    """UrbanNav 2021: UTC, week, seconds of week, then degrees, minutes and seconds, under names and units."""
    values = _numbers(text, path, 10, _lines_before(text, r"\d{9}"))
    time_s = values[:, 1] * WEEK_S + values[:, 2]
    return _trajectory(time_s, _degrees(values[:, 3:6]), _degrees(values[:, 6:9]), values[:, 9])


def read_pos(text: str, path: PathLike) -> pd.DataFrame:
    """An RTKLIB solution in degrees, in degrees, minutes and seconds, or in ECEF, on any of its time scales."""
    scale, columns = re.findall(r"(?m)^%\s+(GPST|UTC|JST)[\s,](.*)", text)[0]
    if "baseline" in columns or "/geodetic" in text[:4096]:
        raise InputError(f"{path}: holds baselines or geoid heights. Write it as ECEF, or with ellipsoidal heights.")
    sexagesimal, dated = "latitude(d'" in columns, bool(re.search(r"(?m)^\s*\d{4}/\d", text))
    first = 6 if dated else 2
    values = _numbers(text, path, first + (8 if sexagesimal else 4))
    time_s = (
        calendar_to_seconds(*np.minimum(np.abs(values[:, :6]), 1e9).T)
        if dated
        else values[:, 0] * WEEK_S + values[:, 1]
    )
    if scale != "GPST":
        time_s = utc_to_gps(time_s - _JAPAN_AHEAD_S * (scale == "JST"))
    position = values[:, first:-1]
    if sexagesimal:
        table = _trajectory(time_s, _degrees(position[:, :3]), _degrees(position[:, 3:6]), position[:, 6])
    else:
        table = _trajectory(time_s, *(pymap3d.ecef2geodetic(*position.T) if "x-ecef" in columns else position.T))
    return _best_epochs(table, values[:, -1], _POS_FIXED, path)


def _checksums_hold(sentences: list[tuple[str, str]]) -> NDArray[np.bool_]:
    """A sentence with no checksum passes only if none in the file has one."""
    bodies = np.array([body.encode() for body, _ in sentences])
    stated = np.array([int(checksum or "-1", 16) for _, checksum in sentences])
    return (np.bitwise_xor.reduce(bodies.view(np.uint8).reshape(len(bodies), -1), axis=1) == stated) | all(stated < 0)


def read_nmea(text: str, path: PathLike) -> pd.DataFrame:
    """Positions from GGA sentences and dates from RMC. If any epoch is RTK fixed, only those count."""
    sentences = _SENTENCE.findall(text)
    sound = _checksums_hold(sentences)
    cells = pd.Series([body for body, _ in sentences]).str.split(",", expand=True).reindex(columns=range(12))[sound]
    numbers = _floats(cells[[1, 2, 4, 6, 9, 11]])
    clock = numbers[1]
    of_day_s = clock // 10000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    is_gga = cells[0].str.endswith("GGA")
    date = numbers.loc[~is_gga & clock.notna() & (cells[2] != "V"), 9].dropna()
    if date.empty:
        raise InputError(f"{path}: has no valid RMC sentence to give the date. Log RMC as well as GGA.")
    year = 1980 + (date % 100 - 80) % 100
    dated_s = calendar_to_seconds(year, date // 100 % 100, date // 10000) + of_day_s[date.index]
    near_s = dated_s.reindex(cells.index).ffill().bfill()
    utc_s = of_day_s + np.round((near_s - of_day_s) / DAY_S) * DAY_S

    def angle_deg(field: int, negative: str) -> pd.Series:
        return (numbers[field] // 100 + numbers[field] % 100 / 60) * np.where(cells[field + 1] == negative, -1, 1)

    height_m = numbers[9] + numbers[11].fillna(0)  # above the geoid, plus the geoid above the ellipsoid
    table = _trajectory(utc_to_gps(utc_s), angle_deg(2, "S"), angle_deg(4, "W"), height_m)
    table = _best_epochs(table[is_gga], numbers[6][is_gga], _GGA_FIXED, path)
    table.attrs["left_out"]["wrong checksum"] = int((~sound).sum())
    return table
