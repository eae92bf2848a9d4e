"""Tests of normality, and what correlation along arcs does to them."""

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval
from scipy import special

from gnssjax.regression.lattice import Floats


def shapiro_w(samples: Floats) -> Floats:
    """The Shapiro-Wilk statistic along the last axis, of 12 to 5,000 values (Royston's approximation)."""
    n = samples.shape[-1]
    scores = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    ends = scores[-2:] / np.linalg.norm(scores) + [
        polyval(n**-0.5, [0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633]),
        polyval(n**-0.5, [0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056]),
    ]
    inner = scores[2:-2] * np.sqrt(1 - 2 * ends @ ends) / np.linalg.norm(scores[2:-2])
    weights = np.concatenate([-ends[::-1], inner, ends])
    return (np.sort(samples) @ weights) ** 2 / np.maximum(n * samples.var(axis=-1), np.finfo(float).eps)


def shapiro_p(w: Floats, n: int) -> Floats:
    """The p-value of a Shapiro-Wilk statistic."""
    mean = polyval(np.log(n), [-1.5861, -0.31082, -0.083751, 0.0038915])
    spread = np.exp(polyval(np.log(n), [-0.4803, -0.082676, 0.0030302]))
    return special.ndtr((mean - np.log1p(-w)) / spread)


def design_effects(values: Floats, group: np.ndarray, cluster: np.ndarray | None, groups: int) -> Floats:
    """For each group, the variance of the mean of its `values` over what independent rows would give: (n, group).

    Rows of different clusters are taken as independent. Values are centred in each group, so that a fault common to
    a group is not excused as correlation. No group gets less than the effect of all groups pooled.
    """
    if cluster is None or not len(group):
        return np.ones((len(values), groups))
    piece, labels = pd.factorize(cluster * groups + group)
    rows, owner = np.maximum(np.bincount(group, minlength=groups), 1), labels % groups
    kept = 1 - np.bincount(owner, np.bincount(piece) ** 2.0, groups) / rows**2  # the variance that centring leaves
    effects = []
    for value in values:
        centred = value - (np.bincount(group, value, groups) / rows)[group]
        between = np.bincount(owner, np.bincount(piece, centred) ** 2, groups)
        within = np.bincount(group, centred**2, groups) * kept + 1e-9
        effects.append(np.maximum(between / within, max(between.sum() / within.sum(), 1)))
    return np.array(effects)
