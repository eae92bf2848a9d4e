"""Log score and calibration on left-out arcs of real receivers, against the two usual error models."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

from bench.common import data_folder, show
from gnssjax.regression import arc_folds, compare, fit
from gnssjax.regression.columns import signal_rows
from gnssjax.workflows.errors import error_table

STATIONS = {
    "ESBC": ["2020-06-25/ESBC*"],
    "ESBC with orbits": ["2020-06-25/ESBC*", "2020-06-25/MOJN*"],
    "CEBR": ["2018-07-19/CEBR*"],
    "MOZA": ["2025-01-01/MOZA/*"],
    **{
        name.upper(): [f"2016-02-13/{name}*"]
        for name in ("brmu", "bshm", "lhaz", "polv", "suth", "tlse", "tow2", "zeck")
    },
}
FOLDS = 3


def station_errors(data, name):
    paths = [path for pattern in STATIONS[name] for path in sorted((data / "stations").glob(pattern))]
    return error_table(paths).dropna(subset="cn0_dbhz")


def constant_t(train, test):
    y = train["error_m"].to_numpy()

    def score(theta, y):
        return stats.t.logpdf(y, np.exp(theta[0]), theta[1], np.exp(theta[2]))

    best = optimize.minimize(lambda theta: -score(theta, y).mean(), [1.5, 0, np.log(y.std())])
    return score(best.x, test["error_m"].to_numpy())


def usual_gaussian(train, test):
    """σ² = a + b·10^(-C/N0 / 10), by maximum likelihood."""

    def score(theta, rows):
        variance = np.exp(theta[0]) + np.exp(theta[1]) * 10 ** ((40 - rows["cn0_dbhz"].to_numpy()) / 10)
        return stats.norm.logpdf(rows["error_m"].to_numpy(), 0, np.sqrt(variance))

    start = np.log(train["error_m"].var() / 2)
    return score(optimize.minimize(lambda theta: -score(theta, train).mean(), [start, start]).x, test)


def left_out_rows(train, test):
    """For each test row whose signal was fitted: three log scores, and its place in the predictive distribution."""
    model = fit(train, key=0)
    groups = signal_rows(train, model.by)
    parts = []
    for signal, rows in model.split(test).items():
        own, unseen = train.iloc[groups[signal]], test.iloc[rows].dropna(subset=list(model.covariates))
        scores = {
            "gnssjax": model.log_prob(unseen),
            "constant t": constant_t(own, unseen),
            "usual Gaussian": usual_gaussian(own, unseen),
            "cdf": model.predictive(unseen).cdf(unseen["error_m"]),
        }
        parts.append(pd.DataFrame(scores))
    return pd.concat(parts)


def main():
    data, rows = data_folder(), []
    for name in STATIONS:
        table = station_errors(data, name)
        if table.empty:
            print(f"{name} has no C/N0")
            continue
        fold = arc_folds(table, FOLDS, key=0)
        scores = pd.concat(left_out_rows(table[fold != k], table[fold == k]) for k in range(FOLDS))
        central = np.abs(2 * scores.pop("cdf") - 1)
        inside = {f"in {level:g}%": 100 * np.mean(central <= level / 100) for level in (95, 99.9)}
        rows.append({"station": name, "rows": len(scores), **scores.mean(), **inside})
        print(f"{name} done", flush=True)
    show(f"Mean log score and predictive coverage on left-out arcs, {FOLDS} folds", rows)

    drive = data / "drives/train/hongkong-tst-2021"
    for log in sorted(drive.glob("ublox*")):
        table = error_table([log, *drive.glob("hksc*")], drive / "truth.csv.gz")
        show(f"Families on left-out arcs of {log.name}, {len(table):,} rows", compare(table, key=0))


if __name__ == "__main__":
    main()
