"""How often the fit map flags a right model, and faults planted where C/N0 is under 41 dB-Hz."""

import numpy as np

from bench.common import show
from gnssjax.regression import diagnostics, fit
from gnssjax.simulate.study import study_truth, synthetic_study

ROWS, SEEDS, EDGE_DBHZ = 200_000, 5, 41


def skew(z):
    """Skewed, with the same mean and variance."""
    bent = np.where(z > 0, 1.35 * z, 0.65 * z)
    return (bent - bent.mean()) * z.std() / bent.std()


FAULTS = {
    "none": lambda z: z,
    "skew": skew,
    "scale x 1.15": lambda z: 1.15 * z,
    "scale x 0.85": lambda z: 0.85 * z,
    "shift 0.3 scales": lambda z: z + 0.3,
}


def planted(table, fault):
    """The table with its standardised errors changed by `fault` at low C/N0."""
    truth = study_truth(table)
    changed = truth["loc"] + truth["scale"] * fault((table["error_m"] - truth["loc"]) / truth["scale"])
    return table.assign(error_m=changed.where(table["cn0_dbhz"] < EDGE_DBHZ, table["error_m"]))


def flagged_percent(model, table):
    """Of the rows in tested bins wholly inside and wholly outside the region, those graded poor."""
    bins = diagnostics.fit_map(model, table, key=0).table.query("grade != 'sparse'")
    sides = bins[bins["cn0_dbhz_to"] <= EDGE_DBHZ], bins[bins["cn0_dbhz_from"] >= EDGE_DBHZ]
    return [100 * np.average(side["grade"] == "poor", weights=side["rows"]) for side in sides]


def main():
    for name, options in {"Independent": {}, "Correlated": {"arc_rows": 300, "correlation": 0.9}}.items():
        model = fit(synthetic_study(ROWS, seed=0, **options), key=0)
        tables = [synthetic_study(ROWS, seed=1 + seed, **options) for seed in range(SEEDS)]
        rows = []
        for fault, change in FAULTS.items():
            inside, outside = np.mean([flagged_percent(model, planted(table, change)) for table in tables], axis=0)
            rows.append({"fault": fault, "poor_inside_percent": inside, "poor_outside_percent": outside})
        show(f"{name} errors, on new rows", rows)
        plots = [each.detrended_qq() for table in tables for each in diagnostics.local_distributions(model, table)]
        held = np.mean([qq["deviation"].between(qq["low"], qq["high"]).mean() for qq in plots])
        print(f"With no fault, the 95% q-q bands hold {held:.1%} of the points.")


if __name__ == "__main__":
    main()
