"""Columns of users' tables, as arrays."""

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.regression.lattice import Floats

ALL_ROWS = "all"


def numbers(table: pd.DataFrame, name: str) -> Floats:
    """A numeric column, with NaN for what is missing."""
    if name not in table.columns:
        raise InputError(f"The table has no column {name!r}. It has: {', '.join(map(str, table.columns))}.")
    column = table[name]
    if column.ndim > 1:
        raise InputError(f"The table has several columns named {name!r}. Keep one.")
    if not pd.api.types.is_numeric_dtype(column):
        converted = pd.to_numeric(column.astype(object), errors="coerce")
        wrong = column[converted.isna() & column.notna()]
        if len(wrong):
            raise InputError(f"Column {name!r} holds {wrong.iloc[0]!r} at row {wrong.index[0]}. Make it a number.")
        column = converted
    return column.to_numpy(np.float64, na_value=np.nan)


def grouping_columns(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(name for name in ("satellite", "signal") if name in table.columns)


def signal_rows(table: pd.DataFrame, by: tuple[str, ...]) -> dict[str, np.ndarray | slice]:
    """The rows of each constellation and signal, by names such as "G1C". Rows that lack either are in none."""
    if not by:
        return {ALL_ROWS: slice(None)}
    group, names = np.zeros(len(table), np.int64), [""]
    for column in by:
        codes, values = pd.factorize(table[column])
        texts = [str(value).strip().upper() for value in values]
        if column == "satellite":  # a bare number names no constellation
            texts = [text[:1] if text[:1].isalpha() else "" for text in texts]
        parts, part = np.unique(np.array(texts, str), return_inverse=True)
        group = np.where((codes < 0) | (group < 0), -1, group * len(parts) + np.append(part, 0)[codes])
        names = [name + str(part) for name in names for part in parts]
    counts = np.bincount(group + 1, minlength=len(names) + 1)
    order = np.argsort((group + 1).astype(np.min_scalar_type(len(names))), kind="stable")
    parts_of_order = np.split(order, np.cumsum(counts)[:-1])[1:]
    return {name or ALL_ROWS: rows for name, rows in zip(names, parts_of_order, strict=True) if len(rows)}


def arc_numbers(table: pd.DataFrame) -> np.ndarray | None:
    """A small whole number for each arc, or None without an `arc` column. Satellites may reuse arc labels."""
    if "arc" not in table.columns:
        return None
    arc = pd.factorize(table["arc"], use_na_sentinel=False)[0]
    if "satellite" not in table.columns:
        return arc
    satellite, names = pd.factorize(table["satellite"], use_na_sentinel=False)
    return pd.factorize(arc * len(names) + satellite)[0]
