"""Widths and coverage of the 99% intervals in the synthetic study, with independent and with correlated errors."""

import pandas as pd

from bench.common import show
from gnssjax.regression import fit
from gnssjax.simulate.study import study_truth, synthetic_study

SEEDS = range(10)


def assess(table, predicted):
    """For each parameter: the median width of its intervals, their coverage in percent, and the RMS error."""
    rows = {}
    for name, truth in study_truth(table)[predicted["supported"]].items():
        low, middle, high = (predicted[name + end][predicted["supported"]] for end in ("_low", "", "_high"))
        rows[name] = {
            "width": (high - low).median(),
            "covered, %": 100 * truth.between(low, high).sum() / len(table),
            "RMS error": ((middle - truth) ** 2).mean() ** 0.5,
        }
    return pd.DataFrame(rows).T.rename_axis("parameter")


def over_seeds(title, rows, use_arcs=True, **options):
    results = []
    for seed in SEEDS:
        table = synthetic_study(rows, seed=seed, **options)
        model = fit(table if use_arcs else table.drop(columns="arc"), key=seed)
        results.append(assess(table, model.predict(table)))
    by_parameter = pd.concat(results).groupby(level=0, sort=False)
    show(title, by_parameter.mean().assign(**{"widest seed": by_parameter["width"].max()}).reset_index())


def main():
    over_seeds("1,000,000 independent rows, mean of ten seeds", 1_000_000)
    for correlation in (0.9, 0.0):
        for use_arcs in (True, False):
            title = f"90,000 rows in arcs of 300, correlation {correlation}, {'with' if use_arcs else 'without'} `arc`"
            over_seeds(title, 90_000, use_arcs, arc_rows=300, correlation=correlation)


if __name__ == "__main__":
    main()
