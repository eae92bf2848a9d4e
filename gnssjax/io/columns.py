"""Columns of users' tables, as the arrays that models take."""

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats, Indices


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


def arc_numbers(table: pd.DataFrame) -> Indices:
    """A number for each arc, from 0. Satellites and stations may reuse labels. Without `arc`, each row is its own."""
    if "arc" not in table.columns:
        return np.arange(len(table))
    arc = pd.factorize(table["arc"], use_na_sentinel=False)[0]
    for name in table.columns.intersection(["satellite", "station"]):
        owner, names = pd.factorize(table[name], use_na_sentinel=False)
        arc = pd.factorize(arc * len(names) + owner)[0]
    return arc
