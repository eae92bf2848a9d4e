"""Reconstruction error as a score of how unlike the training data a sample or a site is."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from gnssjax.gnss.rows import Floats

NOVEL_P = 0.01
_LEVELS = np.linspace(0, 1, 1001)
_TINY = 1e-9


class Novelty(NamedTuple):
    """A table's mean absolute reconstruction error, against that of data that the model did not train on."""

    error: float
    typical: float
    limit: float  # the error at which `p_value` is `NOVEL_P`
    p_value: float
    unusual_share: float  # of samples, past the calibration's 99th percentile

    @property
    def novel(self) -> bool:
        return self.p_value < NOVEL_P


class Calibration(NamedTuple):
    """Reconstruction errors of familiar data that were kept out of training."""

    quantiles: Floats  # of single samples
    group_errors: Floats  # the mean of each left-out arc or station

    def percentile(self, errors: Floats) -> Floats:
        """The share of familiar samples that are reconstructed better."""
        return np.interp(errors, self.quantiles, _LEVELS)

    def judge(self, errors: Floats) -> Novelty:
        """Test the mean error by the prediction interval of one more group, whose errors are taken as log-normal."""
        logs, error = np.log(self.group_errors + _TINY), float(np.mean(errors))
        scale, freedom = max(logs.std(ddof=1), _TINY) * np.sqrt(1 + 1 / len(logs)), len(logs) - 1
        p_value = stdtr(freedom, (logs.mean() - np.log(error + _TINY)) / scale)
        limit = np.exp(logs.mean() + scale * stdtrit(freedom, 1 - NOVEL_P))
        unusual = np.mean(self.percentile(errors) > 1 - NOVEL_P)
        return Novelty(error, float(np.exp(logs.mean())), float(limit), float(p_value), float(unusual))


def calibration_of(errors: Floats, group_errors: Floats) -> Calibration:
    return Calibration(np.quantile(errors, _LEVELS), np.asarray(group_errors, np.float64))
