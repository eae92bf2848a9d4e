"""Android GnssLogger text logs, and the raw fields that they share with Google's `device_gnss.csv`.

Fields and flags are those of android.location.GnssClock and GnssMeasurement.
"""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.signs import with_right_signs
from gnssjax.gnss.time import BEIDOU_BEHIND_GPS_S, DAY_S, WEEK_S, gps_to_utc
from gnssjax.io.android_signals import identify
from gnssjax.io.files import PathLike
from gnssjax.io.tables import parse_table

_log = logging.getLogger(__name__)

_CUT_OFF = "%s: is cut off in its last line. All whole epochs are kept."
_NANOS = ("TimeNanos", "FullBiasNanos", "ReceivedSvTimeNanos")
_REQUIRED = (*_NANOS, "Svid", "State", "ConstellationType")
_OPTIONAL = (
    "LeapSecond",
    "BiasNanos",
    "HardwareClockDiscontinuityCount",
    "TimeOffsetNanos",
    "ReceivedSvTimeUncertaintyNanos",
    "Cn0DbHz",
    "PseudorangeRateMetersPerSecond",
    "PseudorangeRateUncertaintyMetersPerSecond",
    "AccumulatedDeltaRangeState",
    "AccumulatedDeltaRangeMeters",
    "AccumulatedDeltaRangeUncertaintyMeters",
    "CarrierFrequencyHz",
    "CodeType",
)

_TIME_OF_WEEK = 1 << 3 | 1 << 14  # decoded, or known
_GLONASS_TIME_OF_DAY = 1 << 7 | 1 << 15
_MILLISECOND_AMBIGUOUS = 1 << 4
_CARRIER_VALID, _CARRIER_RESET, _CARRIER_SLIP, _HALF_CYCLE_RESOLVED, _HALF_CYCLE_REPORTED = 1, 2, 4, 8, 16
_GLONASS, _BEIDOU = 3, 5
_NS = 10**9
_METRES_PER_NS = SPEED_OF_LIGHT_MPS / _NS
_MOSCOW_AHEAD_S = 3 * 3600
_MAX_TIME_SIGMA_NS = 500
_MAX_BIAS_STEP_NS = 1_000_000
_RANGE_LIMITS_M = (1e7, 6e7)
_HEADER = re.compile(rb"^#[ \t]*Raw[ \t]*[,;\t][^\r\n]*", re.MULTILINE | re.IGNORECASE)


def read_android(content: bytes, path: PathLike) -> pd.DataFrame:
    """The observations in a GnssLogger text log. `path` names it in messages."""
    header = _HEADER.search(content)
    if not header:
        raise InputError(f"{path}: has no '# Raw,...' line to name its columns. Give the log with its header.")
    # Other records become empty lines, so that messages count lines as the file does.
    lines = content.splitlines(keepends=True)
    first = next(index for index, line in enumerate(lines) if line.startswith(header[0]))
    records = [line if line.startswith((b"Raw", b'"Raw')) else b"\n" for line in lines[first + 1 :]]
    if not lines[-1].endswith((b"\n", b"\r")) and not lines[-1].startswith((b"Raw", b"#")):
        names = [line for line in lines[:200] if line.startswith(b"# " + lines[-1].partition(b",")[0] + b",")]
        if b"Raw".startswith(lines[-1]):
            records[-1] = b"Raw"
        elif not names or lines[-1].count(b",") < names[0].count(b","):
            _log.warning(_CUT_OFF, path)
    table = b"".join([b"\n" * first, header[0].lstrip(b"# \t"), b"\n", *records])
    return to_observations(read_raw(table, path), path)


def read_rows(
    content: bytes,
    path: PathLike,
    required: Sequence[str],
    optional: Sequence[str],
    text: Sequence[str],
    integers: Sequence[str],
) -> pd.DataFrame:
    """A phone's table with every column named. If it is cut off, its last epoch is dropped unless it is whole.

    The first of `integers` is the column that tells epochs apart.
    """
    start = content.rfind(b"\n") + 1
    last, previous = content[start:], content[max(0, start - 65536) : start].rstrip(b"\r\n").rpartition(b"\n")[2]
    separator = max(b",;\t", key=previous.count)
    cells, cut_cells = (line.decode(errors="replace").split(chr(separator)) for line in (previous, last))
    cut = bool(last.strip()) and (len(cut_cells), bool(cut_cells[-1])) < (len(cells), bool(cells[-1]))
    table = parse_table(
        content[:start] if cut else content,
        path,
        required,
        optional=optional,
        numeric=[name for name in optional if name not in text],
        text=text,
        integers=integers,
    ).reindex(columns=[*required, *optional])
    table = table.replace([np.inf, -np.inf], np.nan)
    table.attrs["left_out"] = {}
    if cut and len(table):
        partial = _in_cut_epoch(table[integers[0]], cells, cut_cells)
        table = table[~partial].reset_index(drop=True)
        table.attrs["left_out"] = {"in the epoch where the file is cut off": int(partial.sum()) + 1}
        _log.warning(_CUT_OFF, path)
    return table


