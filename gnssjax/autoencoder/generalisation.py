"""How models trained on some stations do on others (Barbero et al., 2026, tables 1 and 2)."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from gnssjax.autoencoder.contexts import join_stations
from gnssjax.autoencoder.fitting import Progress, fit_many, pca_of, prepare
from gnssjax.autoencoder.model import AutoEncoder, Codec
from gnssjax.autoencoder.network import Recipe
from gnssjax.autoencoder.samples import DIF_CN0, EQ_CN0, profile_of
from gnssjax.exceptions import InputError
from gnssjax.keys import numpy_generator

HIGH_DEGR, TRAINING = "HIGH_DEGR", "training"
# The number of EQ_CN0 and DIF_CN0 stations in each training set.
CATEGORIES = {
    "EQ_CN0_AE": (1, 0),
    "DIF_CN0_AE": (0, 1),
    "2xDIF_CN0_AE": (0, 2),
    "2xEQ_CN0_AE": (2, 0),
    "MIX_2_AE": (1, 1),
    "MIX_4_AE": (2, 2),
    "MIX_8_AE": (4, 4),
}


class Generalisation(NamedTuple):
    """The models of a study, and a row of `errors` for each model and station.

    Its columns are `model` (an index of `models`), `category`, `trained_on`, `station`, `profile`, `trained`, and the
    mean absolute errors `mae` and `pca_mae`. On a training station, only the left-out arcs are scored.
    """

    models: list[AutoEncoder]
    errors: pd.DataFrame

    def summary(self, column: str = "mae") -> pd.DataFrame:
        """Table 2: mean and standard deviation on unseen stations of each profile, and on the training stations."""
        group = self.errors["profile"].mask(self.errors["trained"], TRAINING).rename("on")
        table = self.errors.groupby(["category", group])[column].agg(["mean", "std"]).unstack().swaplevel(axis=1)
        columns = [name for name in (EQ_CN0, DIF_CN0, HIGH_DEGR, TRAINING) if name in set(group)]
        return table.loc[self.errors["category"].unique(), columns]


def training_sets(profiles: Mapping[str, str], count: int, rng: np.random.Generator) -> list[tuple[str, list[str]]]:
    """Up to `count` different sets of stations for each category, which use the stations about equally often."""
    pools = [[name for name in profiles if profiles[name] == profile] for profile in (EQ_CN0, DIF_CN0)]
    sets = []
    for category, sizes in CATEGORIES.items():
        if any(size > len(pool) for size, pool in zip(sizes, pools, strict=True)):
            logging.getLogger(__name__).warning("No %s models: they need %d EQ and %d DIF stations.", category, *sizes)
            continue
        uses, found = dict.fromkeys(profiles, 0), list[list[str]]()
        for _ in range(20 * count):
            by_use = [sorted(pool, key=lambda name: uses[name] + rng.random()) for pool in pools]
            names = sorted(name for pool, size in zip(by_use, sizes, strict=True) for name in pool[:size])
            uses |= {name: uses[name] + 1 for name in names}
            if names not in found and len(found) < count:
                found.append(names)
        sets += [(category, names) for names in found]
    return sets


def study_generalisation(
    stations: Mapping[str, pd.DataFrame],
    degraded: Mapping[str, pd.DataFrame] | None = None,
    *,
    key: PRNGKeyArray | int,
    models_per_category: int = 6,
    recipe: str | Recipe = "default",
    progress: Progress = None,
) -> Generalisation:
    """Train the seven categories of model together, and score each on every station beside a PCA of the same data.

    Every model has `recipe.samples` samples and the normalisation of all `stations`. `degraded` ones are only scored.
    """
    degraded = degraded or {}
    if both := stations.keys() & degraded.keys():
        raise InputError(f"{', '.join(sorted(both))} is among both the stations and the degraded. Keep it in one.")
    if models_per_category < 1:
        raise InputError(f"Ask for one model a category or more, not {models_per_category}.")
    features, contexts, normalisation = prepare(join_stations(stations), None, key)
    profiles = {name: profile_of(samples) for name, samples in stations.items()}
    sets = training_sets(profiles, models_per_category, numpy_generator(key))
    models = fit_many(contexts, [names for _, names in sets], features, normalisation, key, recipe, None, progress)
    if degraded:
        contexts |= prepare(join_stations(degraded), None, key)[1]

    def mae(model: Codec, station: str, names: Sequence[str]) -> float:
        own = contexts[station]
        return float(np.abs(model.residuals(own.validation if station in names else np.concatenate(own[:2]))).mean())

    rows = []
    for number, ((category, names), model) in enumerate(zip(sets, models, strict=True)):
        pca = pca_of([contexts[name].training for name in names], features, normalisation, model.recipe.latent)
        about = {"model": number, "category": category, "trained_on": "+".join(names)}
        for station in contexts:
            place = {"station": station, "profile": profiles.get(station, HIGH_DEGR), "trained": station in names}
            rows.append(about | place | {"mae": mae(model, station, names), "pca_mae": mae(pca, station, names)})
    return Generalisation(models, pd.DataFrame(rows))
