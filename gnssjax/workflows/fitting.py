"""From files to an error model, and from a model and a table to predictions."""

from collections.abc import Iterable, Sequence

import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.selection import select_signals
from gnssjax.io.detect import as_paths, kind_of
from gnssjax.io.files import PathLike
from gnssjax.io.tables import read_table
from gnssjax.regression.model import ErrorModel

_USED_IF_PRESENT = (
    *("gps_time_s", "station", "satellite", "signal", "arc"),
    *("cn0_dbhz", "elevation_deg", "azimuth_deg", "window_consistency_m"),
)


def training_table(
    paths: PathLike | Iterable[PathLike],
    truth: PathLike | None = None,
    *,
    columns: Sequence[str] = ("error_m",),
    signals: Sequence[str] = (),
) -> pd.DataFrame:
    """The errors of a receiver's logs, or the rows of tables that have `columns`."""
    paths = as_paths(paths)
    tables = [path for path in paths if kind_of(path) == "table"]
    if not tables:
        from gnssjax.workflows.errors import error_table

        return error_table(paths, truth, signals=signals)
    if len(tables) < len(paths) or truth is not None:
        raise InputError(f"{tables[0]}: is a table. Give tables of errors alone, or logs with any truth after --truth.")
    optional = [name for name in _USED_IF_PRESENT if name not in columns]
    parts = [read_table(path, columns, optional=optional) for path in tables]
    for path, part in zip(tables, parts, strict=True):
        if differing := set(part.columns) ^ set(parts[0].columns):
            raise InputError(f"{path} and {tables[0]} differ in the column {min(differing)!r}. Give both the same.")
    table = parts[0] if len(parts) == 1 else _joined(parts)
    if signals and not {"satellite", "signal"} <= set(table.columns):
        raise InputError(f"{tables[0]}: needs the columns satellite and signal to select signals by.")
    return select_signals(table, signals) if signals else table


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables end to end, with each one's arcs kept apart from the others'."""
    if "arc" in parts[0].columns:
        arcs = [pd.factorize(part["arc"], use_na_sentinel=False)[0] for part in parts]
        parts = [part.assign(arc=arc * len(parts) + n) for n, (part, arc) in enumerate(zip(parts, arcs, strict=True))]
    return pd.concat(parts, ignore_index=True)


def predict_file(model: ErrorModel, path: PathLike, level: float = 0.99) -> pd.DataFrame:
    """A table's own columns, followed by the model's predictions. A column of the same name gets `_input` added."""
    if kind_of(path) != "table":
        raise InputError(f"{path}: is not a table. Make one from a log with `gnssjax errors`.")
    table = read_table(path, numeric=model.covariates)
    try:
        predicted = model.predict(table, level)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for name in predicted.columns.intersection(table.columns):
        renamed = name
        while renamed in table.columns:
            renamed += "_input"
        table = table.rename(columns={name: renamed})
    return pd.concat([table, predicted], axis=1)
