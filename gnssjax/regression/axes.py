"""Where the knots go on each covariate."""

from dataclasses import dataclass, replace

import numpy as np

from gnssjax.exceptions import InputError
from gnssjax.regression.lattice import Floats, Lattice

_SAMPLE_ROWS = 50_000
_FENCE = 0.4  # the axis ends this share of the central span beyond it, if the data have not ended before
_LONG_TAIL = 10  # an axis of more interquartile ranges than this is warped


@dataclass(frozen=True)
class Axis:
    """A covariate's knots: even from `low` to `high` in x or, if `width` is set, in asinh((x - centre) / width)."""

    name: str
    low: float
    high: float
    knots: int
    periodic: bool = False
    centre: float = 0.0
    width: float | None = None

    @property
    def cells(self) -> int:
        return lattice_of((self,)).cells[0]

    def _warp(self, x: Floats) -> Floats:
        return x if self.width is None else np.arcsinh((x - self.centre) / self.width)

    def _unwarp(self, u: Floats) -> Floats:
        return u if self.width is None else self.centre + self.width * np.sinh(u)

    def holds(self, x: Floats) -> np.ndarray:
        """Which values lie on the axis."""
        return np.isfinite(x) if self.periodic else (x >= self.low) & (x <= self.high)

    def position(self, x: Floats) -> Floats:
        """Finite values in cells from the start of the axis. Those beyond it are held at its end, or wrapped."""
        low, high = self._warp(np.array([self.low, self.high]))
        position = (self._warp(x) - low) * (self.cells / (high - low))
        return position % self.cells if self.periodic else np.clip(position, 0, self.cells, out=position)

    def value(self, position: Floats) -> Floats:
        """The inverse of `position`."""
        low, high = self._warp(np.array([self.low, self.high]))
        return np.clip(self._unwarp(low + position * ((high - low) / self.cells)), self.low, self.high)


def lattice_of(axes: tuple[Axis, ...]) -> Lattice:
    return Lattice(tuple(axis.knots for axis in axes), tuple(axis.periodic for axis in axes))


def thinned(values: Floats) -> Floats:
    """Enough of the values for their quantiles, taken at golden-ratio steps so that no pattern in them aliases."""
    if len(values) <= _SAMPLE_ROWS:
        return values
    steps = np.arange(_SAMPLE_ROWS) * ((5**0.5 - 1) / 2)
    return values[((steps - np.floor(steps)) * len(values)).astype(int)]


def place_axis(name: str, x: Floats, knots: int, period: float | None = None) -> Axis:
    """Spread the knots over the data. A long tail is compressed, and wild values are left off the axis."""
    least, most = float(x.min()), float(x.max())
    if most - least <= 1e-12 * abs(most):
        raise InputError(f"Covariate {name!r} is constant ({most:g}), so it explains nothing. Choose another.")
    if period:
        return Axis(name, 0.0, period, knots, periodic=True)
    sample = np.sort(thinned(x))
    trim = max(2, len(sample) // 1000)
    central = sample[[trim, -1 - trim]]
    first, median, third = sample[len(sample) * np.arange(1, 4) // 4]
    axis = Axis(name, least, most, knots)
    if central[0] == central[1]:
        return axis

    def fenced(axis: Axis) -> Axis:
        ends = axis._warp(central)
        low, high = axis._unwarp(ends + _FENCE * np.ptp(ends) * np.array([-1, 1]))
        if least < low or most > high:
            kept = x[(x >= low) & (x <= high)]
            return replace(axis, low=float(kept.min()), high=float(kept.max()))
        return axis

    even = fenced(axis)
    if even.high - even.low <= _LONG_TAIL * (third - first) or third == first:
        return even
    return fenced(replace(axis, centre=float(median), width=float(third - first) / 2))
