"""What the navigation and SP3 readers share: lines as a grid of characters, and the fields cut from it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Floats
from gnssjax.gnss.time import calendar_to_seconds
from gnssjax.io.files import PathLike, read_bytes
from gnssjax.io.rinex_obs_text import BLANK

_WIDTH = 80
_FORTRAN_TO_C = bytes.maketrans(b"Dd", b"Ee")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Lines(NamedTuple):
    """The lines of a file that are not empty, padded with blanks."""

    path: PathLike
    grid: NDArray[np.uint8]
    number: NDArray[np.intp]  # in the file, from 1
    open_ended: bool  # the last line has no line break

    def text(self, row: int) -> str:
        """One line."""
        return self.grid[row].tobytes().decode("latin-1")

    def strings(self, rows: NDArray | slice, start: int, stop: int) -> NDArray[np.bytes_]:
        """One field of many lines."""
        return np.ascontiguousarray(self.grid[rows, start:stop]).view(f"S{stop - start}")[:, 0]

    def error(self, row: int, problem: str) -> InputError:
        """An error to raise about one line."""
        return InputError(f"{self.path}, line {self.number[row]}: {problem}. Download or export the file again.")

    def numbers(self, rows: NDArray, start: int, width: int, count: int = 1) -> Floats:
        """`count` neighbouring fields of each line, as [row, field]; NaN where blank."""
        content = self.grid[rows, start : start + width * count].tobytes().translate(_FORTRAN_TO_C)
        offsets = np.arange(0, len(content) + 1, width, dtype=np.int32)
        fields = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
        fields = pc.ascii_trim_whitespace(fields)
        fields = pc.if_else(pc.equal(fields, ""), pa.scalar(None, pa.string()), fields)
        try:
            return fields.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(-1, count)
        except pa.ArrowInvalid:
            bad = pc.index(pc.match_substring_regex(fields.view(pa.binary()), _NUMBER), False).as_py()
            row, column = rows[bad // count], start + width * (bad % count)
            raise self.error(row, f"{self.text(row)[column : column + width].strip()!r} is not a number") from None

    def times(self, rows: NDArray, start: int, widths: tuple[int, ...]) -> Floats:
        """Seconds since 1980-01-06 from six neighbouring fields, year to second, on the file's own time scale."""
        starts = start + np.cumsum((0, *widths[:-1]))
        date = np.hstack([self.numbers(rows, column, width) for column, width in zip(starts, widths, strict=True)])
        date[:, 0] += 1900 * (date[:, 0] < 100) + 100 * (date[:, 0] < 80)
        valid = ((date >= (1980, 1, 1, 0, 0, 0)) & (date <= (2200, 12, 31, 24, 60, 61))).all(axis=1)
        if not valid.all():
            row = rows[np.argmin(valid)]
            raise self.error(row, f"{self.text(row)[start : start + sum(widths)].strip()!r} is not a date and time")
        return calendar_to_seconds(*date.T)

    def satellites(self, rows: NDArray, start: int, system: NDArray[np.uint8]) -> NDArray[np.str_]:
        """Names such as G05, from the system's letter and a number in two columns."""
        digits = self.grid[rows, start : start + 2]
        digits = np.where(digits == BLANK, np.uint8(ord("0")), digits)
        valid = ((digits >= ord("0")) & (digits <= ord("9"))).all(axis=1) & (system >= ord("A")) & (system <= ord("Z"))
        if not valid.all():
            row = rows[np.argmin(valid)]
            raise self.error(row, f"{self.text(row)[: start + 2]!r} is not a satellite")
        return np.column_stack([system, digits]).astype(np.uint32).view("U3")[:, 0]


def read_lines(path: PathLike) -> Lines:
    """The lines of a file, compressed or not."""
    content = read_bytes(path, may_be_cut=True)
    grid = np.array(content.splitlines(), f"S{_WIDTH}").view(np.uint8).reshape(-1, _WIDTH)
    grid = np.maximum(grid, BLANK)
    used = np.flatnonzero(grid.max(axis=1) > BLANK)
    if not len(used):
        raise InputError(f"{path}: is empty. Download or export it again.")
    return Lines(path, grid[used], used + 1, used[-1] == len(grid) - 1 and not content.endswith((b"\n", b"\r")))
