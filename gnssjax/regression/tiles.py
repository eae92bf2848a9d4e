"""Rows sorted by lattice cell into tiles, so that a pass over them is small dense products of one shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gnssjax.regression.lattice import Floats, Lattice

TILE_ROWS = 256


class Tiles(NamedTuple):
    """The rows of a tile share a cell. A tile that is not full repeats its last row."""

    cell: Any  # (tile,)
    count: Any  # (tile,) rows that are not padding
    fractions: Any  # (tile, axis, row)
    y: Any  # (tile, row)

    def take(self, index: Any) -> "Tiles":
        return Tiles(*(array[index] for array in self))

    def sampled(self, index: np.ndarray, rows: int, rng: np.random.Generator) -> "Tiles":
        """The tiles at `index`, each cut to `rows` evenly spread rows, which are all equally likely."""
        cell, count, tile = self.cell[index], self.count[index], index[..., None]
        stride = np.maximum(count, rows)[..., None]
        place = (np.arange(rows) * stride + rng.integers(stride)) // rows
        return Tiles(cell, count.clip(max=rows), self.fractions[tile, :, place].swapaxes(-1, -2), self.y[tile, place])

    def padded(self, size: int) -> "Tiles":
        """With empty tiles added up to `size`."""
        if len(self.cell) == size:
            return self
        index = np.minimum(np.arange(size), len(self.cell) - 1)
        full = self.take(index)
        full.count[len(self.cell) :] = 0
        return full

    def tiles_in_cell(self) -> np.ndarray:
        """For each tile, how many tiles its cell has."""
        return np.bincount(self.cell)[self.cell]

    def thinned(self, most: int) -> "Tiles":
        """No more than `most` tiles a cell, evenly spread over its rows."""
        rank = np.arange(len(self.cell)) - np.searchsorted(self.cell, self.cell)
        return self.take(rank % -(-self.tiles_in_cell() // most) == 0)


def make_tiles(lattice: Lattice, positions: Sequence[Floats], y: np.ndarray) -> tuple[Tiles, np.ndarray]:
    """The tiles, and the row that each of their places holds: (tile, row)."""
    cell, fractions = lattice.locate(positions)
    rows_in_cell = np.bincount(cell)
    tiles_in_cell = -(-rows_in_cell // TILE_ROWS)
    tile_cell = np.repeat(np.arange(len(rows_in_cell), dtype=np.int32), tiles_in_cell)
    skipped = (np.arange(len(tile_cell)) - np.searchsorted(tile_cell, tile_cell)) * TILE_ROWS
    count = np.minimum(rows_in_cell[tile_cell] - skipped, TILE_ROWS).astype(np.int32)
    start = (np.cumsum(rows_in_cell) - rows_in_cell)[tile_cell] + skipped
    rows = np.argsort(cell, kind="stable").take(start[:, None] + np.minimum(np.arange(TILE_ROWS), count[:, None] - 1))
    tiled = np.stack([fraction.astype(np.float32).take(rows) for fraction in fractions], axis=1)
    return Tiles(tile_cell, count, tiled, y.astype(np.float32).take(rows)), rows
