"""Any receiver's log, or several files of one receiver, as the one table of observations."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.channels import infer_channels
from gnssjax.gnss.rows import count_left_out
from gnssjax.gnss.signs import with_right_signs
from gnssjax.io.android import read_android
from gnssjax.io.detect import DESCRIPTIONS, OBSERVATION_KINDS, Kind, as_paths, kind_of
from gnssjax.io.files import PathLike, read_bytes
from gnssjax.io.gsdc import log_beside, read_derived, read_device_gnss
from gnssjax.io.rinex_obs import read_rinex_observations

_KEY = ["gps_time_s", "satellite", "signal"]
_SAME_RANGE_M = 0.005
_APART = "Give the files of one receiver at a time."


def read_observations(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """Read a receiver's log: a row per epoch, satellite and signal, sorted by time.

    Takes RINEX 2, 3 or 4, GnssLogger text and GSDC files, compressed or not. Several files of one receiver may come
    in any order and may overlap. Files of different receivers raise `InputError`.
    """
    kinds = {path: kind_of(path) for path in as_paths(paths)}
    if not kinds:
        raise InputError("No observation file was given. Name a RINEX, GnssLogger or GSDC file.")
    for path, kind in kinds.items():
        if kind not in OBSERVATION_KINDS:
            raise InputError(f"{path}: is not a receiver's log{_instead(kind)}. Give a RINEX, GnssLogger or GSDC file.")
    return infer_channels(_join(_read_each(kinds)))


def _instead(kind: Kind) -> str:
    return "" if kind == "table" else f" but {DESCRIPTIONS[kind]}"


def _read_each(kinds: dict[PathLike, Kind]) -> dict[PathLike, pd.DataFrame]:
    # A derived table takes what it lacks from the log beside it, so that log is not read a second time.
    beside = [log_beside(Path(path)) for path, kind in kinds.items() if kind == "gsdc_derived"]
    taken = {path.resolve() for path in beside if path}
    tables = {path: _read_one(path, kind) for path, kind in kinds.items() if Path(path).resolve() not in taken}
    formats = {kinds[path]: path for path in tables}
    if len(formats) > 1:
        first, second = (f"{path} is {DESCRIPTIONS[kind]}" for kind, path in list(formats.items())[:2])
        raise InputError(
            f"{first} and {second}, which cannot be joined. Give logs of one format. "
            "(NAME_derived.csv is joined with a NAME_GnssLog.txt in the same folder.)"
        )
    return tables


def _read_one(path: PathLike, kind: Kind) -> pd.DataFrame:
    if kind == "rinex_observations":
        return with_right_signs(read_rinex_observations(path), path)
    readers = {"gnss_logger": read_android, "gsdc_derived": read_derived, "gsdc_device": read_device_gnss}
    return readers[kind](read_bytes(path, may_be_cut=True), path)


def _join(tables: dict[PathLike, pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return next(iter(tables.values()))
    # By start, the longer first, so that the result does not depend on the order of the paths.
    spans = {path: (table["gps_time_s"].iloc[0], table["gps_time_s"].iloc[-1]) for path, table in tables.items()}
    paths = sorted(tables, key=lambda path: (spans[path][0], -len(tables[path]), str(path)))
    for name in ("marker", "receiver"):
        named = {header_identity(tables[path], name): path for path in paths if header_identity(tables[path], name)}
        if len(named) > 1:
            first, second = (f"{path} ({tables[path].attrs[name]})" for path in list(named.values())[:2])
            raise InputError(f"{first} and {second} are from different receivers. {_APART}")
    for early, late in combinations(paths, 2):
        overlap = spans[late][0], min(spans[early][1], spans[late][1])
        if overlap[0] <= overlap[1] and _disagree(tables[early], tables[late], overlap):
            raise InputError(f"{early} and {late} cover the same time with different measurements. {_APART}")

    names = {
        name: pd.CategoricalDtype(sorted({value for table in tables.values() for value in table[name].cat.categories}))
        for name in _KEY[1:]
    }
    parts = [tables[path].astype(names) for path in paths]
    joined = pd.concat(parts, ignore_index=True)
    rows = len(joined)
    if (np.diff(np.concatenate([spans[path] for path in paths]))[1::2] <= 0).any():
        # Of a repeated row, each column takes the first value that is known.
        joined = joined.groupby(_KEY, observed=True, as_index=False).first()
    joined.attrs = {name: value for part in parts[::-1] for name, value in part.attrs.items() if value}
    joined.attrs["left_out"] = dict(sum((Counter(part.attrs.get("left_out")) for part in parts), Counter()))
    return count_left_out(joined, {"repeats of an earlier row": rows - len(joined)})


def header_identity(table: pd.DataFrame, name: str) -> str:
    """A header's word for the receiver. Of a marker only the site counts: ESBC00DNK and esbc are one."""
    value = table.attrs.get(name, "").upper().replace("-UNKNOWN-", "").replace("UNKNOWN", "").strip()
    return value[:4] if name == "marker" and len(value) == 9 and value[4:6].isdigit() else value


def _disagree(first: pd.DataFrame, second: pd.DataFrame, overlap: tuple[float, float]) -> bool:
    """Whether two logs of the same period cannot be one receiver's. Headers often leave the receiver blank."""
    first, second = (table[table["gps_time_s"].between(*overlap)] for table in (first, second))
    if first.empty or second.empty:
        return False
    if not first["gps_time_s"].isin(second["gps_time_s"].unique()).any():
        return True
    both = first[[*_KEY, "pseudorange_m"]].merge(second[[*_KEY, "pseudorange_m"]], on=_KEY)
    return bool(((both["pseudorange_m_x"] - both["pseudorange_m_y"]).abs() > _SAME_RANGE_M).mean() > 0.5)
