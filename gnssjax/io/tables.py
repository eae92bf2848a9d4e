"""Users' tables, in and out: CSV (also compressed) and Parquet."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gnssjax.exceptions import InputError
from gnssjax.io import delimited, files
from gnssjax.io.delimited import name_key, plain_name
from gnssjax.io.files import PARQUET, PathLike, atomic_path, read_bytes, too_large

ENDINGS = (".csv", ".csv.gz", ".parquet")
_LABELS = ("satellite", "signal")
_LEAST_CELL_BYTES = 4
_HAS_UNIT = re.compile(r".*_(m|s|mps|deg|hz|dbhz|cycles)")
_COUNT = r"^(0|-?[1-9]\d{0,17})$"
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def read_table(
    path: PathLike,
    columns: Sequence[str] | None = None,
    *,
    optional: Sequence[str] = (),
    numeric: Sequence[str] = (),
) -> pd.DataFrame:
    """A CSV or Parquet file as a table.

    With `columns`, only those are read, and the `optional` ones that are there. Names match whatever their case and
    spacing and come back as the caller spelled them; the others come back in lower case with underscores.
    Columns in `columns` or `numeric`, or named with a unit (`_m`, `_deg`...), must hold numbers; `satellite` and
    `signal` are categorical; any other column is numbers if all its cells are, and otherwise text.
    """
    return parse_table(read_bytes(path), path, columns, optional=optional, numeric=numeric)


def parse_table(
    content: bytes,
    path: PathLike,
    columns: Sequence[str] | None = None,
    *,
    optional: Sequence[str] = (),
    numeric: Sequence[str] = (),
    text: Sequence[str] = (),
    integers: Sequence[str] = (),
) -> pd.DataFrame:
    """`read_table` for content that is already decompressed.

    Columns in `text` are left as text. Those in `integers` are int64, to the last digit, and 0 where blank.
    """
    named = [*(columns or ()), *optional, *numeric]
    layout = None
    if content.startswith(PARQUET):
        try:
            stored = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
            present = stored.schema_arrow.names
            fields = _choose(present, path, columns, named)
            if stored.metadata.num_rows * len(fields) * _LEAST_CELL_BYTES > files.MAX_BYTES:
                raise too_large(path)
            cells = stored.read([present[field] for field in fields]).columns
            for column in cells:
                column.validate(full=True)  # text that is not UTF-8 would fail only when it is used
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{path}: is a damaged Parquet file ({error}). Export it again.") from error
    else:
        content = delimited.as_utf8(content, path)
        layout = delimited.find_layout(content, path, named)
        fields = _choose(layout.names, path, columns, named)
    numbers = {*(columns or ()), *numeric, *filter(_HAS_UNIT.fullmatch, fields.values())} - {*_LABELS, *text}
    if layout:
        stated = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(text, pa.string())
        stated |= dict.fromkeys(integers, pa.int64()) | dict.fromkeys(_LABELS, pa.dictionary(pa.int32(), pa.string()))
        types = {field: stated.get(name) or _likely_type(layout, field) for field, name in fields.items()}
        cells = delimited.read_cells(content, path, layout, types)

    converted = {}
    for (field, name), column in zip(fields.items(), cells, strict=True):
        marks = delimited.marks_of(layout, field) if layout else (".", "")
        if name in numbers and not _is_number(column.type):
            spelled = _as_text(column, path, name)
            column, bad = delimited.to_numbers(spelled, *marks)
            if bad >= 0:
                cell = spelled[bad].as_py()
                where = f"line {delimited.line_of(content, layout, field, cell)}" if layout else f"row {bad + 1}"
                raise InputError(
                    f"{path}, {where}: {name} is {cell.strip()[:40]!r}, which is not a number with {marks[0]!r} as "
                    "decimal mark. Correct the cell, or empty it."
                )
            if name in integers:
                column = delimited.to_integers(spelled, column)
        elif layout and pa.types.is_string(column.type):
            column = pc.utf8_trim_whitespace(column)
            column = pc.if_else(pc.equal(column, ""), None, column)
            column = column if name in (*_LABELS, *text) else _numbers_if_all(column, marks)
        converted[name] = _labels(column, path, name) if name in _LABELS else column
    del content  # so that the text is not held beside both copies of its numbers
    table = pa.table(converted)
    if layout and all(column.null_count for column in table.columns):
        table = _without_blank_rows(table)
    for name in integers:
        table = table.set_column(table.column_names.index(name), name, pc.fill_null(table[name], 0))
    return table.to_pandas(memory_pool=delimited.POOL)


def _choose(present: list[str], path: PathLike, columns: Sequence[str] | None, named: list[str]) -> dict[int, str]:
    """The fields to read, and the name to give each."""
    spelling = {name_key(name): name for name in named}
    fields: dict[int, str] = {}
    for field, name in enumerate(present):
        key = name_key(name)
        if key and not name.startswith("__index_level") and (columns is None or key in spelling):
            chosen = spelling.get(key, plain_name(name))
            if chosen in fields.values():
                raise InputError(f"{path}: has two columns named {chosen}. Rename or remove one.")
            fields[field] = chosen
    if absent := [name for name in columns or () if name not in fields.values()]:
        raise InputError(f"{path}: has no column {', '.join(absent)}. Its columns are: {', '.join(present)[:600]}.")
    return fields


def _likely_type(layout: delimited.Layout, field: int) -> pa.DataType:
    """What the first rows suggest. Numbers parse many times faster as such than by way of text."""
    cells = [row[field] for row in layout.sample]
    if all(re.match(_COUNT, cell) for cell in cells):
        return pa.int64()
    plain = re.compile(rf"-?(0|[1-9]\d{{0,14}})([{layout.decimal}]\d+)?([eE][+-]?\d+)?|")
    decimals = any(layout.decimal in cell for cell in cells) and all(map(plain.fullmatch, cells))
    return pa.float64() if decimals else pa.string()


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _as_text(column: pa.ChunkedArray, path: PathLike, name: str) -> pa.ChunkedArray:
    try:
        return pc.cast(column, pa.string())
    except pa.ArrowException as error:
        raise InputError(f"{path}: column {name} holds {column.type}. Give one number or label a row.") from error


def _labels(column: pa.ChunkedArray, path: PathLike, name: str) -> pa.Array:
    if not (len(column) and pa.types.is_dictionary(column.type)):
        column = pc.dictionary_encode(_as_text(column, path, name))
    encoded = column.combine_chunks(delimited.POOL)
    tidy = pc.utf8_upper(pc.utf8_trim(_as_text(encoded.dictionary, path, name), ' \t\u00a0"'))
    labels = pc.unique(tidy.filter(pc.not_equal(tidy, ""))).sort()
    places = pc.index_in(tidy, labels).cast(pa.int8() if len(labels) < 128 else pa.int32())
    codes = pc.take(places, encoded.indices, memory_pool=delimited.POOL)
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def _numbers_if_all(column: pa.ChunkedArray, marks: tuple[str, str]) -> pa.ChunkedArray:
    """Numbers where that loses nothing: `007` and twenty-digit identifiers stay text."""
    if delimited.to_numbers(column[:100], *marks)[1] >= 0:
        return column
    if pc.all(pc.match_substring_regex(column, _COUNT)).as_py():
        return pc.cast(column, pa.int64())
    if pc.any(pc.match_substring_regex(column, r"^\s*(0\d+|\+\d+|\d{16,})\s*$")).as_py():
        return column
    values, bad = delimited.to_numbers(column, *marks)
    return column if bad >= 0 else values


def _without_blank_rows(table: pa.Table) -> pa.Table:
    filled = pc.is_valid(table.column(0))
    for column in table.columns[1:]:
        filled = pc.or_(filled, pc.is_valid(column))
    return table.filter(filled)


def check_table_name(path: PathLike) -> None:
    """Refuse a name that `write_table` has no format for, so that a command can fail before its work."""
    if not Path(path).name.lower().endswith(ENDINGS):
        raise InputError(f"{path}: the name gives no table format. End it in .csv, .csv.gz or .parquet.")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write `.csv`, `.csv.gz` or `.parquet`, whole or not at all. Numbers read back exactly.

    In a CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    check_table_name(path)
    mixed = table.columns[table.dtypes == "object"]
    arrow = pa.Table.from_pandas(table.astype(dict.fromkeys(mixed, "str")), preserve_index=False)
    suffix = Path(path).suffix.lower()
    with atomic_path(path) as scratch:
        if suffix == ".parquet":
            repeating = [field.name for field in arrow.schema if not pa.types.is_floating(field.type)]
            pyarrow.parquet.write_table(arrow, scratch, use_dictionary=repeating)
        else:
            with gzip.open(scratch, "wb", compresslevel=1) if suffix == ".gz" else scratch.open("wb") as file:
                _write_csv(arrow, file)


def _defused(text: pa.Array) -> pa.Array:
    text = pc.cast(text, pa.string())
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, delimited.NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _write_csv(table: pa.Table, file: io.BufferedIOBase) -> None:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_defused(pa.array(table.column_names)).to_pylist())
    file.write(header.getvalue().encode())
    columns, quoting = [], "none"
    for column in table.columns:
        if not _is_number(column.type):
            encoded = pc.dictionary_encode(column.combine_chunks() if len(column) else pa.array([], pa.string()))
            values = _defused(encoded.dictionary)
            if pc.any(pc.match_substring_regex(values, '[,;\t"\r\n]')).as_py():
                quoting = "needed"
            column = values.take(encoded.indices)
        columns.append(column)
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 16, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)
