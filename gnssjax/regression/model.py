"""A fitted error model. Using one needs NumPy alone, so nothing compiles."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnssjax.exceptions import InputError
from gnssjax.io.columns import numbers
from gnssjax.io.files import PathLike
from gnssjax.keys import numpy_generator
from gnssjax.regression.columns import ALL_ROWS, signal_rows
from gnssjax.regression.families import Family, checked_probability
from gnssjax.regression.lattice import Floats
from gnssjax.regression.predictive import Predictive, predictive
from gnssjax.regression.surface import Surface, conservative

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

_BLOCK_ROWS = 1 << 17  # bounds the temporary arrays


@dataclass(frozen=True, eq=False, repr=False)
class ErrorModel:
    """The distribution of a response given covariates, for each constellation and signal.

    Methods take a table and answer row by row, at the posterior median. A row that the training data did not cover,
    that lacks a covariate, or whose signal has no surface gets one wide, conservative distribution.
    """

    response: str
    covariates: tuple[str, ...]
    family: Family
    by: tuple[str, ...]  # the columns that pick a row's surface
    surfaces: Mapping[str, Surface]
    left_out: Mapping[str, int]  # rows of the training table that were not used, by reason

    def surface(self, signal: str | None = None) -> Surface:
        """The surface of a signal such as "G1C"; by default, of the one with the most rows."""
        if signal is None:
            return max(self.surfaces.values(), key=lambda surface: surface.rows)
        if signal not in self.surfaces:
            raise InputError(f"The model has no signal {signal!r}. It has: {', '.join(self.surfaces)}.")
        return self.surfaces[signal]

    def only(self, signal: str) -> "ErrorModel":
        """The model of one signal, applied to every row whatever its own signal."""
        return replace(self, by=(), surfaces={ALL_ROWS: self.surface(signal)})

    def split(self, table: pd.DataFrame) -> dict[str, np.ndarray | slice]:
        """The rows of `table` that belong to each of the model's signals."""
        if missing := [name for name in self.by if name not in table.columns]:
            if len(self.surfaces) > 1:
                raise InputError(
                    f"The model holds several signals ({', '.join(self.surfaces)}), so the table needs the column "
                    f"{missing[0]!r}. It has: {', '.join(map(str, table.columns))}."
                )
            return dict.fromkeys(self.surfaces, slice(None))
        return {signal: rows for signal, rows in signal_rows(table, self.by).items() if signal in self.surfaces}

    @property
    def fallback(self) -> Floats:
        """Low, middle and high predictors for a signal that has no surface: (3, parameter)."""
        return conservative(self.family, np.stack([surface.fallback for surface in self.surfaces.values()], axis=-1))

    def _blocks(self, table: pd.DataFrame) -> Iterator[tuple[Surface, np.ndarray | slice]]:
        for signal, rows in self.split(table).items():
            for start in range(0, len(table) if isinstance(rows, slice) else len(rows), _BLOCK_ROWS):
                block = slice(start, start + _BLOCK_ROWS)
                yield self.surfaces[signal], block if isinstance(rows, slice) else rows[block]

    def predictors(self, table: pd.DataFrame, level: float | None = None) -> tuple[Floats, np.ndarray]:
        """Posterior medians (1, parameter, row), or low, median and high at `level`; and which rows are supported."""
        columns = [numbers(table, name) for name in self.covariates]
        fallback = self.fallback[1:2] if level is None else self.fallback
        values, supported = np.repeat(fallback[:, :, None], len(table), axis=2), np.zeros(len(table), bool)
        for surface, rows in self._blocks(table):
            values[:, :, rows], supported[rows] = surface.predictors([column[rows] for column in columns], level)
        return values, supported

    def parameters(self, table: pd.DataFrame) -> list[Floats]:
        """Each parameter of the family at every row."""
        return self.family.natural(self.predictors(table)[0][0])

    def predict(self, table: pd.DataFrame, level: float = 0.99) -> pd.DataFrame:
        """Each parameter with its credible interval (`scale`, `scale_low`, `scale_high`, ...), and `supported`."""
        values, supported = self.predictors(table, float(checked_probability(level)))
        columns: dict[str, Any] = {}
        for parameter, (low, middle, high) in zip(
            self.family.parameters, self.family.natural(values.swapaxes(0, 1)), strict=True
        ):
            columns |= {parameter.name: middle, f"{parameter.name}_low": low, f"{parameter.name}_high": high}
        return pd.DataFrame(columns | {"supported": supported}, index=table.index, copy=False)

    def log_prob(self, table: pd.DataFrame) -> Floats:
        """The log density of each row's response; NaN where that is missing."""
        return np.asarray(self.family.log_prob(numbers(table, self.response), *self.parameters(table)), np.float64)

    def cdf(self, table: pd.DataFrame) -> Floats:
        """The probability of a response no larger than each row's."""
        return self.family.cdf(numbers(table, self.response), *self.parameters(table))

    def quantile(self, table: pd.DataFrame, probability: ArrayLike) -> Floats:
        """The response's quantiles. `probability` broadcasts against the rows: a column of them gives a line each."""
        return self.family.quantile(checked_probability(probability), *self.parameters(table))

    def sample(self, table: pd.DataFrame, *, key: "PRNGKeyArray | int", draws: int | None = None) -> Floats:
        """Independent responses: one for each row, or (draws, row)."""
        shape = (len(table),) if draws is None else (draws, len(table))
        return self.quantile(table, numpy_generator(key).uniform(np.finfo(float).tiny, 1, shape))

    def predictive(self, table: pd.DataFrame) -> Predictive:
        """The posterior predictive distribution of each row, which takes in the uncertainty of the parameters."""
        return predictive(self, table)

    def overbound(self, table: pd.DataFrame, tail_probability: float = 1e-3) -> pd.DataFrame:
        """`mean` and `sigma` of a Gaussian that overbounds each row's predictive CDF down to `tail_probability`."""
        return self.predictive(table).overbound(tail_probability).set_index(table.index)

    def to_arviz(self, table: pd.DataFrame | None = None, **options: Any) -> Any:
        """See `gnssjax.regression.to_arviz`."""
        from gnssjax.regression.uncertainty import to_arviz

        return to_arviz(self, table, **options)

    def export(self, path: PathLike, *, points: int = 41) -> None:
        """Write JSON coefficients or a CSV look-up table, by the suffix of `path`."""
        from gnssjax.regression.exporting import export

        export(self, path, points=points)

    def summary(self) -> pd.DataFrame:
        """For each signal: its rows, how many independent ones they are worth, and typical parameters."""
        rows = [(signal, s.rows, round(s.effective_rows), *s.typical) for signal, s in self.surfaces.items()]
        return pd.DataFrame(rows, columns=["signal", "rows", "effective_rows", *self.family.names])

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `gnssjax.load` opens."""
        from gnssjax.regression.storage import save

        save(self, path)

    def _title(self) -> str:
        return f"{self.family.name} model of {self.response} given {', '.join(self.covariates)}"

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.summary().to_string(index=False, float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        import html

        table = self.summary().to_html(index=False, float_format="{:.3g}".format)
        return f"<p><b>{html.escape(self._title())}</b></p>{table}"
