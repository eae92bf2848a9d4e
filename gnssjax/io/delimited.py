"""Delimited text as people and spreadsheets save it: finding the header, the separator and the decimal mark."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike

MISSING = ["", "-", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None"]
NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
# Arrow's default pool takes huge pages and keeps them, which costs more than the parsing in a single read.
POOL = pa.system_memory_pool()

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 18, 300
_SPACES = " \u00a0\u202f'’"  # as marks between thousands
_UNIT = re.compile(r"[(\[]?(|-|m|s|ms|ns|m/s|deg|°|hz|db-?hz|cycles)[)\]]?", re.IGNORECASE)
_WITH_POINT = re.compile(rf"[+−-]?(\d*|[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+)(\.\d*)?([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(rf"[+−-]?(\d*|[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+)(,\d*)?([eE][+-]?\d+)?")


class Layout(NamedTuple):
    """How a file is laid out. `names` has one entry a field, empty where the header gives none."""

    separator: str
    names: list[str]
    header_lines: int
    decimal: str
    thousands: str  # empty unless the file proves which of point and comma is which
    sample: list[list[str]]


def plain_name(name: str) -> str:
    """A column name in lower case, with `_` for spaces, hyphens and brackets: `Error (m)` is `error_m`."""
    return re.sub(r"[\s_()\[\]-]+", "_", name.lower()).strip('_#"')


def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return plain_name(name).replace("_", "")


def as_utf8(content: bytes, path: PathLike) -> bytes:
    """The content as valid UTF-8 with no byte order mark."""
    if b"\0" in content[:1024]:
        raise InputError(f"{path}: is not UTF-8 text (it may be UTF-16 or a workbook). Save it as CSV UTF-8.")
    return content if content.isascii() else content.decode("utf-8-sig", "replace").encode()


def _records(content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its last line."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", "replace", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error:  # a field of absurd length: this is not the separator, or not a table
        return


def _filled(cells: list[str]) -> int:
    return max(index + 1 for index, cell in enumerate(cells) if cell)


def _header_score(cells: list[str], below: list[str], keys: Collection[str]) -> tuple[int, bool, int]:
    words = [cell for cell in cells if re.match(r"[#\s_]*[^\W\d]", cell)]
    fits = _filled(below) <= len(cells) and _filled(cells) <= len(below)
    return sum(name_key(word) in keys for word in words), fits and len(words) > 1, len(words)


def _marks(cells: list[str], otherwise: tuple[str, str]) -> tuple[str, str]:
    """The decimal and thousands marks that most of these cells prove."""
    readings = [(bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))) for cell in cells]
    point, comma = readings.count((True, False)), readings.count((False, True))
    if point == comma:
        return otherwise
    return (",", "." * (not point)) if comma > point else (".", "," * (not comma))


def marks_of(layout: Layout, field: int) -> tuple[str, str]:
    """The decimal and thousands marks of one field: its own, or else the file's."""
    return _marks([row[field] for row in layout.sample], (layout.decimal, layout.thousands))


def find_layout(content: bytes, path: PathLike, expected: Collection[str] = ()) -> Layout:
    """The header is the row with most of the expected names, or else the first with most words."""
    keys = {name_key(name) for name in expected}
    rows = {mark: list(islice(_records(content[:_SAMPLE_BYTES], mark), _SAMPLE_ROWS)) for mark in _SEPARATORS}
    scores = {
        (mark, index): _header_score(cells, found[min(index + 1, len(found) - 1)][1], keys)
        for mark, found in rows.items()
        for index, (_, cells) in enumerate(found[:60])
    }
    if not scores:
        raise InputError(f"{path}: is empty. Give a table with a row of column names.")
    separator, index = max(scores, key=scores.__getitem__)
    if not scores[separator, index][2]:
        raise InputError(f"{path}: has no row of column names. Add one above the numbers.")
    (line, names), *below = rows[separator][index:]
    if below and all(map(_UNIT.fullmatch, below[0][1])) and len(names) > 1:
        line = below.pop(0)[0]
    sample = [cells for _, cells in below if not cells[0].startswith("#") or len(cells) > 1]
    width = max(len(sample[0]), _filled(names)) if sample else len(names)
    names = [*names, *[""] * width][:width]
    marked = [cell for row in sample for cell in row if "." in cell or "," in cell]
    european = separator == ";" and not any("." in cell and _WITH_POINT.fullmatch(cell) for cell in marked)
    marks = _marks(marked, ("," if european else ".", ""))
    return Layout(separator, names, line, *marks, [row for row in sample if len(row) == width])


