"""What a file holds, in words."""

import numpy as np
import pandas as pd

from gnssjax.gnss.orbits import Orbits
from gnssjax.gnss.rows import describe_span, interval_s, systems_of
from gnssjax.gnss.signals import SYSTEM_NAMES
from gnssjax.gnss.sky import has_own_orbits
from gnssjax.io.detect import DESCRIPTIONS, OBSERVATION_KINDS, kind_of
from gnssjax.io.files import PathLike
from gnssjax.io.observations import read_observations
from gnssjax.io.tables import read_table
from gnssjax.workflows.inputs import ORBIT_READERS

_MEASURED = {"pseudorange": "pseudorange_m", "carrier": "carrier_cycles", "Doppler": "doppler_hz"}


def describe(path: PathLike) -> str:
    """A few lines on a log, an orbit file or a table. The whole file is read, so a damaged one raises `InputError`."""
    kind = kind_of(path)
    if kind in OBSERVATION_KINDS:
        lines = _observations(read_observations(path))
    elif kind == "table":
        table = read_table(path)
        lines = [f"{len(table):,} rows, with columns {', '.join(map(str, table.columns))}"]
    else:
        lines = _orbits(ORBIT_READERS[kind](path))
    text = "\n  ".join([f"{path}: {DESCRIPTIONS[kind]}", *lines])
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)  # headers may hold any bytes


def _observations(table: pd.DataFrame) -> list[str]:
    labels = {"rinex_version": "Version {:.2f}", "marker": "Marker {}", "receiver": "Receiver {}"}
    header = ", ".join(label.format(table.attrs[name]) for name, label in labels.items() if table.attrs.get(name))
    epochs = table["gps_time_s"].nunique()
    pace = f", every {interval_s(table):g} s" if epochs > 1 else ""
    groups = table.groupby([_systems(table), "signal"], observed=True)
    signals = pd.DataFrame({"satellites": groups["satellite"].nunique(), "rows": groups.size()})
    for label, name in _MEASURED.items():
        signals[label] = (groups[name].count() / signals["rows"]).map("{:.0%}".format)
    signals["median C/N0"] = groups["cn0_dbhz"].median()
    lines = [
        *([header] if header else []),
        f"{describe_span(table['gps_time_s'])} GPS time: {epochs:,} epochs{pace}, {len(table):,} rows",
        *signals.reset_index().to_string(index=False, na_rep="-", float_format="{:.1f}".format).splitlines(),
    ]
    if has_own_orbits(table):
        lines.append("Has its own satellite positions and corrections")
    if len(unknown := table["satellite"][table["frequency_hz"].isna()].unique()):
        lines.append(f"Unknown frequency (a navigation file gives GLONASS channels): {', '.join(sorted(unknown))}")
    return lines + [
        f"Left out {count:,} rows: {why}" for why, count in table.attrs.get("left_out", {}).items() if count
    ]


def _orbits(orbits: Orbits) -> list[str]:
    tables = [(product, "gps_time_s") for product in orbits.precise]
    if orbits.ephemerides is not None:
        tables.append((orbits.ephemerides, "toc_s"))
    lines = [
        f"{system}: {rows['satellite'].nunique()} satellites, {len(rows):,} records, {describe_span(rows[time])}"
        for table, time in tables
        for system, rows in table.groupby(_systems(table))
    ]
    if orbits.klobuchar is not None and np.size(orbits.klobuchar):
        lines.append("Has Klobuchar ionosphere coefficients")
    return lines or ["Has no orbits that gnssjax uses"]


def _systems(table: pd.DataFrame) -> pd.Series:
    names = systems_of(table).rename_categories(SYSTEM_NAMES)
    return pd.Series(names.reorder_categories(sorted(names.categories)), table.index, name="constellation")
