"""Choose among families and covariates by their log score on rows that the fit has not seen."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from gnssjax.exceptions import InputError
from gnssjax.io.columns import arc_numbers, numbers
from gnssjax.keys import numpy_generator
from gnssjax.regression.families import Family, get_family
from gnssjax.regression.fitting import default_covariates, fit


def arc_folds(table: pd.DataFrame, folds: int = 5, *, key: PRNGKeyArray | int) -> np.ndarray:
    """A fold for each row, the same along a whole arc. Without an `arc` column, rows are dealt one by one."""
    unit = arc_numbers(table)
    count = unit.max(initial=-1) + 1
    if not 2 <= folds <= count:
        raise InputError(f"Give from 2 folds up to the number of arcs ({count}), not {folds}.")
    return numpy_generator(key).permutation(count)[unit] % folds


def compare(
    table: pd.DataFrame,
    response: str = "error_m",
    covariates: Sequence[str | Sequence[str]] | None = None,
    families: Sequence[str | Family] = ("student_t", "skew_t", "normal"),
    *,
    key: PRNGKeyArray | int,
    folds: int = 3,
    progress: Callable[[str], None] | None = None,
) -> pd.DataFrame:
    """Cross-validate every family with every set of covariates, on the rows that have them all. Best first.

    `log_score` is the mean log density of left-out rows. `behind_best` is its distance from the best, and
    `standard_error` that distance's, with each arc counted as one observation.
    """
    sets = [(c,) if isinstance(c, str) else tuple(c) for c in covariates or [default_covariates(table)]]
    candidates = list(product(map(get_family, families), sets))
    needed = {response, *(name for names in sets for name in names)}
    table = table[np.logical_and.reduce([np.isfinite(numbers(table, name)) for name in needed])]
    fold, unit = arc_folds(table, folds, key=key), arc_numbers(table)
    scores = np.empty((len(candidates), len(table)))
    for (number, (family, names)), left_out in product(enumerate(candidates), range(folds)):
        if progress:
            progress(f"{family.name} given {', '.join(names)}, fold {left_out + 1} of {folds}")
        model = fit(table[fold != left_out], response, names, family, key=key)
        scores[number, fold == left_out] = model.log_prob(table[fold == left_out])
    gaps = scores[scores.mean(axis=1).argmax()] - scores
    by_arc = np.array([np.bincount(unit, gap - gap.mean()) for gap in gaps])
    result = {
        "family": [family.name for family, _ in candidates],
        "covariates": [", ".join(names) for _, names in candidates],
        "log_score": scores.mean(axis=1),
        "behind_best": gaps.mean(axis=1),
        "standard_error": by_arc.std(axis=1, ddof=1) * np.sqrt(by_arc.shape[1]) / len(table),
    }
    return pd.DataFrame(result).sort_values("behind_best", ignore_index=True)
