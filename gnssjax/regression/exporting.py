"""A model as JSON coefficients or a look-up table, for use outside Python. docs/export.md defines both."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike, atomic_path
from gnssjax.io.tables import write_table

if TYPE_CHECKING:
    from gnssjax.regression.model import ErrorModel

_MOST_TABLE_ROWS = 10_000_000


def coefficients(model: "ErrorModel") -> dict[str, Any]:
    """Everything needed for the medians and `supported` of `predict`, as plain lists and numbers."""

    def by_name(values: Any) -> dict[str, Any]:
        return {name: value.tolist() for name, value in zip(model.family.names, values, strict=True)}

    signals = {
        signal: {
            "axes": [asdict(axis) | {"cells": axis.cells} for axis in surface.axes],
            "weights": by_name(surface.mean.reshape(-1, *surface.lattice.knots)),
            "supported": surface.support.astype(int).tolist(),
            "fallback": by_name(model.family.natural(surface.fallback[1])),
        }
        for signal, surface in model.surfaces.items()
    }
    return {
        "gnssjax_export": 1,
        "response": model.response,
        "family": {"name": model.family.name, **asdict(model.family)},
        "links": {p.name: "log" if p.positive else "identity" for p in model.family.parameters},
        "fallback": by_name(model.family.natural(model.fallback[1])),
        "signals": signals,
    }


def lookup_table(model: "ErrorModel", points: int = 41) -> pd.DataFrame:
    """`predict` for every signal on a grid of `points` values a covariate, spaced as the knots are."""
    if points < 2 or len(model.surfaces) * points ** len(model.covariates) > _MOST_TABLE_ROWS:
        raise InputError(f"Give at least 2 points, and few enough for {_MOST_TABLE_ROWS:,} rows in all, not {points}.")
    parts = []
    for signal, surface in model.surfaces.items():
        values = [axis.value(np.linspace(0, axis.cells, points)) for axis in surface.axes]
        grid = pd.MultiIndex.from_product(values, names=model.covariates).to_frame(index=False)
        parts.append(pd.concat([grid, model.only(signal).predict(grid)], axis=1))
        parts[-1].insert(0, "model", signal, allow_duplicates=True)
    return pd.concat(parts, ignore_index=True)


def export(model: "ErrorModel", path: PathLike, *, points: int = 41) -> None:
    """Write `coefficients` to a .json file, or `lookup_table` to a .csv."""
    if Path(path).suffix.lower() == ".json":
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(coefficients(model)), encoding="utf-8")
    else:
        write_table(lookup_table(model, points), path)