def read_cells(content: bytes, path: PathLike, layout: Layout, types: dict[int, pa.DataType]) -> list[pa.ChunkedArray]:
    """The fields numbered in `types`. If a cell does not parse as its type, every field comes as text."""
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(layout.separator + ' \t"\x1a') and not row.text.startswith("#"):
            ragged.append(row.text)
            return "error"
        return "skip"

    def read(types: dict[int, pa.DataType], careful: bool) -> list[pa.ChunkedArray]:
        names = [str(field) for field in range(len(layout.names))]
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                skip_rows=layout.header_lines, column_names=names, use_threads=large and not careful
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=quoted,
                invalid_row_handler=on_ragged if careful else None,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={names[field]: kind for field, kind in types.items()},
                include_columns=[names[field] for field in types],
                null_values=MISSING,
                decimal_point=layout.decimal,
            ),
            memory_pool=POOL,
        ).columns

    if not any(line > layout.header_lines for line, _ in _records(content, layout.separator)):
        return [pa.chunked_array([], kind) for kind in types.values()]
    quoted, large = b'"' in content, len(content) > 1 << 23
    for attempt in ((types, False), (types, True), (dict.fromkeys(types, pa.string()), True)):
        try:
            return read(*attempt)
        except pa.ArrowInvalid as error:
            reason = str(error)
        if ragged:
            break
    for line, cells in _records(content, layout.separator):
        if line > layout.header_lines and len(cells) != len(layout.names) and not cells[0].startswith("#"):
            raise InputError(
                f"{path}, line {line}: has {len(cells)} cells where the table has {len(layout.names)}. "
                "Complete or remove the line, and put quotes around any cell that holds the separator."
            )
    raise InputError(f"{path}: cannot be read as a table ({reason}). Save it again as CSV.")


def to_numbers(cells: pa.ChunkedArray, decimal: str = ".", thousands: str = "") -> tuple[pa.ChunkedArray, int]:
    """Text as float64, and the index of the first cell that is neither a number nor missing (-1 if none)."""
    text = pc.replace_substring(pc.utf8_trim(cells, ' \t\u00a0"'), "−", "-")
    missing = pc.or_kleene(pc.is_null(text), pc.is_in(text, pa.array(MISSING, text.type)))
    between = f"[{thousands}{_SPACES}]"
    grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d{{0,2}}({between}\d{{3}})+([{decimal}]\d*)?$")
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, between, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    valid = pc.match_substring_regex(text, NUMBER)
    return pc.cast(pc.if_else(valid, text, None), pa.float64()), pc.index(pc.or_kleene(valid, missing), False).as_py()


def to_integers(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """int64 from the digits of the cells, or from their float64 `values` where they are spelled like 1.2E+18."""
    digits = pc.replace_substring_regex(pc.utf8_trim(cells, ' \t"'), r"^\+|[.,]0*$", "")
    fits = pc.less(pc.abs(values), 9e18)
    whole = pc.and_(fits, pc.match_substring_regex(digits, r"^-?\d+$"))
    rounded = pc.cast(pc.if_else(fits, values, None), pa.int64(), safe=False)
    return pc.coalesce(pc.cast(pc.if_else(whole, digits, None), pa.int64()), rounded)


def line_of(content: bytes, layout: Layout, field: int, cell: str) -> int:
    """The first line below the header whose field holds this text."""
    found = (
        line
        for line, cells in _records(content, layout.separator)
        if line > layout.header_lines and cells[field : field + 1] == [cell.strip()]
    )
    return next(found, layout.header_lines + 1)