def _in_cut_epoch(stamps: pd.Series, cells: list[str], cut_cells: list[str]) -> pd.Series:
    """Which rows belong to the same epoch as the cut line, given its cells and those of the line before."""
    last, stamp = stamps == stamps.iloc[-1], str(stamps.iloc[-1])
    shown = cut_cells[cells.index(stamp) :][:1] if stamp in cells else []
    if shown and (shown[0] == stamp or not stamp.startswith(shown[0])):
        return last & (shown[0] == stamp)
    # The cut comes before the stamp: the last epoch passes as whole if it is no shorter than the one before.
    return last & (last.sum() < stamps[~last].isin(stamps[~last].iloc[-1:]).sum())


def read_raw(content: bytes, path: PathLike, extra: Sequence[str] = ()) -> pd.DataFrame:
    """The raw fields of a table, with the nanosecond clocks as int64 (0 where blank)."""
    return read_rows(content, path, _REQUIRED, [*_OPTIONAL, *extra], ["CodeType"], _NANOS)


def _flags(column: pd.Series) -> NDArray[np.int64]:
    """Whole numbers, 0 where blank or beyond Android's 32 bits."""
    return column.where(column.abs() < 2**32, 0).to_numpy(np.int64)


def _clock_runs(raw: pd.DataFrame) -> NDArray[np.intp]:
    """For each row, the first row since which the hardware clock has run unbroken."""
    count, bias_ns = _flags(raw["HardwareClockDiscontinuityCount"]), raw["FullBiasNanos"].to_numpy()
    broken = np.r_[True, (np.diff(count) != 0) | (np.abs(np.diff(bias_ns)) > _MAX_BIAS_STEP_NS)][: len(raw)]
    return np.maximum.accumulate(np.where(broken, np.arange(len(raw)), 0))


