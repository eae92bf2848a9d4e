"""The synthetic study of Dorahy et al., section 4."""

import numpy as np
import pandas as pd
from scipy import special

COVARIATES = ("cn0_dbhz", "window_consistency_m")
_MEANS, _SPREADS = np.array([[45.0], [0.4]]), np.array([[5.0], [0.1]])
_COVARIATE_CORRELATION = 0.999  # from row to row of an arc


def study_truth(table: pd.DataFrame) -> pd.DataFrame:
    """The true `loc`, `scale` and `df` at each row's covariates (equation 17)."""
    z1, z2 = (table["cn0_dbhz"] - 45) / 10, 5 * (table["window_consistency_m"] - 0.4)
    scale = 0.1 * np.exp(0.5 + 0.2 * (z2 - z1) + 0.01 * (z1**2 + z2**2))
    return pd.DataFrame({"loc": 0.3 * z1, "scale": scale, "df": 10 + np.exp(2.2 - z1**2 - 0.4 * z2**2)})


def _autoregress(noise: np.ndarray, correlation: float) -> np.ndarray:
    """A stationary AR(1) process of unit variance along the last axis."""
    from scipy.signal import lfilter

    innovations = noise * np.sqrt(1 - correlation**2)
    innovations[..., 0] = noise[..., 0]
    return lfilter([1], [1, -correlation], innovations)


def synthetic_study(
    rows: int = 1_000_000, *, seed: int, arc_rows: int | None = None, correlation: float = 0.0
) -> pd.DataFrame:
    """Student-t errors whose parameters follow `study_truth`.

    With `arc_rows`, the table has an `arc` column, the covariates move slowly along each arc, and the errors' normal
    scores are AR(1) with this `correlation`.
    """
    rng = np.random.default_rng(seed)
    if arc_rows is None:
        table = pd.DataFrame(rng.normal(_MEANS, _SPREADS, (2, rows)).T, columns=list(COVARIATES))
        truth = study_truth(table)
        return table.assign(error_m=truth["loc"] + truth["scale"] * rng.standard_t(truth["df"]))
    noise = rng.standard_normal((3, -(-rows // arc_rows), arc_rows))
    covariates = _MEANS + _SPREADS * _autoregress(noise[:2], _COVARIATE_CORRELATION).reshape(2, -1)[:, :rows]
    table = pd.DataFrame(covariates.T, columns=list(COVARIATES))
    truth = study_truth(table)
    standard = special.stdtrit(truth["df"], special.ndtr(_autoregress(noise[2], correlation).ravel()[:rows]))
    return table.assign(error_m=truth["loc"] + truth["scale"] * standard, arc=np.arange(rows) // arc_rows)


def study_accuracy(table: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """For each parameter: its intervals' median width, their coverage, and its RMS error where it is supported."""
    rows = {}
    for name, truth in study_truth(table).items():
        low, middle, high = (predicted[f"{name}{end}"] for end in ("_low", "", "_high"))
        rows[name] = {
            "median_width": (high - low).median(),
            "covered_percent": 100 * truth.between(low, high).mean(),
            "rms_error": ((middle - truth)[predicted["supported"]] ** 2).mean() ** 0.5,
        }
    return pd.DataFrame(rows).T.rename_axis("parameter")
