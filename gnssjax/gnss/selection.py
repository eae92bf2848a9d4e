"""The papers' rules for which measurements to use. Each counts what it drops in `attrs["left_out"]`."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.frames import length
from gnssjax.gnss.rows import Floats, categorical, codes_of, leave_out, systems_of


def select_signals(
    table: pd.DataFrame, signals: Iterable[str] = (), *, min_elevation_deg: float | None = None
) -> pd.DataFrame:
    """The rows of the chosen signals that are high enough (Mohanty and Gao, 2024, section 2.1).

    A choice is a constellation ("E"), a band ("5"), a signal ("1C") or a constellation with either ("G1", "G1C").
    No choice means all. With an elevation mask, rows of unknown elevation go too.
    """
    reasons = {}
    if choices := [signals] if isinstance(signals, str) else list(signals):
        system, (signal, names) = systems_of(table), codes_of(table["signal"])
        pairs = np.strings.add(system.categories.to_numpy(str)[:, None], names).ravel()
        kind = categorical(system.codes.astype(np.intp) * len(names) + signal, pairs)
        present = kind.categories
        chosen = np.zeros(len(present), bool)
        for choice in choices:
            spelling = re.sub(r"[\s:_-]", "", choice.upper())
            matches = np.array([name.startswith(spelling) or name.startswith(spelling, 1) for name in present], bool)
            if not spelling or not matches.any():
                raise InputError(f"No signal matches {choice!r}. Choose among {', '.join(sorted(present))}.")
            chosen |= matches
        reasons["signal not chosen"] = ~chosen[kind.codes]
    if min_elevation_deg is not None:
        if "elevation_deg" not in table:
            raise InputError("An elevation mask needs orbits. Add a navigation or SP3 file for the log's day.")
        reasons["no orbit, so no elevation"] = table["elevation_deg"].isna().to_numpy()
        reasons[f"below {min_elevation_deg:g}° of elevation"] = table["elevation_deg"].to_numpy() < min_elevation_deg
    return leave_out(table, reasons)


def select_reliable(
    table: pd.DataFrame,
    speed_mps: Floats,
    *,
    min_cn0_dbhz: float = 30.0,
    min_speed_mps: float = 1.0,
    max_consistency_m: float = 5.0,
) -> pd.DataFrame:
    """The strong and consistent signals of a moving receiver (Dorahy et al., 2026, section 2).

    The paper gives the first two limits but not the third. A log with no C/N0 at all is not selected by it.
    """
    cn0_dbhz = table["cn0_dbhz"]
    return leave_out(
        table,
        {
            f"C/N0 under {min_cn0_dbhz:g} dB-Hz or unknown": ~(cn0_dbhz >= min_cn0_dbhz) & cn0_dbhz.notna().any(),
            f"speed under {min_speed_mps:g} m/s or unknown": ~(speed_mps >= min_speed_mps),
            f"window consistency over {max_consistency_m:g} m or unknown": ~(
                table["window_consistency_m"] <= max_consistency_m
            ),
        },
    )


def speed_of(fixes: pd.DataFrame) -> Floats:
    """The speed at each fix: from Doppler, or else from the smoothed positions five epochs to either side."""
    track = fixes[["gps_time_s", "x_m", "y_m", "z_m"]].rolling(5, center=True, min_periods=1).median()
    moved = (track.shift(-5).ffill() - track.shift(5).bfill()).to_numpy()
    doppler_mps = length(fixes[["vx_mps", "vy_mps", "vz_mps"]].to_numpy())
    return np.where(np.isnan(doppler_mps), length(moved[:, 1:]) / np.maximum(moved[:, 0], 1e-3), doppler_mps)
