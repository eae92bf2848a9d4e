"""Measurement tables of the Google Smartphone Decimeter Challenge. They bring their own orbits and corrections."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.io import android
from gnssjax.io.android_signals import identify
from gnssjax.io.files import PathLike, read_bytes

_DERIVED = {
    "rawPrM": "pseudorange_m",
    "rawPrUncM": "pseudorange_sigma_m",
    **{f"{axis}SatPosM": f"sat_{axis}_m" for axis in "xyz"},
    **{f"{axis}SatVelMps": f"sat_v{axis}_mps" for axis in "xyz"},
    "satClkBiasM": "sat_clock_m",
    "satClkDriftMps": "sat_clock_rate_mps",
    "ionoDelayM": "ionosphere_m",
    "tropoDelayM": "troposphere_m",
    "isrbM": "inter_signal_bias_m",
}
_DEVICE = {
    "RawPseudorangeMeters": "pseudorange_m",
    **{f"SvPosition{axis.upper()}EcefMeters": f"sat_{axis}_m" for axis in "xyz"},
    **{f"SvVelocity{axis.upper()}EcefMetersPerSecond": f"sat_v{axis}_mps" for axis in "xyz"},
    "SvClockBiasMeters": "sat_clock_m",
    "SvClockDriftMetersPerSecond": "sat_clock_rate_mps",
    "IonosphericDelayMeters": "ionosphere_m",
    "TroposphericDelayMeters": "troposphere_m",
    "IsrbMeters": "inter_signal_bias_m",
}
_DERIVED_KEYS = ("millisSinceGpsEpoch", "constellationType", "svid", "signalType", "receivedSvTimeInGpsNanos")
# The carrier of each signalType. GLONASS is left open: the table does not give its channel.
_CARRIER_HZ = {
    **dict.fromkeys(["GPS_L1", "GAL_E1", "QZS_J1", "BDS_B1C"], 1575.42e6),
    **dict.fromkeys(["GPS_L5", "GAL_E5A", "QZS_J5", "BDS_B2A"], 1176.45e6),
    "BDS_B1I": 1561.098e6,
    "GLO_G1": 0.0,
}
_FROM_LOG = ["carrier_cycles", "doppler_hz", "cn0_dbhz", "loss_of_lock", "rate_sigma_mps", "carrier_sigma_m"]
_SAME_EPOCH_S = 0.02


def read_device_gnss(content: bytes, path: PathLike) -> pd.DataFrame:
    """The observations in a 2022 or 2023 `device_gnss.csv`.

    Pseudoranges are Google's own, since `FullBiasNanos` may have been rounded to kilometres.
    """
    raw = android.read_raw(content, path, list(_DEVICE))
    if len(raw) and raw["RawPseudorangeMeters"].isna().all():
        return android.to_observations(raw, path)
    return android.to_observations(raw, path, _DEVICE)


def read_derived(content: bytes, path: PathLike) -> pd.DataFrame:
    """The observations in a 2021 `NAME_derived.csv`, with C/N0, Doppler and carrier from a `NAME_GnssLog.txt`."""
    rows = android.read_rows(content, path, [*_DERIVED_KEYS, *_DERIVED], [], ["signalType"], _DERIVED_KEYS[:1])
    carrier_hz = rows["signalType"].str.strip().str.upper().map(_CARRIER_HZ).astype(float).fillna(-1e9)
    table = identify(rows["constellationType"], rows["svid"], carrier_hz, pd.Series("", rows.index))
    table = table.assign(gps_time_s=_reception_s(rows), **{name: rows[column] for column, name in _DERIVED.items()})
    table = android.tidy(table, path, rows.attrs["left_out"])
    log = log_beside(Path(path))
    return _join(table, log) if log else table


def _reception_s(rows: pd.DataFrame) -> pd.Series:
    """Transmission time plus flight time, one value an epoch.

    `millisSinceGpsEpoch` is no use for this: it is mostly an epoch late, but not always.
    """
    time_s = (rows["receivedSvTimeInGpsNanos"] / 1e9 + rows["rawPrM"] / SPEED_OF_LIGHT_MPS).sort_values()
    return time_s.groupby((time_s.diff() > _SAME_EPOCH_S).cumsum()).transform("median").where(time_s.notna())


def log_beside(path: Path) -> Path | None:
    """The GnssLogger log that belongs to a `_derived.csv`, if its folder has one."""
    name = re.match(r"(.*)derived", path.name, re.IGNORECASE)
    wanted = f"{name[1]}gnsslog.txt".lower() if name else ""
    names = {wanted + ending for ending in ("", ".gz", ".bz2", ".zip", ".z")}
    if not name or not path.parent.is_dir():
        return None
    return min((other for other in path.parent.iterdir() if other.name.lower() in names), default=None)


def _join(table: pd.DataFrame, log_path: Path) -> pd.DataFrame:
    def keyed(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(track=rows["satellite"].astype(str) + rows["signal"].astype(str).str[0])

    try:
        log = keyed(android.read_android(read_bytes(log_path, may_be_cut=True), log_path))
    except InputError as error:
        logging.getLogger(__name__).warning("Going on without C/N0, Doppler and carrier. %s", error)
        return table
    # Count breaks along the whole log, so that one on a row that Google dropped is not lost.
    log["breaks"] = (log["loss_of_lock"] & 1).astype(int).groupby(log["track"]).cumsum()
    found = pd.merge_asof(
        keyed(table)[["gps_time_s", "track"]],
        log[["gps_time_s", "track", "frequency_hz", "pseudorange_m", "breaks", *_FROM_LOG]],
        on="gps_time_s",
        by="track",
        tolerance=_SAME_EPOCH_S,
        direction="nearest",
    )
    matched = found["breaks"].notna()
    if not matched.any():
        logging.getLogger(__name__).warning("%s: shares no epoch with the table beside it, and is not used.", log_path)
        return table
    broken = found[matched].groupby("track")["breaks"].diff().reindex(found.index) > 0
    # Google's ranges may follow another estimate of the phone's clock: bring them onto the carrier's.
    offset_m = (found["pseudorange_m"] - table["pseudorange_m"]).groupby(table["gps_time_s"]).transform("median")
    offset_m = offset_m.ffill().fillna(0)
    channels = found["frequency_hz"].groupby(found["track"]).transform("first")
    return table.assign(**{name: found[name] for name in _FROM_LOG}).assign(
        gps_time_s=table["gps_time_s"] + offset_m / SPEED_OF_LIGHT_MPS,
        pseudorange_m=table["pseudorange_m"] + offset_m,
        frequency_hz=table["frequency_hz"].fillna(channels),
        loss_of_lock=found["loss_of_lock"].fillna(0).astype(np.uint8) | broken.astype(np.uint8),
    )
