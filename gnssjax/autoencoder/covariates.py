"""Latent coordinates as covariates of the error regression."""

import numpy as np
import pandas as pd

from gnssjax.autoencoder.model import Codec
from gnssjax.autoencoder.samples import FEATURES, SIGHT, sample_table
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import interval_s


def with_latent_covariates(
    errors: pd.DataFrame, model: Codec, observables: tuple[str, str] | None = None
) -> pd.DataFrame:
    """The table of errors with `latent_1` and `latent_2`, which hold nothing of the row's own error.

    They encode the satellite's C/N0 now, with its code minus carrier of one epoch before. The first row of an arc, a
    row after a gap and a satellite without both observables get NaN.
    """
    if others := [name for name in model.features if name not in FEATURES]:
        raise InputError(f"The model takes {others}, which could hold the error itself. Train it on {list(FEATURES)}.")
    samples = sample_table(errors, observables).sort_values("gps_time_s", kind="stable")
    before = samples.groupby(["satellite", "arc"], observed=True)[["gps_time_s", *FEATURES[2:]]].shift()
    adjacent = samples["gps_time_s"] - before["gps_time_s"] < 1.5 * interval_s(samples)
    latent = model.encode(samples.assign(**{name: before[name].where(adjacent) for name in FEATURES[2:]}))
    matched = errors[SIGHT].merge(samples[SIGHT].join(latent), how="left")
    return errors.assign(**{name: np.asarray(matched[name]) for name in latent})
