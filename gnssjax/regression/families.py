"""Response distributions. To add one, subclass `Family`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from gnssjax.exceptions import InputError


class Parameter(NamedTuple):
    """One parameter of a family, and the prior of its predictor for a standardised response."""

    name: str
    positive: bool  # the predictor is the parameter's logarithm
    prior_mean: float = 0.0
    expected_tau_squared: float = 1.0  # the paper's s
    heavier: int = 0  # the direction, -1 or +1, in which it makes the tails heavier; 0 for neither
    ceiling: float = math.inf  # a predictor above this changes the distribution too little for data to hold it down


LOC = Parameter("loc", positive=False, expected_tau_squared=0.05)
SCALE = Parameter("scale", positive=True, expected_tau_squared=0.3, heavier=+1)
DF = Parameter("df", positive=True, prior_mean=math.log(10), heavier=-1, ceiling=math.log(100))
SKEW = Parameter("skew", positive=False, expected_tau_squared=0.3)

_FAMILIES: dict[str, type["Family"]] = {}
_LARGEST_LOG = 30.0  # keeps the square of a positive parameter inside float32


@dataclass(frozen=True)
class Family(ABC):
    """A distribution whose first two parameters are `LOC` and `SCALE`.

    Methods take the parameters in order, as arrays that broadcast. `log_prob` must be differentiable by JAX.
    The built-in ones use their arguments' own array library, so on NumPy input they keep float64.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _FAMILIES[cls.name] = cls

    @abstractmethod
    def log_prob(self, y: Any, *parameters: Any) -> Any: ...

    @abstractmethod
    def cdf(self, y: Any, *parameters: Any) -> Any: ...

    @abstractmethod
    def quantile(self, probability: Any, *parameters: Any) -> Any: ...

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def natural(self, predictors: Sequence[Any] | Any) -> list[Any]:
        """The parameters, from one predictor each."""
        xp = _namespace(*predictors)
        return [
            xp.exp(xp.clip(eta, -_LARGEST_LOG, _LARGEST_LOG)) if parameter.positive else eta
            for parameter, eta in zip(self.parameters, predictors, strict=True)
        ]

    @property
    def reach(self) -> Any:
        """How far from `loc` the response can lie."""
        return math.inf

    def unwrap(self, y: Any) -> Any:
        """The response, placed so that its median and spread mean what they say."""
        return y

    def rescaled(self, spread: Any) -> Self:
        """The family of the response divided by `spread`."""
        return self


def get_family(family: str | Family, **settings: Any) -> Family:
    """A family from its name."""
    if isinstance(family, Family):
        return family
    name = family.lower().replace("-", "_")
    if name not in _FAMILIES:
        raise InputError(f"There is no family {family!r}. Choose from {', '.join(_FAMILIES)}, or import its class.")
    return _FAMILIES[name](**settings)


def checked_probability(probability: Any) -> Any:
    probability = np.asarray(probability, np.float64)
    if not np.all((probability > 0) & (probability < 1)):
        raise InputError(f"A probability or level must lie between 0 and 1, such as 0.99, not {probability}.")
    return probability


def _namespace(*arrays: Any) -> Any:
    spaces = (array.__array_namespace__() for array in arrays if hasattr(array, "__array_namespace__"))
    return next((xp for xp in spaces if xp is not np), np)


def _log_t_peak(df: Any) -> Any:
    """The log density of a standard t at zero, to 1e-8.

    A difference of two log-gammas loses every float32 digit at large `df`, and is slow to differentiate. This is
    the asymptotic series of Γ(x + ½) / Γ(x) (DLMF 5.11.8) at x = df / 2 + 4, brought back by the recurrence.
    """
    xp = _namespace(df)
    r = 2 / (df + 8)
    series = r * (-1 / 8 + r * r * (1 / 192 + r * r * (-1 / 640 + r * r * 17 / 14336)))
    # Each factor is (df + 2j) / (df + 2j + 1), written in r so that nothing overflows.
    first = df * r / 2
    above = (1 - 3 * r) * (1 - 2 * r) * (1 - r)
    below = (first + r / 2) * (1 - 2.5 * r) * (1 - 1.5 * r) * (1 - 0.5 * r)
    return series + xp.log(xp.sqrt(first) * above / below) - math.log(2 * math.pi) / 2


def _log_t_kernel(z: Any, df: Any) -> Any:
    return -(df + 1) / 2 * _namespace(z, df).log1p(z * z / df)


class Normal(Family):
    name = "normal"
    parameters = (LOC, SCALE)

    def log_prob(self, y: Any, *parameters: Any) -> Any:
        loc, scale = parameters
        return -(((y - loc) / scale) ** 2) / 2 - _namespace(scale).log(scale) - math.log(2 * math.pi) / 2

    def cdf(self, y: Any, *parameters: Any) -> Any:
        loc, scale = parameters
        return special.ndtr((y - loc) / scale)

    def quantile(self, probability: Any, *parameters: Any) -> Any:
        loc, scale = parameters
        return loc + scale * special.ndtri(probability)


