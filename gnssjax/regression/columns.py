"""Which rows of a table belong to each constellation and signal."""

import numpy as np
import pandas as pd

ALL_ROWS = "all"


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
