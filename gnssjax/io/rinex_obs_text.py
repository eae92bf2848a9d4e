"""Fixed-width text as arrays: columns and numbers from many lines at once."""

from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Indices
from gnssjax.io.files import PathLike

BLANK = ord(" ")
FIELD_WIDTH = 16  # a number as F14.3, then the loss-of-lock and the signal strength digits
NUMBER_WIDTH = 14
_BLOCK_BYTES = 2**18  # the work arrays of a block stay in cache
_BLANK_WORD = int.from_bytes(b" " * 8)


class Text:
    """The lines of a file. Columns past the end of a line read as blank."""

    def __init__(self, path: PathLike, content: bytes) -> None:
        self.path = path
        content = content.rstrip(b"\x1a\0")  # DOS's end mark, and the zeros that a power cut leaves
        self.terminated = content.endswith((b"\n", b"\r"))
        self.content = content + (b"" if content.endswith(b"\n") else b"\n").ljust(FIELD_WIDTH + 1)
        self._bytes = np.frombuffer(self.content, np.uint8)
        # One overlapping field at every byte, so that a single index fetches a whole field.
        self._fields = np.ndarray(len(self.content) - FIELD_WIDTH + 1, "V16", self.content, strides=(1,))
        blocks = range(0, len(self.content), _BLOCK_BYTES)
        ends = np.concatenate([at + np.flatnonzero(self._bytes[at : at + _BLOCK_BYTES] == 10) for at in blocks])
        self.start = np.concatenate([[0], ends[:-1] + 1])
        self.length = ends - self.start - (self._bytes[ends - 1] == 13)

    def __len__(self) -> int:
        return len(self.start)

    def line(self, index: int) -> str:
        """One line, a character a byte."""
        return self.content[self.start[index] : self.start[index] + self.length[index]].decode("latin-1")

    def refuse(self, index: int, cause: str, remedy: str = "Correct the line or export the file again.") -> NoReturn:
        """Raise an InputError that points at a line."""
        raise InputError(f"{self.path}, line {index + 1}: {cause}. {remedy}")

    def column(self, lines: Indices, column: int | Indices) -> NDArray[np.uint8]:
        """The byte at a column of each line."""
        found = self._bytes.take(self.start[lines] + column, mode="clip")
        return np.where(self.length[lines] > column, found, np.uint8(BLANK))

    def numbers(self, lines: Indices, first: int, width: int, what: str) -> NDArray[np.float64]:
        """Free-form numbers in a range of columns. Blank is zero."""
        characters = self.column(lines[:, None], np.arange(first, first + width))
        characters[(characters == BLANK).all(axis=1), -1] = ord("0")
        characters[(characters | 32) == ord("d")] = ord("E")
        strings = characters.view(f"S{width}")[:, 0]
        try:
            values = strings.astype(np.float64)
        except ValueError:
            values = pd.to_numeric(np.strings.decode(strings, "latin-1"), errors="coerce")
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            found = strings[bad[0]].decode("latin-1").strip()
            self.refuse(lines[bad[0]], f"{what} {found!r} in columns {first + 1}-{first + width} is not a number")
        return values

    def observations(self, lines: Indices, first: int) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """The value (zero if blank) and loss-of-lock digit of the observation field at a column of each line."""
        values, flags = np.zeros(len(lines)), np.zeros(len(lines), np.uint8)
        room = self.length[lines] - first
        rows = np.flatnonzero(room > 0)
        fields = self._fields[self.start[lines[rows]] + first]
        if len(short := np.flatnonzero(room[rows] < NUMBER_WIDTH)):
            columns = np.arange(first, first + FIELD_WIDTH)
            fields[short] = self.column(lines[rows[short], None], columns).view("V16")[:, 0]
        words = fields.view("<u8")
        filled = (words[::2] != _BLANK_WORD) | (words[1::2] != _BLANK_WORD)
        if not filled.all():
            rows, fields = rows[filled], fields[filled]
        values[rows], flags[rows], regular = _decode(fields.view(np.uint8))
        if not regular.all():
            odd = rows[~regular]
            values[odd] = self.numbers(lines[odd], first, NUMBER_WIDTH, "the observation")
        return values, flags


def _bits(mask: NDArray[np.bool_]) -> NDArray[np.uint16]:
    return np.packbits(mask, bitorder="little").view("<u2")


def _decode(characters: NDArray[np.uint8]) -> tuple[NDArray[np.float64], NDArray[np.uint8], NDArray[np.bool_]]:
    """Values and flags of fields laid end to end, and which fields are well-formed F14.3, so that the value holds."""
    digits = characters - np.uint8(ord("0"))
    is_digit = digits < 10
    digits *= is_digit.view(np.uint8)
    digit, blank, minus = _bits(is_digit), _bits(characters == BLANK), _bits(characters == ord("-"))
    regular = (
        (characters[10::FIELD_WIDTH] == ord("."))
        & (((digit | blank | minus) & 0x03FF | digit & 0x3800) == 0x3BFF)
        & (~blank << 1 & ~digit & 0x03FE == 0)  # before the point, only digits follow the first mark
    ) | (blank & 0x3FFF == 0x3FFF)
    flags = digits[NUMBER_WIDTH::FIELD_WIDTH].copy()
    # Fold neighbours together in place: digits into pairs, then pairs into fours.
    pairs = digits.view("<u2")
    pairs *= 10 << 8 | 1
    pairs >>= 8
    last = pairs[6::8].astype(np.float64)
    fours = pairs.view("<u4")
    fours *= 100 << 16 | 1
    fours >>= 16
    # The third four is two digits, the point (as 0) and the first decimal.
    third = fours[2::4].copy()
    thousandths = fours[::4] * 1e9 + fours[1::4] * 1e5 + (third * 100 - third // 100 * 9000) + last
    thousandths /= np.where(minus & 0x03FF, -1000.0, 1000.0)
    return thousandths, flags, regular
