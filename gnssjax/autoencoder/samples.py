"""From a table of errors to samples: C/N0 and code minus carrier of one satellite on two frequencies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats, count_left_out, letters

FEATURES = ("cn0_1_dbhz", "cn0_2_dbhz", "cmc_1_m", "cmc_2_m")
EQ_CN0, DIF_CN0 = "EQ_CN0", "DIF_CN0"
SIGHT = ["gps_time_s", "satellite"]

_BANDS = ("G1 G2", "G1 G5", "E1 E5", "E1 E7", "C2 C6", "C2 C7", "C1 C5", "R1 R2", "J1 J2", "J1 J5")
_TRACKING_ORDER = "WPYCLXSQI"  # the P(Y) codes first, as geodetic receivers have them for every GPS satellite
_LEAST_COVER = 0.5  # of the band's commonest signal
_EQUAL_DB, _EQUAL_SHARE = 0.05, 0.5
_PLAUSIBLE_DBHZ = (12.0, 65.0)  # for the median; RINEX's one-digit indicator ends at 9
_SKY = ["elevation_deg", "azimuth_deg"]


def signal_names(errors: pd.DataFrame) -> np.ndarray:
    """Each row's constellation and signal, such as "G1C"."""
    return np.char.add(letters(errors["satellite"]), errors["signal"].to_numpy("U2"))


def sample_table(errors: pd.DataFrame, observables: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each epoch and satellite that has both observables, with the four `FEATURES`.

    Args:
        errors: one receiver's code minus carrier, from `error_table`.
        observables: two signals of one constellation, such as ("G1C", "G2W"). By default GPS L1 and L2, P(Y) before
            civil codes; failing that, GPS L1 and L5, and then other constellations.

    Returns:
        The samples, with `gps_time_s`, `satellite` and `arc`. With orbits also `elevation_deg`, `azimuth_deg`,
        `detrended_cn0_1_dbhz` and `detrended_cn0_2_dbhz`. `attrs["observables"]` names the two signals.
    """
    if lacking := [name for name in (*SIGHT, "signal", "arc", "error_m", "cn0_dbhz") if name not in errors]:
        raise InputError(f"The table has no column {', '.join(lacking)}. Give the table that `error_table` returns.")
    if errors.attrs.get("method") == "against truth":
        raise InputError("The errors are against a true track, not code minus carrier. Find them without the truth.")
    if errors["cn0_dbhz"].isna().all():
        other = "signal_strength" in errors and errors["signal_strength"].notna().any()
        cause = "Signal strength is not in dB-Hz" if other else "There is no signal strength (C/N0)"
        raise InputError(f"{cause}. Export the log again with signal strength in dB-Hz.")
    errors = errors.dropna(subset=["error_m", "cn0_dbhz"])
    names = signal_names(errors)
    counts = pd.Series(names).value_counts()
    pair = _usual_pair(counts) if observables is None else _checked_pair(observables, counts)

    first, second = (errors[names == name] for name in pair)
    for name, rows in zip(pair, (first, second), strict=True):
        if not _PLAUSIBLE_DBHZ[0] <= (median := rows["cn0_dbhz"].median()) <= _PLAUSIBLE_DBHZ[1]:
            raise InputError(f"Signal strength of {name} is not in dB-Hz (median {median:g}). Export it in dB-Hz.")
        if rows.duplicated(SIGHT).any():
            raise InputError(f"{name} comes twice for one satellite and epoch. Give one receiver at a time.")
    first = first[[*SIGHT, "arc", "cn0_dbhz", "error_m", *errors.columns.intersection(_SKY)]]
    both = first.rename(columns={"cn0_dbhz": FEATURES[0], "error_m": FEATURES[2]}).merge(
        second[[*SIGHT, "cn0_dbhz", "error_m"]].rename(columns={"cn0_dbhz": FEATURES[1], "error_m": FEATURES[3]})
    )
    if both.empty:
        raise InputError(f"No satellite has {pair[0]} and {pair[1]} at one epoch. Choose other observables.")
    samples = both[[*SIGHT, "arc", *FEATURES, *both.columns.intersection(_SKY)]]
    if "elevation_deg" in samples:
        elevation_deg = samples["elevation_deg"].to_numpy()
        trendless = {f"detrended_{name}": detrend_cn0(samples[name].to_numpy(), elevation_deg) for name in FEATURES[:2]}
        samples = samples.assign(**trendless)
    samples.attrs = {"observables": list(pair), "left_out": errors.attrs.get("left_out", {})}
    return count_left_out(samples, {"only one of the two observables": len(first) + len(second) - 2 * len(samples)})


def _usual_pair(counts: pd.Series) -> tuple[str, str]:
    def best(band: str) -> str | None:
        held = counts[counts.index.str.startswith(band)]
        common = held.index[held >= _LEAST_COVER * held.max()]
        return min(common, key=lambda name: (_TRACKING_ORDER + name[2:]).index(name[2:]), default=None)

    for bands in _BANDS:
        first, second = map(best, bands.split())
        if first and second:
            return first, second
    raise InputError(f"No usual pair of frequencies is among {', '.join(sorted(counts.index))}. Name two observables.")


def _checked_pair(observables: Sequence[str], counts: pd.Series) -> tuple[str, str]:
    names = [name.strip().upper() for name in (observables.split(",") if isinstance(observables, str) else observables)]
    names = ["G" + name if len(name) == 2 else name for name in names]
    if len(names) != 2 or names[0][:1] != names[1][:1] or names[0][:2] == names[1][:2]:
        raise InputError(f"Give two signals of one constellation on different bands, such as G1C and G2W, not {names}.")
    if lacking := [name for name in names if name not in counts]:
        raise InputError(f"There is no {' or '.join(lacking)}. Choose from {', '.join(sorted(counts.index))}.")
    return names[0], names[1]


def detrend_cn0(cn0_dbhz: Floats, elevation_deg: Floats) -> Floats:
    """C/N0 less its least-squares quadratic in elevation. NaN where either is missing."""
    known = np.isfinite(cn0_dbhz + elevation_deg)
    design = np.vander(elevation_deg / 90, 3)
    return cn0_dbhz - design @ np.linalg.lstsq(design[known], cn0_dbhz[known])[0]


def profile_of(samples: pd.DataFrame) -> str:
    """`EQ_CN0` if most samples have the same C/N0 on both frequencies, and otherwise `DIF_CN0`."""
    equal = (samples[FEATURES[0]] - samples[FEATURES[1]]).abs() < _EQUAL_DB
    return EQ_CN0 if equal.mean() > _EQUAL_SHARE else DIF_CN0
