"""From a receiver's files to the table of its pseudorange errors."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.cmc import MIN_ARC_S, code_minus_carrier
from gnssjax.gnss.consistency import window_consistency
from gnssjax.gnss.measurements import measure
from gnssjax.gnss.residuals import errors_against_truth
from gnssjax.gnss.rows import categorical, codes_of, interval_s, systems_of
from gnssjax.gnss.selection import select_reliable, select_signals, speed_of
from gnssjax.gnss.sky import has_own_orbits
from gnssjax.gnss.smoothing import smooth_symmetric
from gnssjax.io.files import PathLike
from gnssjax.io.truth import read_truth
from gnssjax.workflows.inputs import read_inputs

log = logging.getLogger(__name__)

_FROM_ORBITS = ["elevation_deg", "azimuth_deg", "window_consistency_m"]
_COLUMNS = ["gps_time_s", "satellite", "signal", "arc", "error_m", "cn0_dbhz", *_FROM_ORBITS, "signal_strength"]


def error_table(
    paths: PathLike | Iterable[PathLike],
    truth: PathLike | pd.DataFrame | None = None,
    *,
    signals: Iterable[str] = (),
    min_elevation_deg: float | None = None,
    min_arc_s: float = MIN_ARC_S,
    smooth: bool = False,
    select: bool = False,
) -> pd.DataFrame:
    """A row for each pseudorange whose error can be found, with what is known of its quality.

    Args:
        paths: one receiver's logs and any orbit files, in any order. Orbits add elevation, azimuth and window
            consistency.
        truth: the true track, as a file or a table. Without it, errors are dual-frequency code minus carrier.
        signals: keep only these, such as "G1C", "E" or "5".
        min_elevation_deg: keep only satellites this high.
        min_arc_s: the shortest arc of code minus carrier to keep.
        smooth: give the errors of pseudoranges smoothed over five epochs.
        select: keep only strong, consistent signals of a moving receiver.

    Returns:
        The table. Its `attrs` hold `left_out` (rows dropped, by reason), `interval_s` and `method`.
    """
    observations, orbits = read_inputs(paths)
    track = truth if truth is None or isinstance(truth, pd.DataFrame) else read_truth(truth)
    has_orbits = orbits is not None or has_own_orbits(observations)
    table = observations
    if has_orbits or track is not None or select:  # with no orbits, `measure` says which are needed
        numbered = observations.assign(row=np.arange(len(observations)))
        table, fixes = measure(numbered, orbits, min_elevation_deg=-90 if track is None else 0)
        table["window_consistency_m"] = window_consistency(table, fixes)
        if track is None:
            table = _with_sky(observations, table)
    if smooth:
        table = smooth_symmetric(table)
    if track is None:
        table = code_minus_carrier(table, min_arc_s=min_arc_s)
        _require_rows(table, "A log without long arcs of two carriers needs orbits and a true track (--truth).")
    else:
        table = errors_against_truth(table, fixes, track)
        _require_rows(table, "Check that the truth and the orbits belong to this log.")

    table = select_signals(table, signals, min_elevation_deg=min_elevation_deg)
    if select:
        table = select_reliable(table, speed_of(fixes)[np.searchsorted(fixes["gps_time_s"], table["gps_time_s"])])
    _require_rows(table, "Select less strictly.")
    if has_orbits and len(lacking := table["satellite"][table["elevation_deg"].isna()]):
        names = ", ".join(sorted(lacking.unique()))
        log.warning(
            "%s rows are kept without elevation or consistency: no usable orbit for %s.", f"{len(lacking):,}", names
        )

    errors = table[[name for name in _COLUMNS if name in table]]
    errors = errors.assign(**{name: categorical(*codes_of(errors[name])) for name in ("satellite", "signal")})
    method = "code minus carrier" if track is None else "against truth"
    errors.attrs = {"left_out": table.attrs["left_out"], "interval_s": interval_s(observations), "method": method}
    return errors


def summarise_errors(errors: pd.DataFrame) -> pd.DataFrame:
    """For each constellation and signal: rows, arcs, and the errors' RMS, median and median absolute value."""
    sized = errors.assign(system=systems_of(errors), size_m=errors["error_m"].abs())
    summary = sized.groupby(["system", "signal"], observed=True).agg(
        rows=("arc", "size"),
        arcs=("arc", "nunique"),
        rms_m=("error_m", lambda error_m: np.sqrt(np.mean(error_m**2))),
        median_m=("error_m", "median"),
        median_abs_m=("size_m", "median"),
    )
    return summary.reset_index().astype({"system": "str"})


def _with_sky(observations: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    """Every observation, with what orbits add where there are some. That includes GLONASS channels."""
    sky = measurements.set_index("row")[["frequency_hz", *_FROM_ORBITS]].reindex(observations.index)
    sky["frequency_hz"] = observations["frequency_hz"].fillna(sky["frequency_hz"])
    return observations.assign(**{name: sky[name].to_numpy() for name in sky})


def _require_rows(table: pd.DataFrame, remedy: str) -> None:
    if table.empty:
        reasons = "; ".join(f"{count:,} rows: {reason}" for reason, count in table.attrs["left_out"].items())
        raise InputError(f"No errors can be given. Left out were {reasons}. {remedy}")
