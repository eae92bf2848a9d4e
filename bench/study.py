"""Widths and coverage of the 99% intervals in the synthetic study, with independent and with correlated errors."""

import pandas as pd

from bench.common import show
from gnssjax.regression import fit
from gnssjax.simulate.study import study_accuracy, synthetic_study

SEEDS = range(10)


def over_seeds(title, rows, use_arcs=True, **options):
    results = []
    for seed in SEEDS:
        table = synthetic_study(rows, seed=seed, **options)
        model = fit(table if use_arcs else table.drop(columns="arc"), key=seed)
        results.append(study_accuracy(table, model.predict(table)))
    by_parameter = pd.concat(results).groupby(level=0, sort=False)
    show(title, by_parameter.mean().assign(**{"widest seed": by_parameter["median_width"].max()}).reset_index())


def main():
    over_seeds("1,000,000 independent rows, mean of ten seeds", 1_000_000)
    for correlation in (0.9, 0.0):
        for use_arcs in (True, False):
            title = f"90,000 rows in arcs of 300, correlation {correlation}, {'with' if use_arcs else 'without'} `arc`"
            over_seeds(title, 90_000, use_arcs, arc_rows=300, correlation=correlation)


if __name__ == "__main__":
    main()
