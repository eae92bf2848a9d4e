"""The lattice of spline knots, and the polynomial pieces on its cells.

A position on an axis is measured in cells: its whole part names the cell, its fraction is the place inside.
Only four cubic B-splines are non-zero on a cell, and the product of any two is a polynomial of degree six.
So curvature and variance both reduce to seven coefficients a cell and axis, whatever the number of rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Row a: the a-th B-spline on a cell, as coefficients of t^i (1 - t)^(3 - i).
PIECES = np.array([[1, 0, 0, 0], [4, 12, 6, 1], [1, 6, 12, 4], [0, 0, 0, 1]]) / 6


def _monomials(fraction: Any, degree: int) -> list[Any]:
    rising, falling = [fraction, fraction * fraction], [1 - fraction, (1 - fraction) * (1 - fraction)]
    for _ in range(degree - 2):
        rising.append(rising[-1] * rising[0])
        falling.append(falling[-1] * falling[0])
    return [falling[-1], *(rising[i] * falling[degree - 2 - i] for i in range(degree - 1)), rising[-1]]


def cubics(fraction: Any) -> Any:
    """The four B-splines that are non-zero on a cell: (..., row) -> (..., 4, row), in NumPy or JAX."""
    terms = _monomials(fraction, 3)
    pieces = [sum(c * term for c, term in zip(piece, terms, strict=True) if c) for piece in PIECES.tolist()]
    return fraction.__array_namespace__().stack(pieces, axis=-2)


def sextics(fraction: Any) -> Any:
    """t^i (1 - t)^(6 - i): (..., row) -> (..., 7, row), in NumPy or JAX."""
    return fraction.__array_namespace__().stack(_monomials(fraction, 6), axis=-2)


def outer(factors: Sequence[Any]) -> Any:
    """Row by row tensor product: (..., a, row) and (..., b, row) -> (..., a * b, row)."""

    def pair(left: Any, right: Any) -> Any:
        product = left[..., :, None, :] * right[..., None, :, :]
        return product.reshape(*left.shape[:-2], left.shape[-2] * right.shape[-2], left.shape[-1])

    return reduce(pair, factors)


@cache
def _products(knots: int, cells: int) -> Floats:
    """Every product of two B-splines of an axis, in sextics: (knot, knot, cell * 7)."""
    products = np.zeros((knots, knots, cells, 7))
    for cell, a, b in np.ndindex(cells, 4, 4):
        products[(cell + a) % knots, (cell + b) % knots, cell] += np.convolve(PIECES[a], PIECES[b])
    return products.reshape(knots, knots, -1)


def _along_axes(array: Floats, matrices: Sequence[Floats]) -> Floats:
    """Multiply each axis but the first by its matrix, given as (old, new)."""
    array = array.reshape(len(array), *(len(matrix) for matrix in matrices))
    for matrix in matrices:
        array = np.tensordot(array, matrix, axes=(1, 0))
    return array


def _regroup(array: Floats, first: Sequence[int], second: Sequence[int]) -> Floats:
    """(n, a1, b1, a2, b2, ...) -> (n, a1 * a2 ..., b1 * b2 ...)."""
    split = array.reshape(len(array), *(size for pair in zip(first, second, strict=True) for size in pair))
    order = (0, *range(1, split.ndim, 2), *range(2, split.ndim, 2))
    return split.transpose(order).reshape(len(array), math.prod(first), -1)


def _interleave(array: Floats, first: Sequence[int], second: Sequence[int]) -> Floats:
    """The inverse of `_regroup`."""
    order = (0, *(1 + axis + part * len(first) for axis in range(len(first)) for part in (0, 1)))
    return array.reshape(len(array), *first, *second).transpose(order)


@dataclass(frozen=True)
class Lattice:
    """The number of knots on each axis, and which axes close into a ring. Knots and cells count in C order."""

    knots: tuple[int, ...]
    periodic: tuple[bool, ...]

    @property
    def size(self) -> int:
        return math.prod(self.knots)

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(n if ring else n - 3 for n, ring in zip(self.knots, self.periodic, strict=True))

    def locate(self, positions: Sequence[Floats]) -> tuple[NDArray[np.uint16], list[Floats]]:
        """Each row's cell, and its fraction on each axis. Positions must lie on the lattice."""
        cell, fractions = np.zeros(len(positions[0]), np.uint16), []
        for position, cells in zip(positions, self.cells, strict=True):
            whole = np.minimum(position.astype(np.uint16), cells - 1)
            cell = cell * np.uint16(cells) + whole
            fractions.append(position - whole)
        return cell, fractions

    def touched(self) -> NDArray[np.intp]:
        """The knots whose splines are non-zero on each cell, in the order of `outer(cubics)`: (cell, 4 ** axes)."""
        axes = len(self.knots)
        corner, offset = np.indices(self.cells).reshape(axes, -1, 1), np.indices((4,) * axes).reshape(axes, 1, -1)
        return np.asarray(np.ravel_multi_index(tuple(corner + offset), self.knots, mode="wrap"))

    def neighbours(self) -> NDArray[np.intp]:
        """Each knot's neighbours on the lattice graph, with itself for a missing one: (2 * axes, knot)."""
        index = np.arange(self.size).reshape(self.knots)
        return np.stack(
            [
                index.take(np.arange(n) + step, axis, mode="wrap" if ring else "clip").ravel()
                for axis, (n, ring) in enumerate(zip(self.knots, self.periodic, strict=True))
                for step in (-1, 1)
            ]
        )

    def _maps(self, pairs: bool) -> list[Floats]:
        # The B-splines sum to one, so summing the products over one factor leaves the other.
        products = map(_products, self.knots, self.cells)
        return [p.reshape(-1, p.shape[-1]) if pairs else p.sum(axis=1) for p in products]

    def assemble(self, moments: Floats, *, pairs: bool) -> Floats:
        """Bᵀw, or Bᵀdiag(w)B with `pairs`, from the sums of w times `outer(sextics)`: (n, cell, 7 ** axes)."""
        by_axis = _interleave(moments, self.cells, [7] * len(self.cells))
        sums = _along_axes(by_axis, [matrix.T for matrix in self._maps(pairs)])
        return _regroup(sums, self.knots, self.knots) if pairs else sums.reshape(len(sums), -1)

    def polynomials(self, weights: Floats) -> Floats:
        """Bβ for (n, knot), or diag(BΣBᵀ) for (n, knot, knot), as coefficients of `outer(sextics)` on each cell."""
        pairs = weights.ndim == 3
        by_axis = _interleave(weights, self.knots, self.knots) if pairs else weights
        return _regroup(_along_axes(by_axis, self._maps(pairs)), self.cells, [7] * len(self.cells))
