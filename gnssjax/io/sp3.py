"""SP3 precise orbit files, versions a to d."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.orbits import Orbits
from gnssjax.gnss.rows import Floats
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, utc_to_gps
from gnssjax.io.files import PathLike
from gnssjax.io.orbit_text import BLANK, Lines, read_lines

_log = logging.getLogger(__name__)

_TO_GPS: dict[str, Callable[[Floats], Floats]] = {
    **dict.fromkeys(("GPS", "GAL", "QZS", "IRN", "ccc", ""), lambda time_s: time_s),
    "BDT": lambda time_s: time_s + BEIDOU_BEHIND_GPS_S,
    "TAI": lambda time_s: time_s - 19,
    "UTC": utc_to_gps,
    "GLO": utc_to_gps,  # as in RINEX, not Moscow time
}


def read_sp3(path: PathLike) -> Orbits:
    """The positions and clocks in a file. Values that it marks as absent, and manoeuvres, become NaN."""
    lines = read_lines(path)
    if not re.match(r"#[a-d ][PV ]\s*\d", lines.text(0)):
        raise InputError(f"{path}: is not an SP3 file. Its first line should begin like '#dP2024'.")
    if not (lines.strings(slice(None), 0, 3) == b"EOF").any():
        _log.warning("%s: is cut off at line %d. The records before it are kept.", path, lines.number[-1])
        lines = lines._replace(grid=lines.grid[: len(lines.grid) - lines.open_ended])
    epochs, rows = (np.flatnonzero(lines.grid[:, 0] == ord(mark)) for mark in "*P")
    if not len(epochs) or not len(rows):
        raise InputError(f"{path}: holds no satellite positions. Download it again.")
    if rows[0] < epochs[0]:
        raise lines.error(rows[0], "a position comes before the first epoch")
    short = lines.grid[rows, 45] == BLANK
    if short.any():
        raise lines.error(rows[np.argmax(short)], "a position is incomplete")

    time_s = _to_gps(lines, lines.times(epochs, 2, (5, 3, 3, 3, 3, 12)))
    system = np.where(lines.grid[rows, 1] == BLANK, np.uint8(ord("G")), lines.grid[rows, 1])
    values = lines.numbers(rows, 4, 14, 4)
    absent = ~values[:, :3].any(axis=1) | ~(np.abs(values[:, :3]) < 999_999).all(axis=1)
    position_m = np.where((absent | (lines.grid[rows, 78] == ord("M")))[:, None], np.nan, values[:, :3] * 1e3)
    product = pd.DataFrame(
        {
            "satellite": pd.Categorical(lines.satellites(rows, 2, system)),
            "gps_time_s": time_s[np.searchsorted(epochs, rows) - 1],
            **dict(zip(("x_m", "y_m", "z_m"), position_m.T, strict=True)),
            "clock_s": np.where(np.abs(values[:, 3]) < 999_999, values[:, 3] * 1e-6, np.nan),
        }
    )
    product = product.drop_duplicates(["satellite", "gps_time_s"])
    return Orbits(precise=(product.sort_values("gps_time_s", kind="stable", ignore_index=True),))


def _to_gps(lines: Lines, time_s: Floats) -> Floats:
    described = np.flatnonzero(lines.strings(slice(None), 0, 2) == b"%c")
    scale = lines.text(described[0])[9:12].strip() if len(described) else ""
    if scale not in _TO_GPS:
        raise lines.error(described[0], f"the time system {scale!r} is unknown")
    return _TO_GPS[scale](time_s)
