"""What all figures share: the canvas, colours, labels and covariate axes."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, StrMethodFormatter

from gnssjax.gnss.signals import SYSTEM_NAMES
from gnssjax.regression.axes import Axis

INK, GREY, PALE = "#1f2933", "#7b8794", "#e4e7eb"
BLUE, LIGHT_BLUE, ORANGE = "#1f62a8", "#b5d3ee", "#d9620f"
WIDTH = 11.0  # inches; every figure of a page has it, so that their lettering matches

_UNITS = {"m": "m", "dbhz": "dB-Hz", "deg": "°", "s": "s", "mps": "m/s", "hz": "Hz", "cycles": "cycles"}
_NAMES = {"cn0": "C/N₀", "loc": "location μ", "scale": "scale σ", "df": "degrees of freedom ν"}


class Picture(Figure):
    """A figure that pyplot does not track, and that Jupyter shows without a backend being chosen."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure, dpi: int = 100) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Picture(figsize=(width, height), layout="constrained", facecolor="white")


def tidy(axes: Axes, **settings: Any) -> Axes:
    """Give a panel the common look, and `settings` as in `Axes.set`."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelsize=9)
    if "title" in settings:
        axes.set_title(settings.pop("title"), loc="left", fontsize=10.5, color=INK, y=1)
    axes.set(**settings)
    return axes


def panels(rows: int, columns: int, height: float = 3.2) -> tuple[Figure, np.ndarray]:
    """A figure and its (row, column) panels, each `height` inches high."""
    figure = new_figure(rows * height, WIDTH if columns > 1 else 0.6 * WIDTH)
    return figure, figure.subplots(rows, columns, squeeze=False)


def unit(column: str) -> str:
    """The unit that ends a column's name, or nothing."""
    stem, _, ending = column.rpartition("_")
    return _UNITS.get(ending, "") if stem else ""


def words(column: str) -> str:
    """A column's name as a reader would say it."""
    stem = column.rpartition("_")[0] if unit(column) else column
    return _NAMES.get(stem, stem.replace("_", " "))


def signal_name(signal: str) -> str:
    """A signal such as "G1C", with its constellation spelled out."""
    return f"{SYSTEM_NAMES[signal[0]]} {signal[1:]}".strip() if signal[0] in SYSTEM_NAMES else signal


def literal(text: str) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return text.replace("$", r"\$")


def label(column: str, units_of: str | None = None) -> str:
    """Words and unit, for an axis."""
    units = unit(units_of or column)
    return literal(words(column) + (f" ({units})" if units else ""))


def place(covariates: Mapping[str, float]) -> str:
    """A point in covariate space, in words."""
    parts = (f"{words(name)} {value:.3g} {unit(name)}".strip() for name, value in covariates.items())
    return literal(", ".join(parts).replace(" °", "°"))


def parameter_label(name: str, response: str) -> str:
    return label(name, response if name in ("loc", "scale") else None)


def _round_locator() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10])


def round_values(axis: Axis) -> list[float]:
    """Ticks for a covariate: round numbers, about evenly spread over its knots."""
    if axis.width is None:
        ticks = np.linspace(0, axis.high, 5) if axis.periodic else _round_locator().tick_values(axis.low, axis.high)
    else:
        even = axis.value(np.linspace(0, axis.cells, 11))
        digits = -np.floor(np.log10(even[2::2] - even[:-1:2])).astype(int)
        ticks = np.unique([round(value, n) for value, n in zip(even[1::2], digits, strict=True)]) + 0.0  # no -0
    return [float(tick) for tick in ticks if axis.low <= tick <= axis.high]


def covariate_axis(axes: Axes, side: str, axis: Axis) -> None:
    """Label side "x" or "y" with a covariate, and compress it as the model does."""
    if axis.width is not None:
        centre, width = axis.centre, axis.width
        warp = (lambda x: np.arcsinh((x - centre) / width), lambda u: centre + width * np.sinh(u))
        getattr(axes, f"set_{side}scale")("function", functions=warp)
    ruler, even = getattr(axes, f"{side}axis"), axis.width is None and not axis.periodic
    ruler.set_major_locator(_round_locator() if even else FixedLocator(round_values(axis)))
    ruler.set_major_formatter(StrMethodFormatter("{x:g}"))
    ruler.set_label_text(label(axis.name))
