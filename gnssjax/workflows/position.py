"""From a receiver's files to its track."""

import logging
from collections.abc import Iterable
from typing import Any

import pandas as pd

import gnssjax
from gnssjax.exceptions import InputError
from gnssjax.gnss.consistency import window_consistency
from gnssjax.io.files import PathLike
from gnssjax.positioning.track import Solution, check_method, solve
from gnssjax.workflows.inputs import read_drive

_CONSISTENCY = "window_consistency_m"
_LOOK_AHEAD = 2  # epochs, of window consistency


def find_solution(
    paths: PathLike | Iterable[PathLike],
    method: str | None = None,
    *,
    model: Any = None,
    forward_only: bool = False,
    levels: Iterable[float] = (),
) -> Solution:
    """The track of a log, and the table of each measurement's weight.

    Args:
        paths: one receiver's logs and their orbit files, in any order.
        method: "wls", "kalman", "robust" or "learned". The default is the last, or "robust" with a regression model.
        model: a model or its file: one that `gnssjax train` made, or a regression model as the pseudoranges' noise.
        forward_only: use no later epoch for any row.
        levels: of bounds besides `bound95_m`, which "learned" always gives.
    """
    if isinstance(model, str) or hasattr(model, "__fspath__"):
        model = gnssjax.load(model)
    levels, trained = tuple(levels), hasattr(model, "solve")
    if trained and method not in (None, "learned"):
        raise InputError(f"This model finds tracks by itself, and not by the method {method}. Leave that out.")
    if trained and hasattr(model, "architecture"):
        if levels:
            raise InputError(f"A {model.architecture.name} model gives no bounds. Leave the levels out.")
        return Solution(model.solve(*read_drive(paths), forward_only=forward_only))
    noise_model, model = (None, model) if trained else (model, None)
    if method is None:
        method = "learned" if noise_model is None else "robust"
    check_method(method, noise_model is not None, levels)
    if noise_model is not None and not hasattr(noise_model, "covariates"):
        raise InputError("This model does not describe pseudorange errors. Give one that `gnssjax fit` made.")
    tables = read_drive(paths)
    noise = None if noise_model is None else predict_noise(noise_model, *tables, forward_only=forward_only)
    return solve(*tables, method, forward_only=forward_only, model=model, levels=levels, noise=noise)


def find_track(paths: PathLike | Iterable[PathLike], method: str | None = None, **options: Any) -> pd.DataFrame:
    """`gps_time_s`, `lat_deg`, `lon_deg`, `height_m` and any bounds at every epoch. See `find_solution`."""
    return find_solution(paths, method, **options).track


def predict_noise(
    model: Any, measurements: pd.DataFrame, fixes: pd.DataFrame, *, forward_only: bool = False
) -> pd.DataFrame:
    """A regression model's distribution of each pseudorange's error.

    Window consistency looks ahead, so with `forward_only` a row takes its signal's value of two epochs before.
    """
    if _CONSISTENCY in model.covariates:
        consistency_m = window_consistency(measurements, fixes.ffill())
        measurements = measurements.assign(**{_CONSISTENCY: consistency_m})
        if forward_only:
            key = ["epoch", "satellite", "signal"]
            delayed = measurements[[*key, _CONSISTENCY]].assign(epoch=measurements["epoch"] + _LOOK_AHEAD)
            delayed = measurements[key].merge(delayed.drop_duplicates(key), "left", on=key)
            measurements[_CONSISTENCY] = delayed[_CONSISTENCY].to_numpy()
    if absent := [name for name in model.covariates if name not in measurements]:
        raise InputError(f"The model needs {', '.join(absent)}, which this log lacks. Fit it on other covariates.")
    noise = model.predict(measurements)
    if "scale" not in noise:
        raise InputError("The model's family has no scale. Fit it with the family student_t.")
    if unsupported := int((~noise["supported"]).sum()):
        logging.getLogger(__name__).warning(
            f"The model does not cover {unsupported:,} of {len(noise):,} measurements, which get the built-in noise."
        )
    return noise