class StudentT(Family):
    """Dorahy et al., equation 1."""

    name = "student_t"
    parameters = (LOC, SCALE, DF)

    def log_prob(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df = parameters
        return _log_t_peak(df) + _log_t_kernel((y - loc) / scale, df) - _namespace(scale).log(scale)

    def cdf(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df = parameters
        return special.stdtr(df, (y - loc) / scale)

    def quantile(self, probability: Any, *parameters: Any) -> Any:
        loc, scale, df = parameters
        return loc + scale * special.stdtrit(df, probability)


class SkewT(Family):
    """The two-piece t: `loc` is the mode, and the scale is multiplied by exp(skew) above it and divided below."""

    name = "skew_t"
    parameters = (LOC, SCALE, DF, SKEW)

    def log_prob(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df, skew = parameters
        xp = _namespace(y, *parameters)
        stretch = xp.exp(skew)
        z = (y - loc) / scale * xp.where(y > loc, 1 / stretch, stretch)
        return _log_t_peak(df) + _log_t_kernel(z, df) - xp.log(scale * (stretch + 1 / stretch) / 2)

    def cdf(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df, skew = parameters
        side = np.where(y > loc, 1, -1)
        tail = 2 * special.expit(2 * side * skew) * special.stdtr(df, -np.abs(y - loc) / scale * np.exp(-side * skew))
        return np.where(y > loc, 1 - tail, tail)

    def quantile(self, probability: Any, *parameters: Any) -> Any:
        loc, scale, df, skew = parameters
        side = np.where(probability > special.expit(-2 * skew), 1, -1)
        tail = np.where(side > 0, 1 - probability, probability) / (2 * special.expit(2 * side * skew))
        return loc - side * scale * np.exp(side * skew) * special.stdtrit(df, tail)


@dataclass(frozen=True)
class WrappedT(Family):
    """A t wrapped round a circle of length `period`, for carrier phase. The default is for errors in cycles.

    `cdf` and `quantile` run over the one period that is centred on `loc`.
    """

    period: float = 1.0

    name = "wrapped_t"
    parameters = (LOC, SCALE, DF)
    _TURNS = 2  # summed term by term on each side; the rest is an integral with an Euler-Maclaurin correction

    @property
    def reach(self) -> Any:
        return self.period / 2

    def rescaled(self, spread: Any) -> Self:
        return replace(self, period=self.period / spread)

    def unwrap(self, y: Any) -> Any:
        if not np.ptp(y) <= self.period * (1 + 1e-6) < math.inf:
            raise InputError(
                f"The response spans {np.ptp(y):.4g}, more than the period of {self.period:g}. "
                "Give the period in the response's own units, or wrap the response into one period."
            )
        centre = np.angle(np.exp(2j * np.pi / self.period * y).sum()) * self.period / (2 * np.pi)
        return centre + self._nearest(y - centre)

    def _nearest(self, offset: Any) -> Any:
        return offset - self.period * _namespace(offset).round(offset / self.period)

    def log_prob(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df = parameters
        xp = _namespace(y, *parameters)
        z, turn = self._nearest(y - loc) / scale, self.period / scale
        nearest, others = _log_t_kernel(z, df), 0
        for signed in (z, -z):
            others += sum(xp.exp(_log_t_kernel(signed + j * turn, df) - nearest) for j in range(1, self._TURNS + 1))
            x = signed + (self._TURNS + 0.5) * turn
            # The t's tail over its density: the first convergent of its continued fraction.
            slope = (df + 1) * x / (df + x * x)
            mills = x * (df + 2) / (df * (1 + slope * x))
            others += xp.exp(_log_t_kernel(x, df) - nearest) * mills / (turn + turn**3 * slope / (24 * mills))
        return _log_t_peak(df) + nearest + xp.log1p(others) - xp.log(scale)

    def _cdf_from_loc(self, offset: Any, scale: Any, df: Any) -> Any:
        z, turn, turns = offset / scale, self.period / scale, 4 * self._TURNS
        near = sum(special.stdtr(df, z - j * turn) - special.stdtr(df, -z - j * turn) for j in range(1, turns + 1))
        far = 2 * special.stdtr(df, -(turns + 0.5) * turn) * offset / self.period  # spread evenly round the circle
        return special.stdtr(df, z) + near + far

    def cdf(self, y: Any, *parameters: Any) -> Any:
        loc, scale, df = parameters
        return np.clip(self._cdf_from_loc(self._nearest(y - loc), scale, df), 0, 1)

    def quantile(self, probability: Any, *parameters: Any) -> Any:
        from scipy.optimize import elementwise

        loc, scale, df = parameters
        root = elementwise.find_root(
            lambda offset, p, scale, df: self._cdf_from_loc(offset, scale, df) - p,
            (-0.51 * self.period, 0.51 * self.period),
            args=(probability, scale, df),
        )
        return loc + root.x