def _pseudorange_m(raw: pd.DataFrame, whole_ns: NDArray[np.int64], fraction_ns: NDArray[np.float64]) -> NDArray:
    system, state = raw["ConstellationType"].to_numpy(), _flags(raw["State"])
    glonass = system == _GLONASS
    # From the table, not the log: LeapSecond is mostly blank.
    leap_s = (whole_ns // _NS - gps_to_utc(whole_ns // _NS)).astype(np.int64)
    leap_s = np.maximum(leap_s, _flags(raw["LeapSecond"]))
    ahead_s = np.select([glonass, system == _BEIDOU], [_MOSCOW_AHEAD_S - leap_s, -BEIDOU_BEHIND_GPS_S], 0)
    period_ns = np.where(glonass, DAY_S, WEEK_S) * _NS
    flight_ns = (whole_ns + ahead_s * _NS - raw["ReceivedSvTimeNanos"].to_numpy()) % period_ns
    range_m = (flight_ns + fraction_ns + raw["TimeOffsetNanos"].fillna(0).to_numpy()) * _METRES_PER_NS
    known = state & np.where(glonass, _GLONASS_TIME_OF_DAY, _TIME_OF_WEEK) != 0
    known &= (state & _MILLISECOND_AMBIGUOUS == 0) & ~(raw["ReceivedSvTimeUncertaintyNanos"] > _MAX_TIME_SIGMA_NS)
    return np.where(known, range_m, np.nan)


def to_observations(raw: pd.DataFrame, path: PathLike, extra: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Observations from raw fields. `extra` maps further columns of `raw` to their names, or replaces computed ones."""
    timed = raw["FullBiasNanos"].to_numpy() < 0
    left_out = raw.attrs["left_out"] | {"logged before the phone knew GPS time": int((~timed).sum())}
    raw = raw[timed].reset_index(drop=True)

    # The bias is held at its first value in each run, so that code, carrier and Doppler share one clock.
    run = _clock_runs(raw)
    whole_ns = raw["TimeNanos"].to_numpy() - raw["FullBiasNanos"].to_numpy()[run]
    fraction_ns = -raw["BiasNanos"].fillna(0).to_numpy()[run]
    table = identify(raw["ConstellationType"], raw["Svid"], raw["CarrierFrequencyHz"], raw["CodeType"])
    wavelength_m = SPEED_OF_LIGHT_MPS / table["frequency_hz"]
    state = _flags(raw["AccumulatedDeltaRangeState"])
    carrier_m = raw["AccumulatedDeltaRangeMeters"]
    carrier_m = carrier_m.where(
        (state & (_CARRIER_VALID | _CARRIER_RESET | _CARRIER_SLIP) == _CARRIER_VALID) & (carrier_m != 0)
    )
    table = table.assign(
        gps_time_s=whole_ns // _NS + (whole_ns % _NS + fraction_ns) / _NS,
        pseudorange_m=_pseudorange_m(raw, whole_ns, fraction_ns),
        carrier_cycles=carrier_m / wavelength_m,
        doppler_hz=-raw["PseudorangeRateMetersPerSecond"] / wavelength_m,
        cn0_dbhz=raw["Cn0DbHz"],
        pseudorange_sigma_m=raw["ReceivedSvTimeUncertaintyNanos"] * _METRES_PER_NS,
        rate_sigma_mps=raw["PseudorangeRateUncertaintyMetersPerSecond"],
        carrier_sigma_m=raw["AccumulatedDeltaRangeUncertaintyMeters"].where(carrier_m.notna()),
        _run=run,
        _half_cycle=state & (_HALF_CYCLE_RESOLVED | _HALF_CYCLE_REPORTED) == _HALF_CYCLE_REPORTED,
    ).assign(**{name: raw[column] for column, name in (extra or {}).items()})
    table["loss_of_lock"] = _loss_of_lock(table)
    return with_right_signs(tidy(table.drop(columns=["_run", "_half_cycle"]), path, left_out), path)


def _loss_of_lock(table: pd.DataFrame) -> NDArray[np.uint8]:
    """RINEX bits: 1 on the first carrier after a break in it or in the clock, 2 while its half cycle is open."""
    tracks = table.assign(_breaks=table["carrier_cycles"].isna()).groupby(["satellite", "signal"], observed=True)
    marks = table[["satellite", "signal", "_run", "_half_cycle"]].assign(_breaks=tracks["_breaks"].cumsum())
    marks = marks[table["carrier_cycles"].notna() & table["pseudorange_m"].between(*_RANGE_LIMITS_M)]
    now = marks[["_run", "_half_cycle", "_breaks"]].astype(float)
    change = now.groupby([marks["satellite"], marks["signal"]], observed=True).diff()
    bits = (change.abs() > 0).any(axis=1) + 2 * now["_half_cycle"]
    return bits.reindex(table.index, fill_value=0).to_numpy(np.uint8)


def tidy(table: pd.DataFrame, path: PathLike, left_out: Mapping[str, int]) -> pd.DataFrame:
    """The observation table: usable rows only, each once, in order, with the others counted."""
    named = table["satellite"].notna() & table["signal"].notna()
    ranged = named & table["pseudorange_m"].between(*_RANGE_LIMITS_M) & table["gps_time_s"].notna()
    kept = table[ranged].drop_duplicates(["gps_time_s", "satellite", "signal"])
    counts = {
        **left_out,
        "unknown satellite or signal": int((~named).sum()),
        "no usable pseudorange": int((named & ~ranged).sum()),
        "logged twice": int(ranged.sum()) - len(kept),
    }
    counts = {reason: count for reason, count in counts.items() if count}
    if kept.empty:
        why = "; ".join(f"{count} {reason}" for reason, count in counts.items()) or "no rows"
        raise InputError(f"{path}: holds no usable measurement ({why}). Log raw measurements under open sky.")
    order = "gps_time_s satellite signal frequency_hz pseudorange_m carrier_cycles doppler_hz cn0_dbhz loss_of_lock"
    kept = kept.reindex(columns=list(dict.fromkeys([*order.split(), *kept.columns])))
    kept = kept.sort_values(["gps_time_s", "satellite", "signal"], ignore_index=True)
    kept = kept.assign(
        satellite=kept["satellite"].cat.remove_unused_categories(),
        signal=kept["signal"].cat.remove_unused_categories(),
        loss_of_lock=kept["loss_of_lock"].fillna(0).astype(np.uint8),
    )
    kept.attrs = {"left_out": counts}
    return kept
