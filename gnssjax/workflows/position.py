"""From a receiver's files to its track."""

import logging
from collections.abc import Iterable
from typing import Any

import pandas as pd

import gnssjax
from gnssjax.exceptions import InputError
from gnssjax.gnss.consistency import window_consistency
from gnssjax.io.files import PathLike
from gnssjax.positioning.track import check_method, solve_track
from gnssjax.workflows.inputs import read_drive

_CONSISTENCY = "window_consistency_m"
_LOOK_AHEAD = 2  # epochs, of window consistency


def find_track(
    paths: PathLike | Iterable[PathLike], method: str | None = None, *, model: Any = None, forward_only: bool = False
) -> pd.DataFrame:
    """`gps_time_s`, `lat_deg`, `lon_deg` and `height_m` at every epoch of a log.

    Args:
        paths: one receiver's logs and their orbit files, in any order.
        method: "wls", "kalman" or "robust", the default; or "learned", the default for a model that finds tracks.
        model: a model or its file. A regression model of pseudorange errors becomes the noise model of "robust".
        forward_only: use no later epoch for any row.
    """
    if isinstance(model, str) or hasattr(model, "__fspath__"):
        model = gnssjax.load(model)
    if hasattr(model, "solve"):
        if method not in (None, "learned"):
            raise InputError(f"This model finds tracks by itself, and not by the method {method}. Leave that out.")
        return model.solve(*read_drive(paths), forward_only=forward_only)
    method = "robust" if method is None else method
    check_method(method, model is not None)
    if model is not None and not hasattr(model, "covariates"):
        raise InputError("This model does not describe pseudorange errors. Give one that `gnssjax fit` made.")
    measurements, fixes = read_drive(paths)
    noise = None if model is None else predict_noise(model, measurements, fixes, forward_only=forward_only)
    return solve_track(measurements, fixes, method, forward_only=forward_only, noise=noise)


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
